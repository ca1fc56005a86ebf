// Collectives by NCCL, and the waits that must not outlast a lost peer.

#ifndef SPRUN_BACKEND_CUDA_COLLECTIVES_H
#define SPRUN_BACKEND_CUDA_COLLECTIVES_H

#include "backend/Backend.h"
#include "backend/cuda/Check.h"

#include <nccl.h>

#include <deque>
#include <optional>

namespace sprun::cuda {

class Collectives {
public:
  explicit Collectives(World &world) : world(world) {}
  Collectives(const Collectives &) = delete;
  Collectives &operator=(const Collectives &) = delete;
  ~Collectives();

  Task prepare(CollectiveCall call, cudaStream_t stream);
  /// Makes a communicator for each group that has been prepared.
  void connect();

  /// CUDA's own waits have no deadline, and a collective whose peer is gone
  /// never ends. This one throws if a collective fails or runs out of time.
  void await(const Event &event);

private:
  struct Group {
    std::vector<int> ranks;
    ncclComm_t communicator = nullptr;
  };
  /// The timeout runs from `started`, so long kernels before it do not count.
  struct Flight {
    Event started = makeEvent(), finished = makeEvent();
    const std::string *purpose = nullptr;
    std::optional<Wait> waiting;
  };

  void join(Group &group);
  void start(const CollectiveCall &call, const Group &group,
             cudaStream_t stream);
  void retireFinished();
  void checkProgress();

  World &world;
  /// In the order of first use, which is the same on every rank.
  std::deque<Group> groups;
  std::deque<CollectiveCall> calls;
  std::deque<Flight> flights;
  std::vector<Flight> spareFlights;
};

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_COLLECTIVES_H
