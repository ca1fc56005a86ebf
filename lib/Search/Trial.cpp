#include "Gathering.h"
#include "spcc/Cost/Reserve.h"
#include "spcc/Dialect/Plan/Transforms/Liveness.h"
#include "spcc/Search/Search.h"

#include <fmt/format.h>

using namespace mlir;

namespace spcc {

Trial assess(ModuleOp module, const PipelineOptions &options,
             const Request &request) {
  int64_t reserve = getReserveBytes(module, options.getTarget());
  CostModel costs(module, request.hardware);
  Trial trial{options, plan::getArenaBytes(module) + reserve, reserve,
              costs.predictStep(request.globalBatch)};
  for (auto op : plan::findProgram(module, sprun::programs::microBatch)
                     .getOps<plan::CollectiveOp>())
    if (regathersWeights(op))
      trial.gatherSeconds += costs.secondsOf(op);
  trial.gatherSeconds *=
      static_cast<double>(request.countMicroBatches(options));
  return trial;
}

std::string formatChoices(const PipelineOptions &options) {
  std::string text = fmt::format(
      "--mesh dp={},sp={},tp={} --zero {} --recompute {}", options.job.dp,
      options.job.sp, options.job.tp, options.zero, options.recompute.what);
  if (options.job.ep > 1)
    text += fmt::format(" --ep {}", options.job.ep);
  if (options.keptGathered > 0)
    text += fmt::format(" --keep-gathered {}", options.keptGathered);
  if (options.recompute.keptAttention > 0)
    text +=
        fmt::format(" --keep-attention {}", options.recompute.keptAttention);
  if (options.getMlpTile() > 0)
    text += fmt::format(" --mlp-tile {}", options.getMlpTile());
  return text + (options.recompute.offload ? " --offload" : "") +
         (options.offloadsOptimizer ? " --offload-optimizer" : "");
}

int64_t chooseOverlap(const PipelineOptions &options, const Request &request) {
  // Smaller GEMMs would leave a GPU's multiprocessors idle.
  constexpr int64_t leastTokens = 4096, mostChunks = 4;
  bool mayGain =
      traitsOf(options.getTarget()).overlapsStreams && options.countRanks() > 1;
  return request.overlap.value_or(
      mayGain ? std::clamp<int64_t>(options.getMlpTokens() / leastTokens, 1,
                                    mostChunks)
              : 0);
}

} // namespace spcc
