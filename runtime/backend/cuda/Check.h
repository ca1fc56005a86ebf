// Return codes and handles of NVIDIA's libraries.

#ifndef SPRUN_BACKEND_CUDA_CHECK_H
#define SPRUN_BACKEND_CUDA_CHECK_H

#include "support/Error.h"

#include <cuda_runtime_api.h>

#include <atomic>
#include <memory>

namespace sprun::cuda {

inline void check(cudaError_t status, std::string_view doing) {
  if (status != cudaSuccess)
    throw failure("CUDA failed in {}: {} ({})", doing,
                  cudaGetErrorString(status), cudaGetErrorName(status));
}

/// Set once a call of NCCL has not returned in time. Freeing anything may wait
/// for the GPU, so from then on that is left to the end of the process.
inline std::atomic<bool> isGpuStuck = false;

template <auto Destroy>
struct Destroyer {
  /// Nothing can be done about an error here, and an earlier one may be on its
  /// way out.
  void operator()(auto *handle) const {
    if (!isGpuStuck)
      static_cast<void>(Destroy(handle));
  }
};

template <typename Handle, auto Destroy>
using Owned =
    std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

using Event = Owned<cudaEvent_t, cudaEventDestroy>;

inline Event makeEvent(unsigned flags = cudaEventDisableTiming) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags), "creating an event");
  return Event(event);
}

inline void record(const Event &event, cudaStream_t stream) {
  check(cudaEventRecord(event.get(), stream), "recording an event");
}

inline bool hasHappened(const Event &event) {
  cudaError_t status = cudaEventQuery(event.get());
  if (status != cudaErrorNotReady)
    check(status, "the work on the GPU");
  return status == cudaSuccess;
}

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_CHECK_H
