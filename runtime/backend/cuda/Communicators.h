// Makes and ends NCCL's communicators, within the job's timeout.

#ifndef SPRUN_BACKEND_CUDA_COMMUNICATORS_H
#define SPRUN_BACKEND_CUDA_COMMUNICATORS_H

#include "backend/cuda/CopyEngines.h"
#include "backend/cuda/Gpu.h"
#include "backend/cuda/NcclSettings.h"

#include <map>

namespace sprun::cuda {

struct Communicator {
  void enqueue(const CollectiveCall &call, cudaStream_t stream) const {
    (usesCopyEngines ? copy_engines::enqueue : cuda::enqueue)(call, handle,
                                                              stream);
  }

  ncclComm_t handle = nullptr;
  bool usesCopyEngines = false;
  /// If so, one for each allocation, in their order.
  std::vector<void *> windows;
};

class Communicators {
public:
  Communicators(World &world, const Gpu &gpu, bool usesCopyEngines);

  /// For the copy engines. The next `connect` shares it with a node's groups.
  std::byte *allocate(int64_t bytes);

  /// Afterwards NCCL has all the memory and the connections that the group's
  /// collectives need. Its members call this together.
  void connect(const CollectiveGroup &group);
  const Communicator &of(const std::vector<int> &ranks) const {
    return all.at(ranks);
  }

  /// Throws if NCCL has met an error in the background.
  void checkHealth(std::string_view purpose) const;

  /// Waits for the other ranks. If one is lost, this ends the job.
  void destroy();
  /// For after an error, when the other ranks may never come.
  void abort();

  const NcclSettings settings;
  const bool usesCopyEngines;

private:
  /// What a group's first rank tells the others.
  struct Invitation {
    ncclUniqueId id;
    bool usesCopyEngines;
  };

  Invitation invite(const std::vector<int> &ranks, std::string_view purpose);
  void join(const CollectiveGroup &group);
  void callWithinTimeout(std::string_view purpose, std::function<void()> call);

  World &world;
  const Gpu &gpu;
  std::map<std::vector<int>, Communicator> all;
  /// In the order of their making, which is the same on every rank.
  std::vector<ncclComm_t> made;
  std::vector<std::pair<copy_engines::Memory, size_t>> allocations;
};

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_COMMUNICATORS_H
