#include "spcc/Dialect/Graph/IR/GraphOps.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_MERGELINEARSPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// The op's weight, if it has just one and nothing else uses that.
ParameterOp getOwnWeight(LinearOp op) {
  if (op.getWeights().size() != 1 || !op.getWeights().front().hasOneUse())
    return {};
  return op.getWeights().front().getDefiningOp<ParameterOp>();
}

void merge(MutableArrayRef<LinearOp> siblings) {
  LinearOp first = siblings.front();
  StringAttr group = getOwnWeight(first).getCheckpoint().getKey();
  SmallVector<Value> weights;
  SmallVector<Type> types;
  for (LinearOp op : siblings) {
    ParameterOp weight = getOwnWeight(op);
    weight.setGroupAttr(group);
    weight->moveBefore(first);
    weights.push_back(weight);
    types.push_back(op->getResult(0).getType());
  }
  OpBuilder builder(first);
  auto merged = LinearOp::create(builder, first.getLoc(), types,
                                 first.getInput(), weights, first.getFp8());
  for (auto [op, output] : llvm::zip_equal(siblings, merged.getOutputs())) {
    op->getResult(0).replaceAllUsesWith(output);
    op.erase();
  }
}

struct MergeLinears : impl::MergeLinearsPassBase<MergeLinears> {
  void runOnOperation() override {
    // Siblings have one input, and weights that are sharded, rounded and
    // trained alike. A frozen copy of a trained weight stays apart from the
    // weights that both models share.
    DenseSet<StringAttr> trained;
    getOperation().walk([&](ParameterOp op) {
      if (!op.getFrozen())
        trained.insert(op.getCheckpoint().getKey());
    });
    llvm::MapVector<std::tuple<Value, Attribute, int64_t, Attribute, int>,
                    SmallVector<LinearOp>>
        families;
    getOperation().walk([&](LinearOp op) {
      if (ParameterOp weight = getOwnWeight(op)) {
        RankedTensorType type = tensorType(weight);
        families[{op.getInput(), type.getEncoding(), type.getRank(),
                  weight.getFrozenAttr(),
                  4 * op.getFp8() + 2 * !!weight.getCheckpoint().getAdapts() +
                      trained.contains(weight.getCheckpoint().getKey())}]
            .push_back(op);
      }
    });
    for (auto &[key, siblings] : families)
      if (siblings.size() > 1)
        merge(siblings);
  }
};

} // namespace
} // namespace spcc::graph
