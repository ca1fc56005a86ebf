// SwiGLU on vectors, for its own kernels and for the epilogues of GEMMs.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_SWIGLU_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_SWIGLU_CUH

#include "backend/cuda/kernels/Map.cuh"

namespace sprun::cuda {

template <int N>
__device__ __forceinline__ Floats<N> applySwiGlu(const Floats<N> &gate,
                                                 Floats<N> up) {
  for (int i = 0; i < N; ++i)
    up[i] *= gate[i] * sigmoid(gate[i]);
  return up;
}

/// Turns `gate` and `up` into their gradients.
template <int N>
__device__ __forceinline__ void
differentiateSwiGlu(Floats<N> &gate, Floats<N> &up, const Floats<N> &dy) {
  for (int i = 0; i < N; ++i) {
    float s = sigmoid(gate[i]), silu = gate[i] * s;
    gate[i] = dy[i] * up[i] * (silu * (1 - s) + s);
    up[i] = dy[i] * silu;
  }
}

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_SWIGLU_CUH
