#include "host/tests/Kernels.h"

static __global__ void store(float *to, float value, unsigned sharedBytes) {
  extern __shared__ volatile float shared[];
  if (threadIdx.x != 0)
    return;
  shared[sharedBytes / sizeof(float) - 1] = value;
  *to = shared[sharedBytes / sizeof(float) - 1];
}

cudaError_t launchStore(float *to, float value, unsigned sharedBytes,
                        unsigned threads, cudaStream_t stream) {
  store<<<1, threads, sharedBytes, stream>>>(to, value, sharedBytes);
  return cudaGetLastError();
}

const void *storeKernel() { return reinterpret_cast<const void *>(store); }
