#include "host/cudart/Entry.h"
#include "host/gpu/Stream.h"

#include <algorithm>

using namespace emulator;

constexpr int leastPriority = 0, greatestPriority = -5;

cudaError_t cudaDeviceGetStreamPriorityRange(int *least, int *greatest) {
  return runtimeCall([&] {
    if (least)
      *least = leastPriority;
    if (greatest)
      *greatest = greatestPriority;
  });
}

/// A priority is only a hint, so it changes nothing about the order of work.
cudaError_t cudaStreamCreateWithPriority(cudaStream_t *stream, unsigned flags,
                                         int priority) {
  return runtimeCall([&] {
    require(flags == cudaStreamDefault || flags == cudaStreamNonBlocking,
            cudaErrorInvalidValue, "unknown flags");
    *stream =
        Streams::add({currentDevice(), flags,
                      std::clamp(priority, greatestPriority, leastPriority)});
  });
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t *stream, unsigned flags) {
  return cudaStreamCreateWithPriority(stream, flags, leastPriority);
}

cudaError_t cudaStreamCreate(cudaStream_t *stream) {
  return cudaStreamCreateWithFlags(stream, cudaStreamDefault);
}

cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return runtimeCall([&] { destroyStream(stream); });
}

cudaError_t cudaStreamGetFlags(cudaStream_t stream, unsigned *flags) {
  return runtimeCall([&] { *flags = findStream(stream).flags; });
}

cudaError_t cudaStreamGetPriority(cudaStream_t stream, int *priority) {
  return runtimeCall([&] { *priority = findStream(stream).priority; });
}

static NodePtr queuedWork(cudaStream_t handle) {
  Stream &stream = findStream(handle);
  stream.requireNotCaptured();
  requireNoCapture();
  return stream.isLegacy ? stream.head() : stream.tail;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return runtimeCall([&] { finish(queuedWork(stream)); });
}

cudaError_t cudaStreamQuery(cudaStream_t stream) {
  return runtimeCall([&] {
    NodePtr work = queuedWork(stream);
    // The default stream's work is a new node each time, so ask twice.
    require(query(work) || (findStream(stream).isLegacy && query(work)),
            cudaErrorNotReady, "");
  });
}
