#include "spcc/Search/Search.h"
#include "support/Text.h"

#include <fmt/format.h>

using namespace mlir;

namespace spcc {

/// The user's own mesh is the nearest, and any other of its size comes next.
static std::optional<Trial> findNearest(ModuleOp graph, Request request) {
  auto find = [&]() -> std::optional<Trial> {
    SearchResult result = search(graph, request, /*meshes=*/1);
    if (result.finalists.empty())
      return std::nullopt;
    return result.finalists.front();
  };
  if (request.devices > 0)
    return find();
  if (std::optional<Trial> trial = find())
    return trial;
  request.devices = request.options.countRanks();
  return request.devices > 1 ? find() : std::nullopt;
}

std::string advise(ModuleOp graph, const Request &request,
                   const PipelineOptions &tried) {
  Request open = request;
  open.options.recompute = {.what = "none",
                            .offload = request.options.recompute.offload};
  open.options.mlpTile.reset();
  open.options.keptGathered = 0;
  open.isKeptGatheredOpen = false;
  open.isZeroOpen = open.isRecomputeOpen = open.isEpOpen = true;
  // On the CPU, the host's memory is the device's.
  open.isOffloadOpen =
      isGpu(tried.getTarget()) && !open.options.recompute.offload;
  open.isOptimizerOffloadOpen =
      isGpu(tried.getTarget()) && !open.options.offloadsOptimizer;
  open.overlap = request.overlap.value_or(0);
  bool wasAllOpen =
      request.devices > 0 && request.isZeroOpen && request.isRecomputeOpen &&
      request.isEpOpen && !request.options.mlpTile &&
      request.isOffloadOpen == open.isOffloadOpen &&
      request.isOptimizerOffloadOpen == open.isOptimizerOffloadOpen;
  if (std::optional<Trial> trial =
          wasAllOpen ? std::nullopt : findNearest(graph, open))
    return fmt::format(
        "The nearest options that fit, in {}, are:\n  {}{}",
        sprun::formatBytes(trial->bytes), formatChoices(trial->options),
        request.options.keptGathered > 0 ? " --keep-gathered 0" : "");

  std::string devices = sprun::formatCount(tried.countRanks(), "device");
  constexpr int64_t usualRank = 16;
  // Adapters have too little state to gain from offloading it.
  open.isOptimizerOffloadOpen = false;
  std::string flags;
  if (graph::AddAdaptersPassOptions &adapters = open.options.adapters;
      adapters.rank == 0) {
    adapters.rank = usualRank;
    adapters.alpha = 2 * usualRank;
    flags = fmt::format(" --lora-rank {}", usualRank);
    if (std::optional<Trial> trial = findNearest(graph, open))
      return fmt::format("Training all weights does not fit on {}. LoRA does, "
                         "in {}:\n  {}{}",
                         devices, sprun::formatBytes(trial->bytes),
                         formatChoices(trial->options), flags);
  }
  if (!std::exchange(open.options.quantisesBase, true))
    if (std::optional<Trial> trial = findNearest(graph, open))
      return fmt::format("LoRA does not fit on {}. QLoRA does, in {}:\n  {}{} "
                         "--quantize-base nf4",
                         devices, sprun::formatBytes(trial->bytes),
                         formatChoices(trial->options), flags);
  return fmt::format("Nothing near fits on {}, even with QLoRA. Give a smaller "
                     "--seq-len or --micro-batch, or use more devices.",
                     devices);
}

} // namespace spcc
