// Sums in a fixed order, so that every run gives the same bits.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_REDUCE_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_REDUCE_CUH

#include "backend/cuda/kernels/Vector.cuh"

namespace sprun::cuda {

struct Plus {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return a + b;
  }
};

struct Larger {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return max(a, b);
  }
};

struct Smaller {
  template <typename T>
  __device__ T operator()(T a, T b) const {
    return min(a, b);
  }
};

/// Combines each run of `Lanes` lanes, and gives all of them the result.
template <int Lanes = warpLanes, typename T, typename Combine = Plus>
__device__ T reduceLanes(T value, Combine combine = {}) {
#pragma unroll
  for (int distance = Lanes / 2; distance > 0; distance /= 2)
    value = combine(value, __shfl_xor_sync(allLanes, value, distance));
  return value;
}

/// Combines the threads with the same y, which are whole warps. Every thread of
/// the block must call it.
template <typename T, typename Combine = Plus>
__device__ T reduceAlongX(T value, Combine combine = {}) {
  value = reduceLanes(value, combine);
  unsigned warps = blockDim.x / warpLanes;
  if (warps == 1)
    return value;
  __shared__ T ofWarps[32];
  T *own = ofWarps + threadIdx.y * warps;
  __syncthreads();
  if (threadIdx.x % warpLanes == 0)
    own[threadIdx.x / warpLanes] = value;
  __syncthreads();
  value = own[0];
  for (unsigned warp = 1; warp < warps; ++warp)
    value = combine(value, own[warp]);
  return value;
}

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_REDUCE_CUH
