#include "host/cudart/Entry.h"

using namespace emulator;

static thread_local cudaError_t lastError = cudaSuccess;

cudaError_t emulator::runtimeCall(const Body &body, const char *call) {
  cudaError_t status = enter(call, cudaErrorLaunchFailure, [&] {
    requireWorkingMachine();
    body();
  });
  if (status != cudaSuccess && status != cudaErrorNotReady)
    lastError = status;
  return status;
}

cudaError_t cudaPeekAtLastError() {
  runtimeCall([] {});
  return lastError;
}

cudaError_t cudaGetLastError() {
  cudaPeekAtLastError();
  return std::exchange(lastError, cudaSuccess);
}

namespace {
struct ErrorText {
  cudaError_t status;
  const char *name, *text;
};
} // namespace

#define NAMED(status) status, #status
/// The errors that the stand-ins return.
constexpr ErrorText errorTexts[] = {
    {NAMED(cudaSuccess), "no error"},
    {NAMED(cudaErrorInvalidValue), "invalid argument"},
    {NAMED(cudaErrorMemoryAllocation), "out of memory"},
    {NAMED(cudaErrorInvalidConfiguration), "invalid configuration argument"},
    {NAMED(cudaErrorInvalidPitchValue), "invalid pitch argument"},
    {NAMED(cudaErrorInsufficientDriver),
     "CUDA driver version is insufficient for CUDA runtime version"},
    {NAMED(cudaErrorInvalidDeviceFunction), "invalid device function"},
    {NAMED(cudaErrorNoDevice), "no CUDA-capable device is detected"},
    {NAMED(cudaErrorInvalidDevice), "invalid device ordinal"},
    {NAMED(cudaErrorNoKernelImageForDevice),
     "no kernel image is available for execution on the device"},
    {NAMED(cudaErrorInvalidResourceHandle), "invalid resource handle"},
    {NAMED(cudaErrorIllegalState),
     "the operation cannot be performed in the present state"},
    {NAMED(cudaErrorNotReady), "device not ready"},
    {NAMED(cudaErrorLaunchFailure), "unspecified launch failure"},
    {NAMED(cudaErrorStreamCaptureUnsupported),
     "operation not permitted when stream is capturing"},
    {NAMED(cudaErrorStreamCaptureInvalidated),
     "operation failed due to a previous error during capture"},
    {NAMED(cudaErrorStreamCaptureMerge),
     "operation would result in a merge of separate capture sequences"},
    {NAMED(cudaErrorStreamCaptureUnmatched),
     "capture was not ended in the same stream as it began"},
    {NAMED(cudaErrorStreamCaptureUnjoined),
     "capturing stream has unjoined work"},
    {NAMED(cudaErrorStreamCaptureIsolation),
     "dependency created on uncaptured work in another stream"},
    {NAMED(cudaErrorStreamCaptureImplicit),
     "operation would make the legacy stream depend on a capturing blocking "
     "stream"},
    {NAMED(cudaErrorCapturedEvent),
     "operation not permitted on an event last recorded in a capturing stream"},
    {NAMED(cudaErrorStreamCaptureWrongThread),
     "attempt to terminate a thread-local capture sequence from another "
     "thread"}};
#undef NAMED

static ErrorText describe(cudaError_t status) {
  for (const ErrorText &error : errorTexts)
    if (error.status == status)
      return error;
  return {status, "unrecognized error code", "unrecognized error code"};
}

const char *cudaGetErrorName(cudaError_t status) {
  return describe(status).name;
}

const char *cudaGetErrorString(cudaError_t status) {
  return describe(status).text;
}
