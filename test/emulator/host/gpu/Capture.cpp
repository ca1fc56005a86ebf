#include "host/gpu/Capture.h"

#include "host/gpu/Call.h"

namespace emulator {

using Captures = std::vector<std::shared_ptr<Capture>>;

bool Graph::endsAt(Frontier frontier) const {
  for (size_t index = nodes.size(); index-- > 0;) {
    if (!frontier.contains(index))
      return false;
    frontier.insert(nodes[index].after.begin(), nodes[index].after.end());
  }
  return true;
}

NodePtr Graph::enqueueAfter(const NodePtr &start) const {
  std::vector<NodePtr> queued;
  queued.reserve(nodes.size() + 1);
  for (const Node &node : nodes) {
    std::vector<NodePtr> after{start};
    for (size_t index : node.after)
      after.push_back(queued[index]);
    queued.push_back(enqueue(node.device, node.work, std::move(after)));
  }
  queued.push_back(start);
  return join(std::move(queued));
}

void Capture::invalidate(cudaError_t status, const char *why) {
  invalidated = true;
  throw Refusal<cudaError_t>{status, why};
}

void Capture::requireValid() const {
  require(!invalidated, cudaErrorStreamCaptureInvalidated,
          "an earlier error spoiled the capture");
}

std::shared_ptr<Capture> beginCapture(const Stream &origin,
                                      cudaStreamCaptureMode mode) {
  return immortal<Captures>().emplace_back(
      std::make_shared<Capture>(Capture{&origin, mode}));
}

void endCapture(Capture &capture) {
  capture.ended = true;
  std::erase_if(immortal<Captures>(),
                [](const auto &other) { return other->ended; });
}

cudaStreamCaptureMode &threadCaptureMode() {
  thread_local cudaStreamCaptureMode mode = cudaStreamCaptureModeGlobal;
  return mode;
}

void requireNoCapture() {
  if (threadCaptureMode() == cudaStreamCaptureModeRelaxed)
    return;
  for (const auto &capture : immortal<Captures>()) {
    if (capture->thread == std::this_thread::get_id()
            ? capture->mode != cudaStreamCaptureModeRelaxed
            : capture->mode == cudaStreamCaptureModeGlobal &&
                  threadCaptureMode() == cudaStreamCaptureModeGlobal)
      capture->invalidate(cudaErrorStreamCaptureUnsupported,
                          "this call is not allowed during a stream capture");
  }
}

} // namespace emulator
