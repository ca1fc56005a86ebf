// Makes and ends NCCL's communicators, within the job's timeout.

#ifndef SPRUN_BACKEND_CUDA_COMMUNICATORS_H
#define SPRUN_BACKEND_CUDA_COMMUNICATORS_H

#include "backend/cuda/Gpu.h"
#include "backend/cuda/Nccl.h"

#include <map>

namespace sprun::cuda {

class Communicators {
public:
  Communicators(World &world, const Gpu &gpu);

  /// Afterwards NCCL has all the memory and the connections that the group's
  /// collectives need. Its members call this together.
  void connect(const CollectiveGroup &group);
  ncclComm_t of(const std::vector<int> &ranks) const { return all.at(ranks); }

  /// Throws if NCCL has met an error in the background.
  void checkHealth(std::string_view purpose) const;

  /// Waits for the other ranks. If one is lost, this ends the job.
  void destroy();
  /// For after an error, when the other ranks may never come.
  void abort();

  /// The most multiprocessors that a collective holds.
  const int channels;

private:
  ncclUniqueId shareId(const std::vector<int> &ranks, std::string_view purpose);
  void callWithinTimeout(std::string_view purpose, std::function<void()> call);

  World &world;
  const Gpu &gpu;
  std::map<std::vector<int>, ncclComm_t> all;
  /// In the order of their making, which is the same on every rank.
  std::vector<ncclComm_t> made;
};

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_COMMUNICATORS_H
