#include "cli/GpuReport.h"

#include "engine/DeviceMemory.h"
#include "engine/LinkRates.h"
#include "support/Json.h"
#include "support/Text.h"
#include "train/log/Console.h"

namespace sprun {

/// The rank whose GPU has the least room for an arena, and its memory.
static std::pair<int, DeviceMemory> findFullestGpu(World &world,
                                                   const DeviceMemory &own) {
  std::vector<DeviceMemory> all;
  for (const std::string &text : world.allGather(
           Json{own.total, own.free, own.allocated, own.nccl}.dump(),
           "the comparison of memory")) {
    Json numbers = Json::parse(text);
    all.push_back({numbers[0], numbers[1], numbers[2], numbers[3]});
  }
  auto fullest = std::ranges::min_element(all, {}, &DeviceMemory::free);
  return {static_cast<int>(fullest - all.begin()), *fullest};
}

/// Times a node's links again, and puts the copy engines' rates in `rates`.
static void compareCopyEngines(Target target, World &world, LinkRates &rates) {
  for (const auto &[kind, rate] : measureCopyEngines(target, world))
    Console(world).say(fmt::format(
        "{}: a GPU sends {:.3g} GB/s on the copy engines, and {:.3g} "
        "GB/s without them",
        kind, rate / 1e9, std::exchange(rates[kind], rate) / 1e9));
}

void reportOnGpus(const Plan &plan, World &world, const DeviceMemory &memory,
                  bool usesCopyEngines) {
  Console console(world);
  Reserve reserve(plan);
  auto [rank, fullest] = findFullestGpu(world, memory);
  console.say(fmt::format("memory: on the fullest GPU, that of {}, {}",
                          world.nameOf(rank),
                          compareWithReserve(fullest, reserve)));
  int64_t budget = findBudget(fullest, reserve);
  if (budget < fullest.total)
    console.say(fmt::format("The reserve is {} too small here, so the device "
                            "file has that much less memory.",
                            formatBytes(fullest.total - budget)));
  LinkRates rates = measureLinkRates(targetOf(plan), world);
  if (usesCopyEngines)
    compareCopyEngines(targetOf(plan), world, rates);
  console.say(Json{
      {"target", plan.target},
      {"memory", fmt::format("{}MiB", budget >> 20)},
      {"rates",
       rates}}.dump());
}

} // namespace sprun
