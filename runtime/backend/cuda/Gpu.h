// The choice of a rank's GPU, and whether it can run a plan.

#ifndef SPRUN_BACKEND_CUDA_GPU_H
#define SPRUN_BACKEND_CUDA_GPU_H

#include "backend/Backend.h"

namespace sprun::cuda {

struct Gpu {
  std::string name;
  /// Equal for two ranks only if NCCL would see them on one GPU.
  std::string identity;
  int index, multiprocessors;
  /// The host has other ranks, and their GPUs are not visible.
  bool hidesPeers;
};

/// Makes the rank's GPU this thread's current one, and has the thread take the
/// host's memory from near it.
Gpu takeGpu(const BackendOptions &options);

/// NVIDIA's figure for dense bf16, or 0 for a GPU that is not listed.
double findPeakRate(const Gpu &gpu);

/// Of the current GPU. It knows only `total` and `free`.
DeviceMemory askForMemory();

/// Throws unless the current GPU has this much free.
void checkFreeMemory(const Gpu &gpu, int64_t bytes);

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_GPU_H
