#include "host/nccl/Connections.h"

#include "host/Settings.h"
#include "host/gpu/Machine.h"
#include "host/gpu/Memory.h"

#include <bit>
#include <numeric>
#include <set>

namespace emulator {
namespace {

constexpr int64_t mebibyte = 1 << 20;

/// Those that have NCCL's kernels and their stacks.
struct PreparedDevices : std::set<int> {};

/// For one channel: a buffer for each of three protocols at the receiver, and a
/// header at the sender, each in pages of 2 MiB.
int64_t connectionBytes() {
  constexpr int64_t page = 2 * mebibyte, lowLatency = (512 + 4800) << 10;
  int64_t simple = readNcclVariable("NCCL_BUFFSIZE", 4 * mebibyte);
  return ((simple + lowLatency) / page + 1) * page + page;
}

void take(Communicator &self, int64_t bytes) {
  require(std::cmp_less_equal(bytes, freeBytes(self.device)),
          ncclUnhandledCudaError, "Cuda failure 2 'out of memory'");
  setAside(self.device, bytes);
  self.bytes += bytes;
}

/// The other ranks on this rank's host.
std::vector<Member> listNeighbours(const Communicator &self) {
  Fabric fabric;
  const auto &members = fabric.tables<Tables>().members;
  std::vector<Member> neighbours;
  for (int rank = 0; rank < self.size; ++rank)
    if (const Member &member = members[self.members[rank]];
        rank != self.rank &&
        member.host == members[self.members[self.rank]].host)
      neighbours.push_back(member);
  return neighbours;
}

/// A ring and a tree share their connections to both neighbours.
void connectRings(Communicator &self) {
  if (self.size == 1 || std::exchange(self.hasRings, true))
    return;
  int64_t local = std::ssize(listNeighbours(self)) + 1;
  int64_t multicast = machine().arch >= 90 && local > 2
                          ? std::min(self.channels, 16) * local * 2 * mebibyte
                          : 0;
  take(self, 2 * self.channels * connectionBytes() + multicast);
}

/// Real NCCL would wait for ever.
void awaitPeer(const Communicator &self, int rank, std::string_view to,
               const std::function<bool(const Fabric &, const Member &)> &has) {
  auto deadline = std::chrono::steady_clock::now() + std::chrono::minutes(2);
  auto isDone = [&] {
    Fabric fabric;
    return has(fabric, fabric.tables<Tables>().members[self.members[rank]]);
  };
  while (!isDone()) {
    if (std::chrono::steady_clock::now() > deadline)
      throw fault("rank {} of communicator {} has waited two minutes for rank "
                  "{} to {}",
                  self.rank, self.id, rank, to);
    Fabric::awaitChange();
    throwIfFaulted();
  }
}

/// Off the copy engines, an all-to-all is sends and receives.
std::vector<int> listPeers(const Request &request) {
  const Operation &operation = request.operation;
  if (operation.isPointToPoint())
    return {operation.peer};
  if (operation.kind != Operation::AlltoAll || operation.isOnCopyEngines)
    return {};
  std::vector<int> all(request.communicator->size);
  std::iota(all.begin(), all.end(), 0);
  return all;
}

void connectToPeer(Communicator &self, int peer) {
  {
    Fabric fabric;
    Ranks &peers =
        fabric.tables<Tables>().members[self.members[self.rank]].peers;
    if (peers[peer])
      return;
    peers.set(peer);
    fabric.announceChange();
  }
  // Between hosts, there are few channels, and small buffers that all share.
  std::vector<Member> neighbours = listNeighbours(self);
  int64_t channels =
      isOnOneHost(self) ? std::bit_ceil<unsigned>(self.channels) : 2;
  if (std::ranges::count(neighbours, peer, &Member::rank))
    take(self, channels * connectionBytes());
}

} // namespace

void connectAtStart(Communicator &self, const ncclConfig_t &config) {
  constexpr int usualChannels = 24, mostChannels = 64;
  int64_t most = readNcclVariable(
      "NCCL_MAX_CTAS",
      config.maxCTAs == NCCL_CONFIG_UNDEF_INT ? mostChannels : config.maxCTAs);
  // The most overrules NCCL_MIN_CTAS, but not NCCL_MIN_NCHANNELS.
  self.channels = std::max(
      {std::min<int64_t>(
           {usualChannels, most, readNcclVariable("NCCL_MAX_NCHANNELS", most)}),
       std::min(most, readNcclVariable("NCCL_MIN_CTAS", 1)),
       readNcclVariable("NCCL_MIN_NCHANNELS", 1)});

#ifdef NCCL_CTA_POLICY_ZERO
  self.hasZeroCtaPolicy =
      readNcclVariable("NCCL_CTA_POLICY", config.CTAPolicy) ==
      NCCL_CTA_POLICY_ZERO;
#endif
  if (std::getenv(cgroupsVariable))
    for (const Member &neighbour : listNeighbours(self))
      require(std::ranges::count(machine().slots, neighbour.slot),
              ncclUnhandledCudaError,
              "Cuda failure 101 'invalid device ordinal'");
  if (immortal<PreparedDevices>().insert(self.device).second) {
    take(self, 640 * mebibyte);
    // That outlasts the communicator.
    self.bytes = 0;
  }
  if (readNcclVariable("NCCL_RUNTIME_CONNECT", 1) == 0)
    connectRings(self);
}

void connectAtFirstUse(std::span<const Request> requests) {
  for (const Request &request : requests) {
    std::vector<int> peers = listPeers(request);
    for (int peer : peers)
      connectToPeer(*request.communicator, peer);
    if (peers.empty() && !request.operation.isOnCopyEngines)
      connectRings(*request.communicator);
  }
  for (const Request &request : requests)
    for (int rank : listPeers(request))
      awaitPeer(*request.communicator, rank, "connect",
                [&](const Fabric &, const Member &peer) {
                  return peer.peers[request.communicator->rank];
                });
}

bool isOnOneHost(const Communicator &self) {
  return std::ssize(listNeighbours(self)) + 1 == self.size;
}

void awaitWindows(const Communicator &self) {
  int count = static_cast<int>(self.windows.size());
  {
    Fabric fabric;
    fabric.tables<Tables>().members[self.members[self.rank]].windowCount =
        count;
    fabric.announceChange();
  }
  for (int rank = 0; rank < self.size; ++rank)
    awaitPeer(self, rank, "register a window",
              [&](const Fabric &, const Member &peer) {
                return peer.windowCount >= count;
              });
}

void awaitDepartures(const Communicator &self) {
  for (const Member &neighbour : listNeighbours(self))
    awaitPeer(self, neighbour.rank, "destroy it",
              [](const Fabric &fabric, const Member &peer) {
                return peer.hasLeft || !fabric.isAlive(peer.port);
              });
}

} // namespace emulator
