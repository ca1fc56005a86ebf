// What the stand-ins assume of NVIDIA's libraries. This must pass on the
// emulator, and on a real GPU of sm_80 or sm_90.

#include "host/tests/Kernels.h"
#include "host/tests/Product.h"
#include "host/tests/Ranks.h"
#include "host/tests/TensorMaps.h"

#include <array>
#include <thread>

static int factCount = 0, falseCount = 0;

static void compare(long long actual, long long expected, const char *text,
                    int line) {
  ++factCount;
  if (actual == expected)
    return;
  ++falseCount;
  std::printf("line %d: %s is %lld, not %lld\n", line, text, actual, expected);
}

#define FACT(actual, expected) compare(actual, expected, #actual, __LINE__)

static void deviceFacts(const cudaDeviceProp &device) {
  FACT(device.sharedMemPerBlock, 48 << 10);
  FACT(device.sharedMemPerBlockOptin, (device.major == 9 ? 227 : 163) << 10);
  FACT(device.sharedMemPerMultiprocessor - device.sharedMemPerBlockOptin, 1024);
  FACT(device.maxGridSize[1], 65535);
  FACT(device.maxThreadsDim[2], 64);
  FACT(device.memPitch, 0x7fffffff);
  int least = 1, greatest = 1;
  check(cudaDeviceGetStreamPriorityRange(&least, &greatest));
  FACT(least == 0 && greatest < 0, true);
  FACT(cudaSetDevice(1000), cudaErrorInvalidDevice);
  FACT(cudaPeekAtLastError(), cudaErrorInvalidDevice);
  FACT(cudaGetLastError(), cudaErrorInvalidDevice);
  FACT(cudaGetLastError(), cudaSuccess);
}

static void memoryFacts(const cudaDeviceProp &device) {
  void *memory = nullptr;
  FACT(cudaMalloc(&memory, device.totalGlobalMem + 1),
       cudaErrorMemoryAllocation);
  FACT(cudaMalloc(&memory, 0), cudaSuccess);
  FACT(memory == nullptr, true);
  float *onDevice = allocate(2), value = 7;
  FACT(uintptr_t(onDevice) % 256, 0);
  FACT(cudaFree(onDevice + 1), cudaErrorInvalidValue);
  FACT(cudaMemcpy2DAsync(onDevice, 2, onDevice + 1, 2, 4, 2, cudaMemcpyDefault),
       cudaErrorInvalidPitchValue);

  // A copy is done with pageable memory by the time the call returns.
  cudaStream_t stream = makeStream();
  check(copy(onDevice, &value, stream));
  value = 0;
  check(copy(&value, onDevice, stream));
  FACT(value, 7);
  cudaGetLastError();
}

static void eventFacts() {
  cudaStream_t stream = makeStream();
  FACT(cudaEventQuery(makeEvent()), cudaSuccess);
  FACT(cudaStreamWaitEvent(stream, makeEvent()), cudaSuccess);
  cudaEvent_t start = makeEvent(cudaEventDefault),
              end = makeEvent(cudaEventDefault);
  cudaEvent_t untimed = record(stream);
  check(cudaEventRecord(start, stream));
  check(cudaMemsetAsync(allocate(1 << 24), 0, 4 << 24, stream));
  check(cudaEventRecord(end, stream));
  while (cudaEventQuery(end) == cudaErrorNotReady) {
  }
  FACT(cudaGetLastError(), cudaSuccess);
  float milliseconds = 0;
  FACT(cudaEventElapsedTime(&milliseconds, start, end), cudaSuccess);
  FACT(milliseconds > 0, true);
  FACT(cudaEventElapsedTime(&milliseconds, untimed, end),
       cudaErrorInvalidResourceHandle);
  cudaGetLastError();
}

static void launchFacts(const cudaDeviceProp &device) {
  float *result = allocate(1);
  int limit = device.sharedMemPerBlockOptin;
  auto optIn = [](int bytes) {
    cudaFuncSetAttribute(storeKernel(),
                         cudaFuncAttributeMaxDynamicSharedMemorySize, bytes);
    return cudaGetLastError();
  };
  FACT(launchStore(result, 1, 4, 1025) != cudaSuccess, true);
  FACT(launchStore(result, 1, 48 << 10), cudaSuccess);
  FACT(launchStore(result, 1, (48 << 10) + 4), cudaErrorInvalidValue);
  FACT(optIn(limit + 1), cudaErrorInvalidValue);
  FACT(optIn(limit), cudaSuccess);
  FACT(launchStore(result, 2, limit), cudaSuccess);
  FACT(download(result, 1)[0], 2);
  // The attribute lowers the limit too.
  FACT(optIn(1024), cudaSuccess);
  FACT(launchStore(result, 1, 2048), cudaErrorInvalidValue);
  FACT(launchHopperStore(result, 3),
       device.major == 9 ? cudaSuccess : cudaErrorNoKernelImageForDevice);
  cudaGetLastError();
}

/// What the call returns during a capture, and then the end of the capture.
static std::array<cudaError_t, 2>
inCapture(const std::function<cudaError_t(cudaStream_t)> &call) {
  cudaStream_t stream = makeStream(cudaStreamDefault);
  beginCapture(stream);
  cudaError_t status = call(stream);
  cudaGraph_t graph = nullptr;
  cudaError_t ending = cudaStreamEndCapture(stream, &graph);
  check(cudaStreamDestroy(stream));
  cudaGetLastError();
  return {status, ending};
}

#define SPOILS_CAPTURE(call, status)                                           \
  do {                                                                         \
    auto [during, after] =                                                     \
        inCapture([&](cudaStream_t stream) { return call; });                  \
    FACT(during, status);                                                      \
    FACT(after, cudaErrorStreamCaptureInvalidated);                            \
  } while (false)

static void captureFacts() {
  float *memory = allocate(1), *other = nullptr;
  cudaStream_t outside = makeStream();
  cudaEvent_t earlier = record(outside);
  constexpr cudaError_t unsupported = cudaErrorStreamCaptureUnsupported;
  SPOILS_CAPTURE(cudaMalloc(&other, 4), unsupported);
  SPOILS_CAPTURE(cudaMallocHost(&other, 4), unsupported);
  SPOILS_CAPTURE(cudaStreamSynchronize(stream), unsupported);
  SPOILS_CAPTURE(cudaStreamSynchronize(outside), unsupported);
  SPOILS_CAPTURE(cudaDeviceSynchronize(), unsupported);
  SPOILS_CAPTURE(cudaEventQuery(earlier), unsupported);
  SPOILS_CAPTURE(cudaEventQuery(record(stream)), cudaErrorCapturedEvent);
  SPOILS_CAPTURE(cudaStreamWaitEvent(stream, earlier),
                 cudaErrorStreamCaptureIsolation);
  SPOILS_CAPTURE(cudaMemset(memory, 0, 4), cudaErrorStreamCaptureImplicit);
  auto fork = [&](cudaStream_t stream) {
    cudaStream_t branch = makeStream();
    waitFor(branch, stream);
    return cudaMemsetAsync(memory, 0, 4, branch);
  };
  FACT(inCapture(fork)[1], cudaErrorStreamCaptureUnjoined);
}

static void tensorMapFacts() {
  float *memory = allocate(1024);
  FACT(encodeMatrix(memory, 128, 64, 256), CUDA_SUCCESS);
  FACT(encodeMatrix(memory + 4, 144, 64, 8), CUDA_SUCCESS);
  FACT(encodeMatrix(memory + 2, 128, 64, 8), CUDA_ERROR_INVALID_VALUE);
  FACT(encodeMatrix(memory, 136, 64, 8), CUDA_ERROR_INVALID_VALUE);
  FACT(encodeMatrix(memory, 128, 4, 8), CUDA_ERROR_INVALID_VALUE);
  FACT(encodeMatrix(memory, 128, 128, 8), CUDA_ERROR_INVALID_VALUE);
  FACT(encodeMatrix(memory, 128, 64, 257), CUDA_ERROR_INVALID_VALUE);
}

static void fp8Facts() {
  const Product valid = makeFp8Product();
  FACT(valid.run(), CUBLAS_STATUS_SUCCESS);
  FACT(hasFp8Result(valid), true);
  auto isRefused = [&](void (*change)(Product &)) {
    Product product = valid;
    change(product);
    return product.run() != CUBLAS_STATUS_SUCCESS;
  };
  FACT(isRefused([](Product &p) { p.a.isTransposed = false; }), true);
  FACT(isRefused([](Product &p) { p.a.hasScalesByLine = false; }), true);
  // Any number of tokens will do.
  FACT(isRefused([](Product &p) { p.b.columns = p.d.columns = 7; }), false);
}

static void matmulFacts() {
  for (int bits = 0; bits < 32; ++bits)
    FACT(multipliesExactly(bits & 1, bits & 2,
                           bits & 4 ? CUDA_R_32F : CUDA_R_16BF,
                           bits & 8 ? 1 : 0, bits & 16 ? 3 : 1),
         true);

  Matrix zeros{upload(std::vector<float>(256)), CUDA_R_16BF, 16, 16, 16};
  float *nans = allocate(256);
  check(cudaMemset(nans, 0xff, 1024));
  const Product valid{zeros, zeros, {nans, CUDA_R_32F, 16, 16, 16}};
  FACT(valid.run(), CUBLAS_STATUS_SUCCESS);
  // A beta of zero hides whatever C held.
  FACT(download(nans, 256) == std::vector<float>(256), true);
  auto isRefused = [&](void (*change)(Product &)) {
    Product product = valid;
    change(product);
    return product.run() != CUBLAS_STATUS_SUCCESS;
  };
  FACT(isRefused([](Product &p) { p.a.leading = 8; }), true);
  FACT(isRefused([](Product &p) { p.b.rows = 8; }), true);
  FACT(isRefused([](Product &p) { p.b.type = CUDA_R_32F; }), true);
  FACT(isRefused([](Product &p) { p.a.type = p.b.type = CUDA_R_32F; }), false);
  FACT(isRefused([](Product &p) {
         p.a.type = p.b.type = CUDA_R_32F;
         p.d.type = CUDA_R_16BF;
       }),
       true);
}

static void collectiveFacts() {
  ncclComm_t alone = connect(makeId(), 1, 0);
  checkCollectives(alone, /*inGraph=*/false);
  checkCollectives(alone, /*inGraph=*/true);
  float *memory = allocate(1);
  FACT(ncclBroadcast(memory, memory, 1, ncclFloat32, 1, alone, nullptr),
       ncclInvalidArgument);
  FACT(ncclGroupEnd(), ncclInvalidUsage);
  ncclComm_t second = connect(makeId(), 1, 0);
  check(ncclGroupStart());
  FACT(ncclCommAbort(alone), ncclSuccess);
  FACT(ncclCommAbort(second), ncclSuccess);
  FACT(ncclGroupEnd(), ncclSuccess);

  // Two ranks on one GPU.
  ncclUniqueId id = makeId();
  ncclComm_t ranks[2] = {};
  ncclResult_t statuses[2] = {};
  std::thread peer(
      [&] { statuses[1] = ncclCommInitRank(&ranks[1], 2, id, 1); });
  statuses[0] = ncclCommInitRank(&ranks[0], 2, id, 0);
  peer.join();
  FACT(statuses[0], ncclInvalidUsage);
  FACT(statuses[1], ncclInvalidUsage);
}

int main() {
  std::setvbuf(stdout, nullptr, _IOLBF, 0);
  cudaDeviceProp device{};
  check(cudaGetDeviceProperties(&device, 0));
  deviceFacts(device);
  memoryFacts(device);
  eventFacts();
  launchFacts(device);
  if (device.major == 9) {
    tensorMapFacts();
    fp8Facts();
  }
  matmulFacts();
  captureFacts();
  collectiveFacts();
  std::printf("%d of %d facts hold on %s\n", factCount - falseCount, factCount,
              device.name);
  return falseCount == 0 ? 0 : 1;
}
