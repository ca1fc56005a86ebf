// Descriptions of tensors for Hopper's tensor memory accelerator.

#ifndef SPRUN_BACKEND_CUDA_TENSORMAP_H
#define SPRUN_BACKEND_CUDA_TENSORMAP_H

#include <cuda.h>

#include <array>
#include <cstdint>

namespace sprun::cuda {

/// For bf16, with the 128-byte swizzle. The fastest dimension is first, and has
/// no entry in `strides`, which are in elements.
CUtensorMap encodeTensorMap(void *data, std::array<int64_t, 4> extents,
                            std::array<int64_t, 3> strides,
                            std::array<uint32_t, 4> box);

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_TENSORMAP_H
