#include "host/nccl/Group.h"

#include "host/gpu/Stream.h"
#include "host/nccl/Connections.h"

using namespace emulator;

namespace {

struct Group {
  int depth = 0;
  std::vector<Request> requests;
  cudaStream_t stream = nullptr;
  std::vector<Body> actions;
};

thread_local Group group;

} // namespace

static void submit(std::vector<Request> requests, cudaStream_t handle) {
  connectAtFirstUse(requests);
  Stream &stream = findStreamOn(requests.front().communicator->device, handle);
  if (stream.captured.isActive()) {
    for (Request &request : requests) {
      std::weak_ptr<void> &token = request.communicator->graphToken;
      token = stream.captured.capture->graph.tokens.emplace_back(
          token.expired() ? std::make_shared<bool>() : token.lock());
    }
  }
  stream.submit(makeExchange(std::move(requests)));
}

static void flushIfEnded() {
  if (group.depth > 0)
    return;
  Group ended = std::exchange(group, {});
  if (!ended.requests.empty())
    submit(std::move(ended.requests), ended.stream);
  for (const Body &action : ended.actions)
    action();
}

void emulator::addToGroup(Request request, cudaStream_t stream) {
  if (!group.requests.empty() &&
      (stream != group.stream ||
       request.communicator->device != group.requests[0].communicator->device))
    throw fault("groups that span streams or devices are not emulated");
  group.stream = stream;
  group.requests.push_back(std::move(request));
  flushIfEnded();
}

void emulator::addToGroup(Body action) {
  group.actions.push_back(std::move(action));
  flushIfEnded();
}

ncclResult_t ncclGroupStart() {
  ++group.depth;
  return ncclSuccess;
}

ncclResult_t ncclGroupEnd() {
  return enter(__func__, ncclUnhandledCudaError, [] {
    require(group.depth > 0, ncclInvalidUsage, "no group has been started");
    --group.depth;
    flushIfEnded();
  });
}
