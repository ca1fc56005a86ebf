// Finds which rank a wait is stuck on. Most ranks wait for a healthy one that
// itself waits for the lost one, so a wait's peer is no guide. Instead, a rank
// whose time is up calls on all, and every rank that is in a wait answers. Only
// the first caller reports, so the job ends with one message. A rank that is
// working tells all so, and their time starts again.

#ifndef SPRUN_WORLD_ROLLCALL_H
#define SPRUN_WORLD_ROLLCALL_H

#include "support/Alarm.h"
#include "world/World.h"

#include <array>

namespace sprun {

class RollCall {
public:
  /// Where a rank runs. It is sent as bytes.
  struct Seat {
    static Seat own();

    std::array<char, 72> host;
    /// Equal for ranks that can see each other's processes.
    uint64_t processTable;
    int64_t process;
  };

  RollCall(const JoinOptions &options, int rank, std::vector<Seat> all)
      : options(options), ownRank(rank), seats(std::move(all)),
        hasAnswered(seats.size()) {}

  std::string nameOf(int rank) const;

  /// Throws if a rank has died, or if the wait has run out of time.
  void watch(const Wait &wait);
  /// Throws for a wait that MPI has given up.
  [[noreturn]] void fail(const Wait &wait, std::string_view reason);

  /// Call it often while this rank is `Working`.
  void showWork();
  /// Answers calls, and notes what the other ranks have said.
  void takeMessages();

  /// This rank has printed why the job ends, so the others need not.
  void announceEnd(ExitStatus status);

private:
  void awaitAnswers(const Wait &wait, double seconds);
  std::optional<int> findDeadNeighbour() const;
  std::string describeSilent() const;
  void noteStop(const Wait &wait);
  [[noreturn]] void leaveReportTo(int reporter, const Wait &wait);
  [[noreturn]] void giveUp(const Error &error);

  JoinOptions options;
  int ownRank;
  std::vector<Seat> seats;
  std::vector<bool> hasAnswered;
  /// The lowest rank that has called this one, and one that has reported.
  std::optional<int> caller, ender;
  Stopwatch sinceLook, sinceOwnWork, sinceOthersWork;
  bool hasNotedStop = false;
  /// Ending can hang too, on a stuck GPU or with the launcher cut off.
  std::optional<Alarm> lastResort;
};

} // namespace sprun

#endif // SPRUN_WORLD_ROLLCALL_H
