#include "engine/Device.h"

#include "backend/HopperCheck.h"
#include "engine/DeviceMemory.h"
#include "exec/BesideCopies.h"
#include "support/Text.h"

namespace sprun {

static void checkDevicesDiffer(const Backend &backend, World &world) {
  std::map<std::string, int> owners;
  int rank = 0;
  for (const std::string &device :
       world.allGather(backend.identify(), "start-up")) {
    auto [owner, isNew] = owners.try_emplace(device, rank);
    if (!isNew && !device.empty())
      throw SharedError(badInput(
          "ranks {} and {} see the same single GPU, and each rank needs its "
          "own. Give the job more GPUs, or compile for a smaller --mesh.",
          owner->second, rank));
    ++rank;
  }
}

/// The thread that launches kernels and NCCL's proxy both poll, and another
/// thread builds batches.
static void warnOfFewCores(int cores, World &world) {
  constexpr int needed = 3;
  std::vector<std::string> lacks =
      world.allGather(cores < needed ? "1" : "", "start-up");
  if (std::ranges::find(lacks, "1") - lacks.begin() != world.rank())
    return;
  std::string line = fmt::format(
      "sprun: warning: {} has {}, and needs {} to keep its GPU busy. Give srun "
      "--cpus-per-task=8, or mpirun --bind-to none.\n",
      world.nameOf(world.rank()), formatCount(cores, "CPU core"), needed);
  std::fputs(line.c_str(), stderr);
}

static void warnOfIdleCopyEngines(const Plan &plan, World &world) {
  if (world.isRoot() &&
      std::ranges::none_of(plan.programs, [](const Program &program) {
        return std::ranges::any_of(program.instructions, suitsCopyEngines);
      }))
    std::fputs("sprun: warning: --copy-engines has no effect on this plan, "
               "which has no all-gather or all-to-all within a node\n",
               stderr);
}

std::unique_ptr<Executor> openDevice(const Plan &plan, World &world,
                                     std::optional<int64_t> threads,
                                     bool usesWholeArena,
                                     bool usesCopyEngines) {
  HostShare share = findHostShare(world);
  int cores = share.threads;
  std::unique_ptr<Backend> backend;
  togetherPromptly(world, "the choice of the device", [&] {
    constexpr int64_t maxThreads = 4096;
    if (threads.value_or(share.threads) > maxThreads)
      throw badInput("--threads must be at most {}", maxThreads);
    share.threads = static_cast<int>(threads.value_or(share.threads));
    if (usesWholeArena)
      checkHostMemory(hostBytesOf(plan), share.ranks,
                      /*isPinned=*/isGpu(targetOf(plan)));
    backend = loadBackend(
        {findSoundTarget(plan, world, share), world, share, usesCopyEngines});
    checkDeviceMemory(plan, *backend);
  });
  checkDevicesDiffer(*backend, world);
  if (isGpu(targetOf(plan)) && world.size() > 1)
    warnOfFewCores(cores, world);
  if (usesCopyEngines)
    warnOfIdleCopyEngines(plan, world);
  // NCCL goes first, so that the arena is checked against what it really takes.
  std::vector<CollectiveGroup> groups = listGroups(plan, world.rank());
  Backend &device = *backend;
  device.connect(groups);
  std::unique_ptr<Executor> executor;
  togetherPromptly(world, "the preparation of the device", [&] {
    checkDeviceMemory(plan, *backend);
    executor = std::make_unique<Executor>(plan, std::move(backend),
                                          world.rank(), usesCopyEngines);
  });
  // Now that every rank has an arena, the copy engines can be given it.
  device.connect(groups);
  return executor;
}

} // namespace sprun
