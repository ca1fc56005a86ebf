// The processes of a job, and the little that they need to talk.

#ifndef SPRUN_WORLD_WORLD_H
#define SPRUN_WORLD_WORLD_H

#include "support/Error.h"
#include "support/Stopwatch.h"

#include <memory>
#include <optional>
#include <span>
#include <vector>

namespace sprun {

struct Outgoing {
  int peer;
  std::span<const std::byte> bytes;
};

struct Incoming {
  int peer;
  std::span<std::byte> bytes;
};

/// A wait for other ranks, from the time that this is made.
struct Wait {
  std::string_view purpose;
  /// Nothing if it is for no rank in particular.
  std::optional<int> peer;
  Stopwatch stopwatch;
};

/// A wait throws once the timeout has passed with no rank `Working`, and names
/// the lost rank and the wait's `purpose`.
class World {
public:
  virtual ~World() = default;

  virtual int rank() const = 0;
  virtual int size() const = 0;
  bool isRoot() const { return rank() == 0; }

  /// For people: "rank 3 on node17".
  virtual std::string nameOf(int rank) const {
    return fmt::format("rank {}", rank);
  }

  /// Runs all the transfers at once. None is with this rank itself.
  virtual void exchange(std::span<const Outgoing> sends,
                        std::span<const Incoming> receives,
                        std::string_view purpose) = 0;

  /// Every rank's short text, by rank.
  virtual std::vector<std::string> allGather(const std::string &own,
                                             std::string_view purpose) = 0;

  /// Whether any rank has voted yes. The count may be one call late, so that
  /// ranks seldom wait for it, but all get the same answer from the same call.
  virtual bool vote(bool own, std::string_view purpose) { return own; }

  /// Keeps the deadline of a wait that goes on outside this class, as in NCCL.
  /// Call it often while that lasts.
  virtual void watch(const Wait &wait) {}

  /// Ends every rank, for an error that the others do not know of.
  virtual void abort(ExitStatus status) = 0;

private:
  friend class Working;
  virtual void beginWork() {}
  virtual void endWork() {}
};

/// While this lives, the other ranks wait for this one past their timeout,
/// unless its process stops or is cut off. It is for work that a slow disk can
/// stretch, and not for work on a device, which may hang. It may communicate.
class Working {
public:
  explicit Working(World &world) : world(world) { world.beginWork(); }
  Working(const Working &) = delete;
  Working &operator=(const Working &) = delete;
  ~Working() { world.endWork(); }

private:
  World &world;
};

/// What the mpi module needs of the program that loads it.
struct JoinOptions {
  /// In seconds, and 0 is no limit.
  double timeout;
  bool (*isStopRequested)();
};

/// The tasks of the Slurm step that this process is in, or 0.
int64_t countSlurmTasks();

/// Whether mpirun or srun started this process.
bool isLaunchedRank();

/// This process alone, whatever started it.
std::unique_ptr<World> makeLoneWorld();

/// The launcher's ranks, or this process alone.
std::unique_ptr<World> joinWorld(double timeout);

/// An error that every rank has thrown, so one message serves.
class SharedError : public Error {
public:
  using Error::Error;
  explicit SharedError(const Error &error) : Error(error) {}
};

/// Runs `work` on every rank. If it throws on any, throws the lowest such
/// rank's error on all as a SharedError. The rank is `Working` meanwhile.
/// `work` must not communicate.
void together(World &world, std::string_view purpose,
              const std::function<void()> &work);

/// The same for work that may hang, as a GPU's driver can. A rank that takes
/// longer than the timeout is lost.
void togetherPromptly(World &world, std::string_view purpose,
                      const std::function<void()> &work);

/// Gives every rank the root's `number`.
int64_t broadcastNumber(World &world, int64_t number, std::string_view purpose);
/// Whether `own` holds on any rank.
bool anyRank(World &world, bool own, std::string_view purpose);
/// Gives every rank the root's `bytes`. All have as many.
void broadcastBytes(World &world, std::span<std::byte> bytes,
                    std::string_view purpose);

} // namespace sprun

#endif // SPRUN_WORLD_WORLD_H
