#include "host/gpu/Stream.h"

#include "host/gpu/Machine.h"

namespace emulator {
namespace {

struct Device {
  Stream legacy;
  /// Comes after the work of destroyed streams.
  NodePtr orphans;
};

} // namespace

static Device &findDevice(int device) {
  return immortal<std::map<int, Device>>()
      .try_emplace(device, Device{{.device = device, .isLegacy = true}})
      .first->second;
}

NodePtr Stream::head() const {
  std::vector<NodePtr> after{tail};
  if (isLegacy) {
    for (const auto &[handle, other] : Streams::all()) {
      if (other->device != device || other->flags == cudaStreamNonBlocking)
        continue;
      if (other->captured.isActive())
        other->captured.capture->invalidate(cudaErrorStreamCaptureImplicit,
                                            "the default stream would wait for "
                                            "a stream that is being captured");
      after.push_back(other->tail);
    }
  } else if (flags != cudaStreamNonBlocking) {
    after.push_back(findDevice(device).legacy.tail);
  }
  std::erase_if(after, [](const NodePtr &node) { return !node || node->done; });
  if (after.size() > 1)
    return join(std::move(after));
  return after.empty() ? nullptr : after.front();
}

void Stream::submit(Work work) {
  if (!captured.isActive()) {
    tail = enqueue(device, std::move(work), {head()});
    return;
  }
  captured.capture->requireValid();
  auto &nodes = captured.capture->graph.nodes;
  nodes.push_back({device, std::move(work), captured.frontier});
  captured.frontier = {nodes.size() - 1};
}

void Stream::requireNotCaptured() const {
  if (captured.isActive())
    captured.capture->invalidate(
        cudaErrorStreamCaptureUnsupported,
        "this call is not allowed while the stream is being captured");
}

static Stream &findStream(cudaStream_t handle, int defaultDevice) {
  if (handle == cudaStreamPerThread)
    throw fault("the per-thread default stream is not emulated");
  if (!handle || handle == cudaStreamLegacy)
    return findDevice(defaultDevice).legacy;
  return Streams::get(handle);
}

Stream &findStream(cudaStream_t handle) {
  return findStream(handle, currentDevice());
}

Stream &findStreamOn(int device, cudaStream_t handle) {
  Stream &stream = findStream(handle, device);
  require(stream.device == device, cudaErrorInvalidResourceHandle,
          "the stream belongs to device {}, not to device {}", stream.device,
          device);
  return stream;
}

void destroyStream(cudaStream_t handle) {
  Stream &stream = Streams::get(handle);
  if (stream.captured.isActive() && stream.captured.capture->origin == &stream)
    endCapture(*stream.captured.capture);
  NodePtr &orphans = findDevice(stream.device).orphans;
  orphans = join({orphans, stream.tail});
  Streams::remove(handle);
}

NodePtr allWorkOf(int device) {
  std::vector<NodePtr> tails{findDevice(device).legacy.tail,
                             findDevice(device).orphans};
  for (const auto &[handle, stream] : Streams::all())
    if (stream->device == device)
      tails.push_back(stream->tail);
  return join(std::move(tails));
}

} // namespace emulator
