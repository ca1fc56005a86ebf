#include "Sharder.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_PROPAGATEPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// The sharding that `op` asks for.
Sharding getRequested(ShardOp op) {
  Sharding sharding = Sharding::of(op.getInput());
  AxesAttr requested = op.getAxes();
  for (Axis axis : requested.getValue()) {
    sharding.removePartial(axis);
    for (auto [dim, axes] : llvm::enumerate(sharding.dims))
      if (dim != op.getDim())
        llvm::erase(axes, axis);
    if (!llvm::is_contained(sharding.dims[op.getDim()], axis))
      sharding.dims[op.getDim()].push_back(axis);
  }
  return sharding;
}

void resolve(ShardOp op, Sharder &sharder) {
  Value value = op.getInput();
  // The runtime hands each rank its block of an input or a parameter.
  if (value.getDefiningOp()->getNumOperands() == 0 && value.hasOneUse())
    value.setType(getRequested(op).applyTo(value.getType()));
  op.replaceAllUsesWith(sharder.reshard(value, getRequested(op)));
  op.erase();
}

struct Propagate : impl::PropagatePassBase<Propagate> {
  void runOnOperation() override {
    Sharder sharder(getMesh(getOperation()));
    getOperation().walk([&](Operation *op) {
      if (auto request = dyn_cast<ShardOp>(op))
        resolve(request, sharder);
      else if (auto ruled = dyn_cast<ShardingRuleOpInterface>(op))
        sharder.shard(ruled);
    });
  }
};

} // namespace
} // namespace spcc::graph
