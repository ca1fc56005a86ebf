// The mpi module. MPI's default handler ends the job on any error of MPI's own.

#include "support/Stopwatch.h"
#include "world/World.h"

#include <mpi.h>

#include <chrono>
#include <numeric>
#include <thread>

namespace sprun {
namespace {

using namespace std::chrono_literals;

/// MPI counts in ints.
constexpr size_t maxMessageBytes = size_t{1} << 30;
constexpr int anyPeer = -1;

class MpiWorld final : public World {
public:
  MpiWorld() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &ownRank);
    MPI_Comm_size(MPI_COMM_WORLD, &rankCount);
  }
  ~MpiWorld() override { MPI_Finalize(); }

  int rank() const override { return ownRank; }
  int size() const override { return rankCount; }

  void exchange(std::span<const Outgoing> sends,
                std::span<const Incoming> receives,
                std::string_view purpose) override {
    for (const Incoming &receive : receives)
      post(MPI_Irecv, receive);
    for (const Outgoing &send : sends)
      post(MPI_Isend, send);
    finish(purpose);
  }

  std::vector<std::string> allGather(const std::string &own,
                                     std::string_view purpose) override {
    int ownSize = static_cast<int>(own.size());
    std::vector<int> sizes(rankCount), starts(rankCount);
    MPI_Iallgather(&ownSize, 1, MPI_INT, sizes.data(), 1, MPI_INT,
                   MPI_COMM_WORLD, newRequest(anyPeer));
    finish(purpose);

    std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), 0);
    std::string all(starts.back() + sizes.back(), '\0');
    MPI_Iallgatherv(own.data(), ownSize, MPI_BYTE, all.data(), sizes.data(),
                    starts.data(), MPI_BYTE, MPI_COMM_WORLD,
                    newRequest(anyPeer));
    finish(purpose);

    std::vector<std::string> texts(rankCount);
    for (int peer = 0; peer < rankCount; ++peer)
      texts[peer] = all.substr(starts[peer], sizes[peer]);
    return texts;
  }

  void abort(ExitStatus status) override {
    MPI_Abort(MPI_COMM_WORLD, static_cast<int>(status));
  }

private:
  MPI_Request *newRequest(int peer) {
    peers.push_back(peer);
    return &requests.emplace_back();
  }

  template <typename Start, typename Transfer>
  void post(Start start, Transfer transfer) {
    while (!transfer.bytes.empty()) {
      size_t count = std::min(transfer.bytes.size(), maxMessageBytes);
      start(transfer.bytes.data(), static_cast<int>(count), MPI_BYTE,
            transfer.peer, /*tag=*/0, MPI_COMM_WORLD,
            newRequest(transfer.peer));
      transfer.bytes = transfer.bytes.subspan(count);
    }
  }

  /// Polls, since MPI's own waits have no deadline. Ranks may outnumber the
  /// cores, so it gives its core away as it does.
  void finish(std::string_view purpose) {
    Stopwatch stopwatch;
    for (size_t next = 0; next < requests.size();) {
      int isDone = 0;
      MPI_Test(&requests[next], &isDone, MPI_STATUS_IGNORE);
      double waited = stopwatch.seconds();
      if (isDone)
        ++next;
      else if (timeout() > 0 && waited > timeout())
        throw failure("waited {:g} s (--timeout) for {} in {}", timeout(),
                      peers[next] == anyPeer
                          ? "the other ranks"
                          : fmt::format("rank {}", peers[next]),
                      purpose);
      else if (waited < 0.05)
        std::this_thread::yield();
      else
        std::this_thread::sleep_for(50us);
    }
    requests.clear();
    peers.clear();
  }

  int ownRank = 0, rankCount = 1;
  std::vector<MPI_Request> requests;
  std::vector<int> peers;
};

} // namespace
} // namespace sprun

extern "C" [[gnu::visibility("default")]] sprun::World *sprunJoinMpi() {
  return new sprun::MpiWorld();
}
