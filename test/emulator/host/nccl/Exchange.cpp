#include "host/nccl/Exchange.h"

#include "host/gpu/Memory.h"
#include "host/nccl/Matching.h"

#include <algorithm>
#include <optional>

namespace emulator {

size_t Request::sendBytes() const {
  if (operation.kind == Operation::Recv ||
      (operation.kind == Operation::Broadcast &&
       operation.peer != communicator->rank))
    return 0;
  return operation.blockBytes() *
         (operation.scatters() ? communicator->size : 1);
}

size_t Request::receiveBytes() const {
  if (operation.kind == Operation::Send)
    return 0;
  return operation.blockBytes() *
         (operation.gathers() ? communicator->size : 1);
}

/// In a collective every rank hears from every other, if only to compare calls.
static Post makePost(const Request &request, size_t offset) {
  const Communicator &self = *request.communicator;
  const Operation &operation = request.operation;
  Post post{self.id, self.rank, self.members, operation, {}, {}, offset};
  if (operation.kind == Operation::Send)
    post.readers.set(operation.peer);
  else if (operation.kind == Operation::Recv)
    post.sources.set(operation.peer);
  else
    post.sources = post.readers = Ranks().set() >> (maxRanks - self.size);
  return post;
}

/// Reads nothing until all the sources are there.
static void receive(Fabric &fabric, const Request &request, Post &post) {
  auto &tables = fabric.tables<Tables>();
  std::vector<Post *> sources;
  for (int rank = 0; rank < maxRanks; ++rank) {
    if (!post.sources[rank])
      continue;
    sources.push_back(findSource(tables, post, rank));
    if (!sources.back())
      return;
  }

  const Operation &operation = request.operation;
  size_t bytes = operation.blockBytes();
  std::vector<std::byte> term(operation.reduces() ? bytes : 0);
  for (Post *source : sources) {
    int port = tables.member(post, source->rank).port;
    size_t from =
        source->offset + (operation.scatters() ? post.rank * bytes : 0);
    std::span to(request.receive +
                     (operation.gathers() ? source->rank * bytes : 0),
                 bytes);
    if (operation.reduces() && source->rank != 0) {
      fabric.read(port, from, term);
      operation.accumulate(to, term);
    } else if (operation.kind != Operation::Broadcast ||
               source->rank == operation.peer) {
      fabric.read(port, from, to);
    }
    source->readers.reset(post.rank);
  }
  post.sources.reset();
  fabric.announceChange();
}

namespace {

class Exchange {
public:
  explicit Exchange(std::vector<Request> all)
      : requests(std::move(all)), port(requests.front().communicator->port) {}

  void start() {
    Fabric fabric;
    Port &own = fabric.tables<Tables>().ports[port];
    if (requests.size() > own.storage.size())
      throw fault("groups of over {} calls are not emulated",
                  own.storage.size());
    size_t offset = 0;
    for (const Request &request : requests) {
      if (!request.communicator->hasLeft) {
        checkBuffers(request);
        fabric.write(port, offset, {request.send, request.sendBytes()});
      }
      own.storage[own.postCount++] = makePost(request, offset);
      offset += request.sendBytes();
    }
    dropAborted(own);
    abandonedAt.reset();
    fabric.announceChange();
  }

  bool poll() {
    Fabric fabric;
    Port &own = fabric.tables<Tables>().ports[port];
    dropAborted(own);
    for (size_t index = 0; index < requests.size(); ++index)
      if (own.storage[index].sources.any())
        receive(fabric, requests[index], own.storage[index]);
    if (std::ranges::all_of(own.posts(), [](const Post &post) {
          return post.awaited().none();
        })) {
      own.postCount = 0;
      return true;
    }
    checkForDeadlock(fabric.tables<Tables>(), port);
    checkForAbandonment(fabric);
    return false;
  }

private:
  static void checkBuffers(const Request &request) {
    int device = request.communicator->device;
    std::string call = request.operation.describe();
    checkAccess(device, request.send, request.sendBytes(),
                "the send buffer of " + call);
    checkAccess(device, request.receive, request.receiveBytes(),
                "the receive buffer of " + call);
  }

  void dropAborted(Port &own) const {
    for (size_t index = 0; index < requests.size(); ++index)
      if (requests[index].communicator->hasLeft)
        own.storage[index].sources = own.storage[index].readers = {};
  }

  /// A GPU would wait for ever. The delay lets a launcher end the job first, or
  /// a program's own short deadline pass, as they would there.
  void checkForAbandonment(const Fabric &fabric) {
    std::string story = describeAbandonment(fabric, port);
    if (story.empty())
      return;
    if (!abandonedAt)
      abandonedAt = Clock::now();
    if (Clock::now() - *abandonedAt > std::chrono::seconds(5))
      throw Fault(story);
  }

  std::vector<Request> requests;
  int port;
  std::optional<Clock::time_point> abandonedAt;
};

} // namespace

Work makeExchange(std::vector<Request> requests) {
  auto exchange = std::make_shared<Exchange>(std::move(requests));
  return {[exchange] { exchange->start(); },
          [exchange] { return exchange->poll(); }};
}

} // namespace emulator
