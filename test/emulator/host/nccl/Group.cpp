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

struct LatestCall {
  NodePtr node;
  int communicator = 0;
};

} // namespace

/// A device here runs collectives in the order of the calls. A real one does so
/// only if the streams or NCCL's implicit order make it. Otherwise two GPUs may
/// start two collectives in opposite orders, and have no room for the second.
static void checkLaunchOrder(const LatestCall &latest, int communicator,
                             const Stream &stream) {
  if (getNcclVersion() >= NCCL_VERSION(2, 26, 0) &&
      readNcclVariable("NCCL_LAUNCH_ORDER_IMPLICIT", 0) != 0)
    return;
  if (latest.node && latest.communicator != communicator &&
      !comesAfter(stream.head(), *latest.node))
    throw fault("nothing orders the calls on communicators {} and {}, so they "
                "could hang. Order their streams, or set "
                "NCCL_LAUNCH_ORDER_IMPLICIT=1.",
                latest.communicator, communicator);
}

static void submit(std::vector<Request> requests, cudaStream_t handle) {
  connectAtFirstUse(requests);
  Stream &stream = findStreamOn(requests.front().communicator->device, handle);
  if (stream.captured.isActive()) {
    for (Request &request : requests) {
      std::weak_ptr<void> &token = request.communicator->graphToken;
      token = stream.captured.capture->graph.tokens.emplace_back(
          token.expired() ? std::make_shared<bool>() : token.lock());
    }
    return stream.submit(makeExchange(std::move(requests)));
  }
  LatestCall &latest = immortal<std::map<int, LatestCall>>()[stream.device];
  int communicator = requests.front().communicator->id;
  checkLaunchOrder(latest, communicator, stream);
  stream.submit(makeExchange(std::move(requests)));
  latest = {stream.tail, communicator};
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
