#include "Policy.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_TENSORPARALLELPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

std::optional<int64_t> getSplitDim(ParameterOp parameter, int64_t tp) {
  for (auto [dim, name] :
       llvm::enumerate(parameter.getAxes().getAsValueRange<StringAttr>()))
    if (mustDivideByTp(name) || name == "vocab" ||
        (name == "kv_heads" && parameter.getType().getDimSize(dim) % tp == 0))
      return dim;
  return std::nullopt;
}

bool meetsSplitWeight(Value value, int64_t tp) {
  auto isSplit = [&](Value operand) {
    auto parameter = operand.getDefiningOp<ParameterOp>();
    return parameter && getSplitDim(parameter, tp);
  };
  return llvm::any_of(value.getUsers(), [&](Operation *user) {
    return isa<ShardOp>(user) ? meetsSplitWeight(user->getResult(0), tp)
                              : llvm::any_of(user->getOperands(), isSplit);
  });
}

/// Scatters the results of `use`'s op that sum over `dim` of that operand.
void scatterSums(OpOperand &use, int64_t dim, Axis axis) {
  auto op = dyn_cast<ShardingRuleOpInterface>(use.getOwner());
  if (!op || op->hasTrait<Primitive>())
    return;
  ShardingRule rule = op.getShardingRule();
  char factor = rule.operands[use.getOperandNumber()].dims[dim].factor;
  for (auto [result, term] : llvm::zip_equal(op->getResults(), rule.results))
    if (llvm::is_contained(term.summed, factor))
      shardValue(result, axis, sequenceDim);
}

/// An axis's name can ask for a split that an op cannot take.
LogicalResult checkSplit(ParameterOp parameter, int64_t dim, int64_t tp) {
  for (OpOperand &use : parameter->getUses())
    if (auto op = dyn_cast<ShardingRuleOpInterface>(use.getOwner())) {
      ShardingRule rule = op.getShardingRule();
      if (!rule.allows(rule.operands[use.getOperandNumber()].dims[dim].factor,
                       tp))
        return parameter.emitOpError()
               << "calls a dimension " << parameter.getAxes()[dim]
               << ", which tp splits, but " << op->getName()
               << " needs it whole. Give it another name.";
    }
  return success();
}

struct TensorParallel : impl::TensorParallelPassBase<TensorParallel> {
  void runOnOperation() override {
    MeshAttr mesh = getMesh(getOperation());
    Axis axis = mesh.getAxis(axis_names::tensor);
    int64_t tp = mesh.getSize(axis);
    if (tp == 1)
      return;
    // A head whose weight is whole works on each rank's own tokens.
    getOperation().walk([&](InputOp input) {
      if (input.getRole() == InputRole::Targets && !meetsSplitWeight(input, tp))
        shardValue(input, axis, sequenceDim);
    });
    // So does a table that is whole, such as one of positions.
    getOperation().walk([&](EmbeddingOp op) {
      auto table = op.getTable().getDefiningOp<ParameterOp>();
      if (table && !getSplitDim(table, tp))
        shardUse(op.getTokensMutable(), axis, sequenceDim);
    });
    getOperation().walk([&](ParameterOp parameter) {
      std::optional<int64_t> dim = getSplitDim(parameter, tp);
      if (!dim)
        return;
      if (failed(checkSplit(parameter, *dim, tp)))
        return signalPassFailure();
      for (OpOperand &use : parameter->getUses())
        scatterSums(use, *dim, axis);
      shardValue(parameter, axis, *dim);
    });
    getOperation().walk(
        [&](SequenceMixingOpInterface op) { shardHeads(op, axis); });
  }
};

} // namespace
} // namespace spcc::graph
