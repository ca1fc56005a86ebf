// The calls of NCCL 2.28 that put collectives on the copy engines. sprun builds
// and loads without them.

#ifndef SPRUN_BACKEND_CUDA_COPYENGINES_H
#define SPRUN_BACKEND_CUDA_COPYENGINES_H

#include "backend/cuda/Check.h"
#include "backend/cuda/Nccl.h"

namespace sprun::cuda::copy_engines {

/// Throws unless NCCL, the driver and NCCL's settings allow them. The rest of
/// this namespace is for after that.
void require();
/// Throws if the loaded NCCL is known to fail on a group of so many ranks.
void requireForGroup(int size);

void configure(ncclConfig_t &config);

ncclResult_t release(void *memory);
/// Memory that the node's other GPUs can map.
using Memory = Owned<void *, release>;
Memory allocate(int64_t bytes);

/// Lets the communicator's ranks write to each other's `memory`, which has one
/// size on all. They call this together, and it blocks.
void *openWindow(ncclComm_t communicator, std::span<std::byte> memory,
                 std::string_view purpose);
void closeWindow(ncclComm_t communicator, void *window);

/// As `cuda::enqueue`, for memory in a window. NCCL takes the copy engines for
/// an all-gather by itself, but for an all-to-all only if that is one call.
void enqueue(const CollectiveCall &call, ncclComm_t communicator,
             cudaStream_t stream);

} // namespace sprun::cuda::copy_engines

#endif // SPRUN_BACKEND_CUDA_COPYENGINES_H
