// NCCL blocks until all ranks have come. Its other mode would make every later
// call asynchronous too, so each blocking call gets a thread, which a lost rank
// strands.

#include "backend/cuda/Communicators.h"

#include "backend/cuda/Check.h"
#include "backend/cuda/NcclSettings.h"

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

/// Send and receive connect at their first use, however small, and the first
/// kernel of NCCL makes the driver allocate its stacks.
void runFirstCollective(const CollectiveGroup &group, ncclComm_t communicator,
                        const std::string &purpose) {
  constexpr int64_t block = 64;
  int64_t whole = block * std::ssize(group.ranks);
  void *memory = nullptr;
  check(cudaMalloc(&memory, 2 * whole * sizeof(float)), purpose);
  Owned<void *, cudaFree> owner(memory);
  auto *start = static_cast<std::byte *>(memory);
  enqueue(
      {group.hasAllToAll ? CollectiveKind::AllToAll : CollectiveKind::AllGather,
       group.ranks,
       {start, DType::F32, {group.hasAllToAll ? whole : block}, {1}},
       {start + whole * sizeof(float), DType::F32, {whole}, {1}},
       purpose},
      communicator, nullptr);
  check(cudaStreamSynchronize(nullptr), purpose);
}

Error explainHiddenPeers(const Error &error) {
  return badInput(
      "{}. This rank sees only its own GPU, and NCCL must reach the others of "
      "its host. Under Slurm, ask for --gpus-per-node in place of "
      "--gpus-per-task, and leave out --gpu-bind.",
      error.what());
}

} // namespace

Communicators::Communicators(World &world, const Gpu &gpu)
    : channels(world.size() > 1 ? configureNccl() : 0), world(world), gpu(gpu) {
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

ncclUniqueId Communicators::shareId(const std::vector<int> &ranks,
                                    std::string_view purpose) {
  ncclUniqueId id{};
  std::span<std::byte> bytes = std::as_writable_bytes(std::span(&id, 1));
  if (world.rank() != ranks.front()) {
    world.exchange({}, {{Incoming{ranks.front(), bytes}}}, purpose);
    return id;
  }
  checkNccl(ncclGetUniqueId(&id), purpose);
  std::vector<Outgoing> sends;
  for (int peer : std::span(ranks).subspan(1))
    sends.push_back({peer, bytes});
  world.exchange(sends, {}, purpose);
  return id;
}

void Communicators::connect(const CollectiveGroup &group) {
  std::string purpose =
      fmt::format("connecting ranks {}", fmt::join(group.ranks, ", "));
  int size = static_cast<int>(group.ranks.size());
  int self = static_cast<int>(std::ranges::find(group.ranks, world.rank()) -
                              group.ranks.begin());
  ncclUniqueId id = shareId(group.ranks, purpose);
  auto joined = std::make_shared<ncclComm_t>();
  callWithinTimeout(purpose, [=, most = channels, hidesPeers = gpu.hidesPeers] {
    ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
    config.maxCTAs = most;
    ncclResult_t status =
        ncclCommInitRankConfig(joined.get(), size, id, self, &config);
    try {
      checkNccl(status, purpose);
    } catch (const Error &error) {
      throw status == ncclUnhandledCudaError && hidesPeers
          ? explainHiddenPeers(error)
          : error;
    }
  });
  made.push_back(all[group.ranks] = *joined);

  purpose = fmt::format("the first {} of ranks {}",
                        group.hasAllToAll ? "all-to-all" : "collective",
                        fmt::join(group.ranks, ", "));
  callWithinTimeout(purpose,
                    [=] { runFirstCollective(group, *joined, purpose); });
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
    callWithinTimeout("the end of NCCL", [made = made] {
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
