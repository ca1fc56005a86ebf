#include "host/nccl/Communicator.h"

#include "host/Settings.h"
#include "host/gpu/Machine.h"
#include "host/gpu/Queue.h"
#include "host/nccl/Matching.h"

#include <csignal>
#include <cstring>
#include <thread>

namespace emulator {
namespace {

struct Id {
  static constexpr uint64_t tag = 0x4c43434e2d505300;

  uint64_t magic = tag;
  int communicator = 0;
};

/// By device.
struct Ports : std::map<int, int> {};

} // namespace

/// A GPU runs its queue while the host does something else, and a peer may
/// depend on that. So a waiting peer counts as something that waits.
[[noreturn]] static void servePeers(int device, int port) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, nullptr);
  while (true) {
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
    enter(__func__, cudaErrorLaunchFailure, [&] {
      while (nextCollective(device) && isAwaited(Fabric(), port))
        finish(nextCollective(device));
    });
  }
}

static int portOf(int device) {
  Ports &ports = immortal<Ports>();
  if (!ports.contains(device)) {
    ports[device] = Fabric().openPort();
    std::thread(servePeers, device, ports[device]).detach();
  }
  return ports[device];
}

ncclUniqueId makeUniqueId() {
  Id id{.communicator = ++Fabric().tables<Tables>().communicatorCount};
  ncclUniqueId bytes{};
  std::memcpy(&bytes, &id, sizeof(id));
  return bytes;
}

int64_t readNcclVariable(const char *name, int64_t fallback) {
  const char *text = std::getenv(name);
  return text ? std::strtoll(text, nullptr, 0) : fallback;
}

int getNcclVersion() {
  return static_cast<int>(
      readNcclVariable(ncclVersionVariable, NCCL_VERSION_CODE));
}

void requireNcclVersion(int least, std::string_view call) {
  if (getNcclVersion() < least)
    throw fault("NCCL {} has no {}", getNcclVersion(), call);
}

ncclResult_t ncclCall(const Body &body, const char *call) {
  return enter(call, ncclUnhandledCudaError, [&] {
    stallIfAsked(call);
    body();
  });
}

void stallIfAsked(std::string_view call) {
  const char *asked = std::getenv(stallVariable);
  if (!asked ||
      asked != fmt::format("{}:{}", call, machine().slots[currentDevice()]))
    return;
  Unlocked unlocked;
  while (true)
    std::this_thread::sleep_for(std::chrono::hours(1));
}

static void addMember(const Communicator &self) {
  Fabric fabric;
  auto &tables = fabric.tables<Tables>();
  if (tables.memberCount == tables.members.size())
    throw fault("one sp-emulate has no room for more communicators");
  const char *host = std::getenv("NCCL_HOSTID");
  tables.members[tables.memberCount++] = {
      self.id,
      self.size,
      self.rank,
      self.port,
      machine().slots[self.device],
      std::hash<std::string_view>()(host ? host : "")};
  fabric.announceChange();
}

/// False while a rank is missing.
static bool findMembers(Communicator &self) {
  Fabric fabric;
  auto &tables = fabric.tables<Tables>();
  Ranks present;
  std::map<std::pair<size_t, int>, int> rankOnGpu;
  for (size_t index = 0; index < tables.memberCount; ++index) {
    const Member &member = tables.members[index];
    if (member.communicator != self.id)
      continue;
    require(member.size == self.size, ncclInvalidUsage,
            "rank {} counts {} ranks, but rank {} counts {}", self.rank,
            self.size, member.rank, member.size);
    require(!present[member.rank], ncclInvalidUsage, "rank {} joins twice",
            member.rank);
    auto [other, isNew] =
        rankOnGpu.try_emplace({member.host, member.slot}, member.rank);
    require(isNew, ncclInvalidUsage, "ranks {} and {} are both on GPU {}",
            other->second, member.rank, member.slot);
    present.set(member.rank);
    self.members[member.rank] = index;
  }
  return int(present.count()) == self.size;
}

Communicator joinCommunicator(const ncclUniqueId &bytes, int size, int rank) {
  require(rank >= 0 && rank < size, ncclInvalidArgument,
          "there is no rank {} among {}", rank, size);
  if (size > maxRanks)
    throw fault("more than {} ranks are not emulated", maxRanks);
  Id id;
  std::memcpy(static_cast<void *>(&id), &bytes, sizeof(id));
  require(id.magic == Id::tag, ncclInvalidArgument,
          "the id did not come from ncclGetUniqueId");

  Communicator self{id.communicator, size, rank, currentDevice(),
                    portOf(currentDevice())};
  addMember(self);
  Clock::time_point deadline = Clock::now() + std::chrono::minutes(2);
  while (!findMembers(self)) {
    if (Clock::now() > deadline)
      throw fault("rank {} has waited two minutes for the others to join "
                  "communicator {}",
                  rank, self.id);
    Fabric::awaitChange();
    throwIfFaulted();
  }
  return self;
}

void Communicator::leave() {
  Fabric fabric;
  hasLeft = fabric.tables<Tables>().members[members[rank]].hasLeft = true;
  fabric.announceChange();
}

} // namespace emulator
