// The mpi module.

#include "world/Heartbeat.h"
#include "world/RollCall.h"

#include <mpi.h>

#include <chrono>
#include <numeric>
#include <thread>

namespace sprun {
namespace {

using namespace std::chrono_literals;

/// MPI counts in ints.
constexpr size_t maxMessageBytes = size_t{1} << 30;

/// MPI's start and end block, and on a large cluster are slow when all is well.
Alarm limitBlocking(double timeout, std::string_view doing) {
  double seconds = timeout > 0 ? std::max(timeout, 30.0) : 0;
  return {seconds,
          failure("waited {:g} s (--timeout) for the other ranks in {}",
                  seconds, doing)};
}

int askWorld(int (*query)(MPI_Comm, int *)) {
  int answer = 0;
  query(MPI_COMM_WORLD, &answer);
  return answer;
}

std::vector<RollCall::Seat> gatherSeats() {
  RollCall::Seat own = RollCall::Seat::own();
  std::vector<RollCall::Seat> seats(askWorld(MPI_Comm_size));
  MPI_Allgather(&own, sizeof own, MPI_BYTE, seats.data(), sizeof own, MPI_BYTE,
                MPI_COMM_WORLD);
  return seats;
}

class MpiWorld final : public World {
public:
  explicit MpiWorld(const JoinOptions &options)
      : timeout(options.timeout), ownRank(askWorld(MPI_Comm_rank)),
        rankCount(askWorld(MPI_Comm_size)),
        rollCall(options, ownRank, gatherSeats()) {
    // MPI's own handler would end the job with no word of the layer.
    MPI_Comm_set_errhandler(MPI_COMM_WORLD, MPI_ERRORS_RETURN);
    heartbeat.emplace([this] { rollCall.showWork(); });
  }

  ~MpiWorld() override {
    Alarm alarm = limitBlocking(timeout, "the end of MPI");
    heartbeat.reset();
    rollCall.takeMessages();
    MPI_Wait(&ballot, MPI_STATUS_IGNORE);
    MPI_Finalize();
  }

  int rank() const override { return ownRank; }
  int size() const override { return rankCount; }
  std::string nameOf(int rank) const override { return rollCall.nameOf(rank); }

  void exchange(std::span<const Outgoing> sends,
                std::span<const Incoming> receives,
                std::string_view purpose) override {
    std::unique_lock paused = heartbeat->pause();
    for (const Incoming &receive : receives)
      post(MPI_Irecv, receive, purpose);
    for (const Outgoing &send : sends)
      post(MPI_Isend, send, purpose);
    finish(purpose);
  }

  std::vector<std::string> allGather(const std::string &own,
                                     std::string_view purpose) override {
    std::unique_lock paused = heartbeat->pause();
    int ownSize = static_cast<int>(own.size());
    std::vector<int> sizes(rankCount), starts(rankCount);
    check(MPI_Iallgather(&ownSize, 1, MPI_INT, sizes.data(), 1, MPI_INT,
                         MPI_COMM_WORLD, newRequest()),
          {purpose});
    finish(purpose);

    std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
    std::string all(starts.back() + sizes.back(), '\0');
    check(MPI_Iallgatherv(own.data(), ownSize, MPI_BYTE, all.data(),
                          sizes.data(), starts.data(), MPI_BYTE, MPI_COMM_WORLD,
                          newRequest()),
          {purpose});
    finish(purpose);

    std::vector<std::string> texts(rankCount);
    for (int peer = 0; peer < rankCount; ++peer)
      texts[peer] = all.substr(starts[peer], sizes[peer]);
    return texts;
  }

  bool vote(bool own, std::string_view purpose) override {
    std::unique_lock paused = heartbeat->pause();
    await(ballot, {purpose});
    if (anyYes)
      return true;
    ownYes = own;
    check(MPI_Iallreduce(&ownYes, &anyYes, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD,
                         &ballot),
          {purpose});
    return false;
  }

  void watch(const Wait &wait) override {
    std::unique_lock paused = heartbeat->pause();
    rollCall.watch(wait);
  }

  void abort(ExitStatus status) override {
    std::unique_lock paused = heartbeat->pause();
    rollCall.announceEnd(status);
    MPI_Abort(MPI_COMM_WORLD, static_cast<int>(status));
  }

private:
  struct Pending {
    std::optional<int> peer;
    MPI_Request request = MPI_REQUEST_NULL;
  };

  void beginWork() override { heartbeat->begin(); }
  void endWork() override { heartbeat->end(); }

  MPI_Request *newRequest(std::optional<int> peer = {}) {
    return &pending.emplace_back(Pending{peer}).request;
  }

  void check(int status, const Wait &wait) {
    if (status == MPI_SUCCESS)
      return;
    char text[MPI_MAX_ERROR_STRING] = {};
    int length = 0;
    MPI_Error_string(status, text, &length);
    rollCall.fail(wait, fmt::format("got \"{}\"", text));
  }

  template <typename Start, typename Transfer>
  void post(Start start, Transfer transfer, std::string_view purpose) {
    while (!transfer.bytes.empty()) {
      size_t count = std::min(transfer.bytes.size(), maxMessageBytes);
      check(start(transfer.bytes.data(), static_cast<int>(count), MPI_BYTE,
                  transfer.peer, /*tag=*/0, MPI_COMM_WORLD,
                  newRequest(transfer.peer)),
            {purpose});
      transfer.bytes = transfer.bytes.subspan(count);
    }
  }

  /// Polls, since MPI's own waits have no deadline. Ranks may outnumber the
  /// cores, so it gives its core away as it does.
  void await(MPI_Request &request, const Wait &wait) {
    for (int isDone = 0;;) {
      check(MPI_Test(&request, &isDone, MPI_STATUS_IGNORE), wait);
      if (isDone)
        return;
      rollCall.watch(wait);
      // A transfer moves only while it is polled. A long wait for a short
      // message, as an idle engine's, should leave the core to others.
      if (double seconds = wait.stopwatch.seconds(); seconds < 0.05)
        std::this_thread::yield();
      else
        std::this_thread::sleep_for(wait.peer || seconds < 1 ? 50us : 2000us);
    }
  }

  void finish(std::string_view purpose) {
    Stopwatch stopwatch;
    for (auto &[peer, request] : pending)
      await(request, {purpose, peer, stopwatch});
    pending.clear();
  }

  double timeout;
  int ownRank, rankCount;
  RollCall rollCall;
  std::vector<Pending> pending;
  MPI_Request ballot = MPI_REQUEST_NULL;
  int ownYes = 0, anyYes = 0;
  /// It calls MPI from its thread, so every other call is made in a pause.
  std::optional<Heartbeat> heartbeat;
};

} // namespace
} // namespace sprun

extern "C" [[gnu::visibility("default")]] sprun::World *
sprunJoinMpi(const sprun::JoinOptions &options) {
  sprun::Alarm alarm =
      sprun::limitBlocking(options.timeout, "the start of MPI");
  int provided = 0;
  if (MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided) !=
      MPI_SUCCESS)
    throw sprun::failure("MPI did not start");
  return new sprun::MpiWorld(options);
}
