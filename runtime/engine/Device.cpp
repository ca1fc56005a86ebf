#include "engine/Device.h"

#include "backend/HopperCheck.h"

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

std::unique_ptr<Executor> openDevice(const Plan &plan, World &world,
                                     std::optional<int64_t> threads,
                                     bool usesWholeArena) {
  HostShare share = findHostShare(world);
  std::unique_ptr<Backend> backend;
  togetherPromptly(world, "the choice of the device", [&] {
    constexpr int64_t maxThreads = 4096;
    if (threads.value_or(share.threads) > maxThreads)
      throw badInput("--threads must be at most {}", maxThreads);
    share.threads = static_cast<int>(threads.value_or(share.threads));
    if (usesWholeArena)
      checkHostMemory(hostBytesOf(plan), share.ranks);
    backend = loadBackend({findSoundTarget(plan, world, share), world, share});
  });
  checkDevicesDiffer(*backend, world);
  std::unique_ptr<Executor> executor;
  togetherPromptly(world, "the preparation of the device", [&] {
    executor =
        std::make_unique<Executor>(plan, std::move(backend), world.rank());
  });
  executor->connect();
  return executor;
}

} // namespace sprun
