#include "Ladder.h"

#include "spcc/Dialect/Graph/IR/GraphOps.h"

using namespace mlir;

namespace spcc {

/// The fewest tokens on which an MLP's GEMMs keep a GPU busy.
constexpr int64_t efficientTile = 4096;

static int64_t getSmallestTile(const PipelineOptions &options) {
  int64_t tokens = options.getMlpTokens();
  return widenTile(std::clamp<int64_t>(tokens / 8, 64, efficientTile), tokens);
}

/// Counts the layers that have a backward pass. A frozen reference's have none.
Ladder::Ladder(ModuleOp graph, const Request &request) : request(request) {
  DenseSet<Value> trained;
  graph.walk([&](Operation *op) {
    auto parameter = dyn_cast<graph::ParameterOp>(op);
    bool isTrained = parameter
                         ? !parameter.getFrozen()
                         : llvm::any_of(op->getOperands(), [&](Value operand) {
                             return trained.contains(operand);
                           });
    if (isTrained)
      trained.insert_range(op->getResults());
    layers += isTrained && isa<graph::SequenceMixingOpInterface>(op);
    routedLayers += isTrained && isa<graph::ExpertsOp>(op);
  });
}

bool Ladder::shrinkTile(PipelineOptions &options, int64_t tokens) const {
  int64_t present = options.getMlpTile();
  // If every layer has experts, --expert-tile bounds the memory instead.
  if (request.options.mlpTile || (layers > 0 && routedLayers >= layers) ||
      tokens >= (present > 0 ? present : options.getMlpTokens()))
    return false;
  options.mlpTile = tokens;
  return true;
}

std::optional<PipelineOptions> Ladder::descend(PipelineOptions options,
                                               int64_t excess,
                                               int64_t attention) const {
  if (!request.isRecomputeOpen)
    return std::nullopt;
  if (std::string &what = options.recompute.what; what != "layer") {
    what = what == "none" ? "cheap" : "layer";
    return restart(options);
  }
  // A layer's MLP is computed again anyway, so large tiles cost next to
  // nothing.
  if (options.getMlpTile() == 0 && shrinkTile(options, efficientTile))
    return options;
  int64_t &kept = options.recompute.keptAttention;
  if (excess > kept * attention &&
      shrinkTile(options, getSmallestTile(options)))
    return options;
  if (kept == 0)
    return std::nullopt;
  kept -= std::clamp<int64_t>(excess / attention, 1, kept);
  return options;
}

PipelineOptions Ladder::restart(PipelineOptions options) const {
  if (request.isRecomputeOpen) {
    options.recompute.keptAttention =
        options.recompute.what == "layer" ? layers : 0;
    options.mlpTile = request.options.mlpTile;
  }
  return options;
}

PipelineOptions Ladder::skipToBottom(PipelineOptions options) const {
  if (request.isRecomputeOpen) {
    options.recompute.what = "layer";
    options.recompute.keptAttention = 0;
    options.mlpTile = request.options.mlpTile;
    if (options.getMlpTile() == 0)
      shrinkTile(options, getSmallestTile(options));
  }
  return options;
}

} // namespace spcc
