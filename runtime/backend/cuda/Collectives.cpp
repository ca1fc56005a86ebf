#include "backend/cuda/Collectives.h"

#include <fmt/ranges.h>

#include <future>
#include <thread>

using namespace std::chrono_literals;

static_assert(NCCL_VERSION_CODE >= NCCL_VERSION(2, 22, 0),
              "older versions cannot abort communicators as a group");

namespace sprun::cuda {
namespace {

void check(ncclResult_t status, std::string_view doing) {
  if (status != ncclSuccess)
    throw failure("NCCL failed in {}: {}. {}", doing,
                  ncclGetErrorString(status), ncclGetLastError(nullptr));
}

ncclDataType_t typeOf(const Tensor &tensor) {
  constexpr ncclDataType_t types[] = {ncclFloat32, ncclBfloat16, ncclInt32};
  return types[static_cast<size_t>(tensor.dtype)];
}

/// NCCL has an all-to-all of its own only from 2.28, and that is this one.
void allToAll(const CollectiveCall &call, ncclComm_t communicator,
              cudaStream_t stream) {
  int members = static_cast<int>(call.group.size());
  int64_t count = elementCount(call.send.shape) / members;
  ncclDataType_t type = typeOf(call.send);
  check(ncclGroupStart(), call.purpose);
  for (int peer = 0; peer < members; ++peer) {
    int64_t offset = peer * count * sizeOf(call.send.dtype);
    check(ncclSend(call.send.data + offset, count, type, peer, communicator,
                   stream),
          call.purpose);
    check(ncclRecv(call.receive.data + offset, count, type, peer, communicator,
                   stream),
          call.purpose);
  }
  check(ncclGroupEnd(), call.purpose);
}

void enqueue(const CollectiveCall &call, ncclComm_t communicator,
             cudaStream_t stream) {
  std::byte *send = call.send.data, *receive = call.receive.data;
  int64_t sent = elementCount(call.send.shape);
  ncclDataType_t type = typeOf(call.send);
  switch (call.kind) {
  case CollectiveKind::AllToAll:
    return allToAll(call, communicator, stream);
  case CollectiveKind::AllGather:
    return check(ncclAllGather(send, receive, sent, type, communicator, stream),
                 call.purpose);
  case CollectiveKind::ReduceScatter:
    return check(ncclReduceScatter(send, receive,
                                   elementCount(call.receive.shape), type,
                                   ncclSum, communicator, stream),
                 call.purpose);
  case CollectiveKind::AllReduce:
    return check(
        ncclAllReduce(send, receive, sent, type, ncclSum, communicator, stream),
        call.purpose);
  }
}

/// NCCL blocks until all ranks have come. Its other mode would make every later
/// call asynchronous too, so this uses a thread, which a lost rank strands.
std::future<ncclComm_t> startJoining(int size, const ncclUniqueId &id, int rank,
                                     const std::string &purpose) {
  int device = 0;
  cuda::check(cudaGetDevice(&device), purpose);
  std::packaged_task join([=] {
    cuda::check(cudaSetDevice(device), purpose);
    ncclComm_t communicator = nullptr;
    check(ncclCommInitRank(&communicator, size, id, rank), purpose);
    return communicator;
  });
  std::future<ncclComm_t> joined = join.get_future();
  std::thread(std::move(join)).detach();
  return joined;
}

} // namespace

Collectives::~Collectives() {
  // Destroying waits for the peers, and after an error they may never come.
  // Aborts must be one group, since each waits for the others' kernels.
  bool isClean = flights.empty() && std::uncaught_exceptions() == 0;
  if (!isClean)
    static_cast<void>(ncclGroupStart());
  for (Group &group : groups)
    if (group.communicator)
      static_cast<void>(
          (isClean ? ncclCommDestroy : ncclCommAbort)(group.communicator));
  if (!isClean)
    static_cast<void>(ncclGroupEnd());
}

Task Collectives::prepare(CollectiveCall call, cudaStream_t stream) {
  auto found = std::ranges::find(groups, call.group, &Group::ranks);
  Group *group =
      found == groups.end() ? &groups.emplace_back(Group{call.group}) : &*found;
  const CollectiveCall *kept = &calls.emplace_back(std::move(call));
  return [this, kept, group, stream] { start(*kept, *group, stream); };
}

void Collectives::connect() {
  for (Group &group : groups)
    if (!group.communicator)
      join(group);
}

void Collectives::join(Group &group) {
  std::string purpose =
      fmt::format("connecting ranks {}", fmt::join(group.ranks, ", "));
  int self = static_cast<int>(std::ranges::find(group.ranks, world.rank()) -
                              group.ranks.begin());
  ncclUniqueId id{};
  std::span<std::byte> bytes = std::as_writable_bytes(std::span(&id, 1));
  if (self == 0) {
    check(ncclGetUniqueId(&id), purpose);
    std::vector<Outgoing> sends;
    for (int peer : std::span(group.ranks).subspan(1))
      sends.push_back({peer, bytes});
    world.exchange(sends, {}, purpose);
  } else {
    world.exchange({}, {{Incoming{group.ranks.front(), bytes}}}, purpose);
  }
  std::future<ncclComm_t> joined =
      startJoining(static_cast<int>(group.ranks.size()), id, self, purpose);
  for (Wait wait{purpose}; joined.wait_for(1ms) != std::future_status::ready;)
    world.watch(wait);
  group.communicator = joined.get();
}

void Collectives::start(const CollectiveCall &call, const Group &group,
                        cudaStream_t stream) {
  if (spareFlights.empty())
    spareFlights.emplace_back();
  Flight &flight = flights.emplace_back(std::move(spareFlights.back()));
  spareFlights.pop_back();
  flight.purpose = &call.purpose;
  flight.waiting.reset();
  record(flight.started, stream);
  enqueue(call, group.communicator, stream);
  record(flight.finished, stream);
}

void Collectives::retireFinished() {
  for (; !flights.empty() && hasHappened(flights.front().finished);
       flights.pop_front())
    spareFlights.push_back(std::move(flights.front()));
}

void Collectives::checkProgress() {
  retireFinished();
  if (flights.empty() || !hasHappened(flights.front().started))
    return;
  Flight &oldest = flights.front();
  for (const Group &group : groups) {
    ncclResult_t status = ncclSuccess;
    check(ncclCommGetAsyncError(group.communicator, &status), *oldest.purpose);
    check(status, *oldest.purpose);
  }
  if (!oldest.waiting)
    oldest.waiting = Wait{*oldest.purpose};
  world.watch(*oldest.waiting);
}

void Collectives::await(const Event &event) {
  for (Stopwatch stopwatch; !hasHappened(event);) {
    checkProgress();
    if (stopwatch.seconds() < 0.002)
      std::this_thread::yield();
    else
      std::this_thread::sleep_for(20us);
  }
  retireFinished();
}

} // namespace sprun::cuda
