#include "host/cudart/Entry.h"
#include "host/gpu/Stream.h"

using namespace emulator;

namespace {

/// Its last record is either a node or a point in a capture.
struct Event {
  int device;
  bool isTimed;
  NodePtr node;
  CapturePoint captured;
};

using Events = Handles<cudaEvent_t, Event, cudaErrorInvalidResourceHandle>;

} // namespace

static NodePtr recordedNode(const Event &event) {
  if (event.captured.isActive())
    event.captured.capture->invalidate(
        cudaErrorCapturedEvent, "the event was last recorded in a capture");
  require(!event.captured.capture, cudaErrorInvalidValue,
          "the event was last recorded in a capture that has ended");
  return event.node;
}

static void waitInCapture(Stream &stream, const CapturePoint &point) {
  Capture &capture = *point.capture;
  capture.requireValid();
  if (stream.isLegacy)
    capture.invalidate(cudaErrorStreamCaptureImplicit,
                       "the default stream cannot join a capture");
  if (!stream.captured.isActive()) {
    stream.captured = point;
    return;
  }
  if (stream.captured.capture != point.capture) {
    stream.captured.capture->invalidated = true;
    capture.invalidate(cudaErrorStreamCaptureMerge,
                       "the stream and the event are in different captures");
  }
  stream.captured.frontier.insert(point.frontier.begin(), point.frontier.end());
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t *event, unsigned flags) {
  return runtimeCall([&] {
    if (flags & ~(cudaEventBlockingSync | cudaEventDisableTiming))
      throw fault("event flags {:#x} are not emulated", flags);
    *event = Events::add({currentDevice(), !(flags & cudaEventDisableTiming)});
  });
}

cudaError_t cudaEventCreate(cudaEvent_t *event) {
  return cudaEventCreateWithFlags(event, cudaEventDefault);
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return runtimeCall([&] { Events::remove(event); });
}

cudaError_t cudaEventRecord(cudaEvent_t eventHandle,
                            cudaStream_t streamHandle) {
  return runtimeCall([&] {
    Event &event = Events::get(eventHandle);
    Stream &stream = findStreamOn(event.device, streamHandle);
    if (stream.captured.isActive()) {
      stream.captured.capture->requireValid();
      event.node = nullptr;
      event.captured = stream.captured;
    } else {
      stream.submit({});
      event.node = stream.tail;
      event.captured = {};
    }
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t streamHandle,
                                cudaEvent_t eventHandle, unsigned flags) {
  return runtimeCall([&] {
    if (flags != cudaEventWaitDefault)
      throw fault("waits for external events are not emulated");
    Stream &stream = findStream(streamHandle);
    Event &event = Events::get(eventHandle);
    if (event.captured.isActive())
      waitInCapture(stream, event.captured);
    else if (stream.captured.isActive())
      stream.captured.capture->invalidate(
          cudaErrorStreamCaptureIsolation,
          "a captured stream waits for an event from outside its capture");
    else
      stream.tail = join({stream.head(), recordedNode(event)});
  });
}

static NodePtr awaitedNode(cudaEvent_t event) {
  NodePtr node = recordedNode(Events::get(event));
  requireNoCapture();
  return node;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return runtimeCall([&] { finish(awaitedNode(event)); });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return runtimeCall(
      [&] { require(query(awaitedNode(event)), cudaErrorNotReady, ""); });
}

static Clock::time_point timeOf(cudaEvent_t handle) {
  const Event &event = Events::get(handle);
  NodePtr node = recordedNode(event);
  require(node && event.isTimed, cudaErrorInvalidResourceHandle,
          "an event was never recorded, or keeps no time");
  require(node->done, cudaErrorNotReady, "");
  return node->doneAt;
}

cudaError_t cudaEventElapsedTime(float *milliseconds, cudaEvent_t start,
                                 cudaEvent_t end) {
  return runtimeCall([&] {
    *milliseconds =
        std::chrono::duration<float, std::milli>(timeOf(end) - timeOf(start))
            .count();
  });
}
