// NCCL blocks until all ranks have come. Its other mode would make every later
// call asynchronous too, so each blocking call gets a thread, which a lost rank
// strands.

#include "backend/cuda/Communicators.h"

#include "support/Hash.h"
#include "world/NodeName.h"

#include <fmt/ranges.h>

#include <future>
#include <thread>

static_assert(NCCL_VERSION_CODE >= NCCL_VERSION(2, 22, 0),
              "older versions cannot abort communicators as a group");

namespace sprun::cuda {
namespace {

/// The thread may outlive its caller, so `call` owns all that it uses.
std::future<void> startOnThread(int device, std::function<void()> call) {
  std::packaged_task task([device, call = std::move(call)] {
    check(cudaSetDevice(device), "taking the GPU");
    call();
  });
  std::future<void> done = task.get_future();
  std::thread(std::move(task)).detach();
  return done;
}

/// In floats, for each rank.
constexpr int64_t trialBlock = 64;

int64_t countTrialBytes(const CollectiveGroup &group) {
  return 2 * trialBlock * std::ssize(group.ranks) * sizeOf(DType::F32);
}

/// The copy engines cannot use the default stream.
void runTrial(const CollectiveGroup &group, bool isAllToAll, void *memory,
              const Communicator &communicator, const std::string &purpose) {
  int64_t whole = trialBlock * std::ssize(group.ranks);
  auto *start = static_cast<std::byte *>(memory);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking), purpose);
  Owned<cudaStream_t, cudaStreamDestroy> owner(stream);
  communicator.enqueue(
      {isAllToAll ? CollectiveKind::AllToAll : CollectiveKind::AllGather,
       group.ranks,
       {start, DType::F32, {isAllToAll ? whole : trialBlock}, {1}},
       {start + whole * sizeof(float), DType::F32, {whole}, {1}},
       purpose},
      stream);
  check(cudaStreamSynchronize(stream), purpose);
}

/// Send and receive connect at their first use, however small, and so do the
/// copy engines. The first kernel of NCCL makes the driver allocate its stacks.
void runFirstCollectives(const CollectiveGroup &group,
                         const Communicator &communicator,
                         const std::string &purpose) {
  int64_t bytes = countTrialBytes(group);
  void *memory = nullptr;
  check(cudaMalloc(&memory, bytes), purpose);
  Owned<void *, cudaFree> owner(memory);
  runTrial(group, group.hasAllToAll && !communicator.usesCopyEngines, memory,
           communicator, purpose);
  if (!communicator.usesCopyEngines)
    return;
  copy_engines::Memory mapped = copy_engines::allocate(bytes);
  void *window = copy_engines::openWindow(
      communicator.handle,
      {static_cast<std::byte *>(mapped.get()), static_cast<size_t>(bytes)},
      purpose);
  runTrial(group, group.hasAllToAll, mapped.get(), communicator, purpose);
  copy_engines::closeWindow(communicator.handle, window);
}

Error explainHiddenPeers(const Error &error) {
  return badInput(
      "{}. This rank sees only its own GPU, and NCCL must reach the others of "
      "its host. Under Slurm, ask for --gpus-per-node in place of "
      "--gpus-per-task, and leave out --gpu-bind.",
      error.what());
}

} // namespace

Communicators::Communicators(World &world, const Gpu &gpu, bool usesCopyEngines)
    : settings(world.size() > 1 ? configureNccl() : NcclSettings()),
      usesCopyEngines(usesCopyEngines), world(world), gpu(gpu) {
  if (usesCopyEngines)
    copy_engines::require();
}

std::byte *Communicators::allocate(int64_t bytes) {
  return static_cast<std::byte *>(
      allocations.emplace_back(copy_engines::allocate(bytes), bytes)
          .first.get());
}

void Communicators::callWithinTimeout(std::string_view purpose,
                                      std::function<void()> call) {
  using namespace std::chrono_literals;
  std::future<void> done = startOnThread(gpu.index, std::move(call));
  try {
    for (Wait wait{purpose}; done.wait_for(1ms) != std::future_status::ready;)
      world.watch(wait);
  } catch (const Error &) {
    isGpuStuck = true;
    throw;
  }
  done.get();
}

Communicators::Invitation Communicators::invite(const std::vector<int> &ranks,
                                                std::string_view purpose) {
  auto bytesOf = [](auto &value) {
    return std::as_writable_bytes(std::span(&value, 1));
  };
  Invitation invitation{};
  uint64_t node = hashBytes(findNodeName());
  if (world.rank() != ranks.front()) {
    world.exchange({{Outgoing{ranks.front(), bytesOf(node)}}}, {}, purpose);
    world.exchange({}, {{Incoming{ranks.front(), bytesOf(invitation)}}},
                   purpose);
    return invitation;
  }
  std::vector<uint64_t> nodes(ranks.size(), node);
  std::vector<Incoming> receives;
  std::vector<Outgoing> sends;
  for (size_t index = 1; index < ranks.size(); ++index) {
    receives.push_back({ranks[index], bytesOf(nodes[index])});
    sends.push_back({ranks[index], bytesOf(invitation)});
  }
  world.exchange({}, receives, purpose);
  checkNccl(ncclGetUniqueId(&invitation.id), purpose);
  invitation.usesCopyEngines =
      usesCopyEngines && std::ranges::count(nodes, node) == std::ssize(nodes);
  world.exchange(sends, {}, purpose);
  return invitation;
}

void Communicators::connect(const CollectiveGroup &group) {
  if (!all.contains(group.ranks))
    join(group);
  Communicator &own = all.at(group.ranks);
  while (own.usesCopyEngines && own.windows.size() < allocations.size()) {
    std::string purpose = fmt::format("sharing memory among ranks {}",
                                      fmt::join(group.ranks, ", "));
    const auto &[start, bytes] = allocations[own.windows.size()];
    std::span memory(static_cast<std::byte *>(start.get()), bytes);
    auto window = std::make_shared<void *>();
    callWithinTimeout(purpose, [=, handle = own.handle] {
      *window = copy_engines::openWindow(handle, memory, purpose);
    });
    own.windows.push_back(*window);
  }
}

void Communicators::join(const CollectiveGroup &group) {
  std::string purpose =
      fmt::format("connecting ranks {}", fmt::join(group.ranks, ", "));
  int size = static_cast<int>(group.ranks.size());
  int self = static_cast<int>(std::ranges::find(group.ranks, world.rank()) -
                              group.ranks.begin());
  Invitation invitation = invite(group.ranks, purpose);
  if (invitation.usesCopyEngines)
    copy_engines::requireForGroup(size);
  auto joined = std::make_shared<ncclComm_t>();
  callWithinTimeout(purpose,
                    [=, most = settings.channels, hidesPeers = gpu.hidesPeers] {
                      ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
                      config.maxCTAs = most;
                      if (invitation.usesCopyEngines)
                        copy_engines::configure(config);
                      ncclResult_t status = ncclCommInitRankConfig(
                          joined.get(), size, invitation.id, self, &config);
                      try {
                        checkNccl(status, purpose);
                      } catch (const Error &error) {
                        throw status == ncclUnhandledCudaError && hidesPeers
                            ? explainHiddenPeers(error)
                            : error;
                      }
                    });
  Communicator own{*joined, invitation.usesCopyEngines};
  all[group.ranks] = own;
  made.push_back(own.handle);

  purpose = fmt::format("the first {} of ranks {}",
                        group.hasAllToAll ? "all-to-all" : "collective",
                        fmt::join(group.ranks, ", "));
  callWithinTimeout(purpose, [=] { runFirstCollectives(group, own, purpose); });
}

void Communicators::checkHealth(std::string_view purpose) const {
  for (ncclComm_t communicator : made) {
    ncclResult_t status = ncclSuccess;
    checkNccl(ncclCommGetAsyncError(communicator, &status), purpose);
    checkNccl(status, purpose);
  }
}

void Communicators::destroy() {
  if (made.empty())
    return;
  try {
    callWithinTimeout("the end of NCCL", [all = all, made = made] {
      for (const auto &[ranks, own] : all)
        for (void *window : own.windows)
          copy_engines::closeWindow(own.handle, window);
      for (ncclComm_t communicator : made)
        static_cast<void>(ncclCommDestroy(communicator));
    });
  } catch (const Error &error) {
    // The caller is a destructor, which cannot pass this on.
    printError("sprun: " + world.nameOf(world.rank()), error);
    world.abort(error.status());
  }
}

void Communicators::abort() {
  // The error is printed only after this, so it must not take long.
  constexpr std::chrono::seconds patience(5);
  if (made.empty() || isGpuStuck)
    return;
  std::future<void> done = startOnThread(gpu.index, [made = made] {
    // As one group, since each waits for the others' kernels.
    static_cast<void>(ncclGroupStart());
    for (ncclComm_t communicator : made)
      static_cast<void>(ncclCommAbort(communicator));
    static_cast<void>(ncclGroupEnd());
  });
  if (done.wait_for(patience) != std::future_status::ready)
    isGpuStuck = true;
}

} // namespace sprun::cuda
