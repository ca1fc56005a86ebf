// Small kernels, for tests of how they are launched.

#ifndef SPCC_TEST_EMULATOR_HOST_TESTS_KERNELS_H
#define SPCC_TEST_EMULATOR_HOST_TESTS_KERNELS_H

#include <cuda_runtime_api.h>

/// Stores `value` by way of the last word of its dynamic shared memory, which
/// has `sharedBytes`. Returns the launch's error.
cudaError_t launchStore(float *to, float value, unsigned sharedBytes = 4,
                        unsigned threads = 1, cudaStream_t stream = nullptr);
/// For cudaFuncSetAttribute.
const void *storeKernel();

/// Is compiled for sm_90a alone.
cudaError_t launchHopperStore(float *to, float value);

#endif // SPCC_TEST_EMULATOR_HOST_TESTS_KERNELS_H
