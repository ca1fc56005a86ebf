#include "host/tests/Kernels.h"

static __global__ void hopperStore(float *to, float value) { *to = value; }

cudaError_t launchHopperStore(float *to, float value) {
  cudaLaunchConfig_t config{dim3(1), dim3(1)};
  return cudaLaunchKernelEx(&config, hopperStore, to, value);
}
