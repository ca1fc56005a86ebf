#include "host/tests/Kernels.h"
#include "host/tests/Scenario.h"
#include "host/tests/TensorMaps.h"

static void optIn(int bytes) {
  check(cudaFuncSetAttribute(
      storeKernel(), cudaFuncAttributeMaxDynamicSharedMemorySize, bytes));
}

static void storeAndCheck(unsigned sharedBytes, unsigned threads = 1) {
  float *result = allocate(1);
  check(launchStore(result, 7, sharedBytes, threads));
  expectOnDevice(result, 7);
}

static void missingOptIn(bool planted) {
  if (!planted)
    optIn(49 << 10);
  storeAndCheck(49 << 10);
}

static void optInOnOtherDevice(bool planted) {
  optIn(49 << 10);
  check(cudaSetDevice(planted ? 1 : 0));
  storeAndCheck(49 << 10);
}

static void tooMuchShared(bool planted) {
  int limit = 0;
  check(cudaDeviceGetAttribute(&limit, cudaDevAttrMaxSharedMemoryPerBlockOptin,
                               0));
  optIn(planted ? limit + 4 : limit);
  storeAndCheck(limit);
}

static void tooManyThreads(bool planted) {
  storeAndCheck(4, planted ? 1025 : 1024);
}

static void storePastEnd(bool planted) {
  float *result = allocate(1);
  check(launchStore(result + planted, 7));
  cudaError_t status = cudaDeviceSynchronize();
  cudaGetLastError();
  expect(cudaSetDevice(0) == status && cudaGetLastError() == status,
         "the error is not sticky");
  expectOnDevice(result, 7);
}

static void memoryOfOtherDevice(bool planted) {
  float *result = allocate(1);
  check(cudaSetDevice(planted ? 1 : 0));
  check(launchStore(result, 7));
  expectOnDevice(result, 7);
}

static void streamOfOtherDevice(bool planted) {
  cudaStream_t stream = makeStream();
  check(cudaSetDevice(planted ? 1 : 0));
  float *result = allocate(1);
  check(launchStore(result, 7, 4, 1, stream));
  expectOnDevice(result, 7);
}

/// The fault is planted only on a GPU that is not a Hopper.
static void hopperKernel(bool planted) {
  float *result = allocate(1);
  check(planted ? launchHopperStore(result, 7) : launchStore(result, 7));
  expectOnDevice(result, 7);
}

static void wideBox(bool planted) {
  expect(encodeMatrix(allocate(256), 128, planted ? 128 : 64, 8) ==
             CUDA_SUCCESS,
         "the tensor map is refused");
}

static const bool added =
    addScenarios({{"missing-opt-in", missingOptIn},
                  {"opt-in-on-other-device", optInOnOtherDevice},
                  {"too-much-shared", tooMuchShared},
                  {"too-many-threads", tooManyThreads},
                  {"store-past-end", storePastEnd},
                  {"memory-of-other-device", memoryOfOtherDevice},
                  {"stream-of-other-device", streamOfOtherDevice},
                  {"hopper-kernel", hopperKernel},
                  {"wide-box", wideBox}});
