// Collectives by NCCL, and the waits that must not outlast a lost peer.

#ifndef SPRUN_BACKEND_CUDA_COLLECTIVES_H
#define SPRUN_BACKEND_CUDA_COLLECTIVES_H

#include "backend/cuda/Check.h"
#include "backend/cuda/Communicators.h"

#include <deque>
#include <optional>

namespace sprun::cuda {

class Collectives {
public:
  Collectives(World &world, const Gpu &gpu, bool usesCopyEngines)
      : communicators(world, gpu, usesCopyEngines), world(world) {}
  Collectives(const Collectives &) = delete;
  Collectives &operator=(const Collectives &) = delete;
  ~Collectives();

  Task prepare(CollectiveCall call, cudaStream_t stream);

  /// CUDA's own waits have no deadline, and a collective whose peer is gone
  /// never ends. This one throws if a collective fails or runs out of time.
  void await(const Event &event);

  Communicators communicators;

private:
  /// The timeout runs from `started`, so long kernels before it do not count.
  struct Flight {
    Event started = makeEvent(), finished = makeEvent();
    cudaStream_t stream = nullptr;
    const std::string *purpose = nullptr;
    std::optional<Wait> waiting;
  };

  void start(const CollectiveCall &call, const Communicator &communicator,
             cudaStream_t stream);
  void retireFinished();
  void checkProgress();

  World &world;
  std::deque<CollectiveCall> calls;
  /// Of both streams, in the order of the calls. A collective waits for no
  /// later one, so if any is stuck, one of those becomes the oldest.
  std::deque<Flight> flights;
  std::vector<Flight> spareFlights;
};

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_COLLECTIVES_H
