#include "Rewrites.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

#include "mlir/IR/Dominance.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_FUSEROPEPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

void rotate(AllToAllOp op, unsigned index, RopeOp rope) {
  SmallVector<Rotation> rotations = op.getRotations();
  rotations[index] = {rope.getTable(), rope.getInverse()};
  op.setRotations(rotations);
}

/// The forward pass: RoPE, and then an all-to-all that splits the heads.
LogicalResult fuseIntoPacking(RopeOp rope, PatternRewriter &rewriter) {
  // Another user of the input might overwrite it before the all-to-all runs.
  if (rope.getInterleaved() || !rope->hasOneUse() ||
      !rope.getInput().hasOneUse())
    return failure();
  OpOperand &use = *rope->use_begin();
  auto exchange = dyn_cast<AllToAllOp>(use.getOwner());
  unsigned index = use.getOperandNumber();
  if (!exchange || exchange.getTo() != headDim ||
      exchange.getRotations()[index].table)
    return failure();
  rewriter.modifyOpInPlace(exchange, [&] { rotate(exchange, index, rope); });
  rewriter.replaceOp(rope, rope.getInput());
  return success();
}

/// The backward pass: an all-to-all that joins the heads, and then RoPE.
LogicalResult fuseIntoUnpacking(RopeOp rope, PatternRewriter &rewriter) {
  auto received = cast<OpResult>(rope.getInput());
  auto exchange = dyn_cast<AllToAllOp>(received.getOwner());
  unsigned index = received.getResultNumber();
  if (rope.getInterleaved() || !exchange || exchange.getFrom() != headDim ||
      !received.hasOneUse() || exchange.getRotations()[index].table ||
      !DominanceInfo().properlyDominates(rope.getTable(), exchange))
    return failure();
  rewriter.modifyOpInPlace(exchange, [&] { rotate(exchange, index, rope); });
  rewriter.replaceOp(rope, received);
  return success();
}

struct FuseRope : impl::FuseRopePassBase<FuseRope> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(fuseIntoUnpacking);
    patterns.add(fuseIntoPacking);
    if (failed(applyPatternsTo<RopeOp>(getOperation(), std::move(patterns))))
      signalPassFailure();
  }
};

} // namespace
} // namespace spcc::graph
