#include "LinkWarnings.h"

#include "spcc/Dialect/Plan/IR/StepWork.h"

#include <fmt/format.h>

using namespace mlir;

namespace spcc {

static SmallVector<plan::CollectiveOp> listNarrowSums(ModuleOp module) {
  SmallVector<plan::CollectiveOp> sums;
  module.walk([&](plan::CollectiveOp op) {
    if (op->getDiscardableAttr(plan::sendsGradients))
      sums.push_back(op);
  });
  return sums;
}

/// Empty if bf16 pays.
static std::string judgeBf16Gradients(const Report &report) {
  SmallVector<plan::CollectiveOp> sums = listNarrowSums(report.module);
  if (sums.empty())
    return "has no effect: no ranks of this mesh sum a matrix's gradient";
  const Trial &chosen = report.trials.front();
  const Hardware &hardware = report.request.hardware;
  PipelineOptions wide = chosen.options;
  wide.sendsBf16Gradients = false;
  Silence silence(sums.front().getContext());
  OwningOpRef<ModuleOp> module = runStages(
      report.graph, wide, hardware, getStageNames().back(), /*verifies=*/false);
  double seconds = assess(*module, wide, report.request).step.seconds;
  if (chosen.step.seconds <= seconds)
    return "";
  Nodes nodes(graph::getMesh(*module), hardware.devicesPerNode);
  bool losesRing = llvm::any_of(sums, [&](plan::CollectiveOp op) {
    return op.getStream() == plan::Stream::Network &&
           nodes.countNeighbours(op.getAxes()) > 1;
  });
  return fmt::format(
      "is predicted to make a step {:.1f}% slower than f32. {}",
      100 * (chosen.step.seconds / seconds - 1),
      losesRing ? "Its all-to-alls send more between nodes than a ring does; "
                  "--zero-within-node avoids that."
                : "Rounding the gradients takes longer than the links gain.");
}

void warnOfLinkOptions(const sprun::CompileOptions &options,
                       const Report &report,
                       std::vector<std::string> &warnings) {
  const Trial &chosen = report.trials.front();
  if (chosen.options.sendsBf16Gradients)
    if (std::string fault = judgeBf16Gradients(report); !fault.empty())
      warnings.push_back(
          fmt::format("{} bf16 {}", options.sendGradients.origin(), fault));
  if (chosen.options.keptGathered > 0 &&
      chosen.options.job.dp * chosen.options.job.sp == 1)
    warnings.push_back(fmt::format(
        "{} has no effect: ZeRO shards over dp and sp, and both are 1",
        options.keepGathered.origin()));
}

} // namespace spcc
