// A residual sum is made in the pass over memory that its norm makes anyway.
//
//   %s = graph.add %a, %b
//   %n = graph.rms_norm %s, %w      ->   %s, %n = graph.add_norm %a, %b, %w
//
// Likewise a norm's gradient adds the gradient that went around the block.

#include "Activations.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_FUSERESIDUALSPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// No other user of the sum may come before the norm, and no other work that
/// would keep its terms alive.
template <typename NormOp>
void fuseIntoNorm(NormOp norm, Value bias) {
  auto isAside = [](Operation *op) {
    return op && (isa<MarkOp, FetchOp>(op) ||
                  (op->getNumResults() > 0 && isWeight(op->getResult(0))));
  };
  Operation *previous = norm->getPrevNode();
  while (isAside(previous))
    previous = previous->getPrevNode();
  auto add = norm.getInput().template getDefiningOp<AddOp>();
  if (!add || add != previous)
    return;
  OpBuilder builder(norm);
  auto fused = AddNormOp::create(builder, norm.getLoc(), add.getType(),
                                 norm.getType(), add.getLhs(), add.getRhs(),
                                 norm.getWeight(), bias, norm.getEpsilon());
  norm.replaceAllUsesWith(fused.getResult());
  norm.erase();
  add.replaceAllUsesWith(fused.getSum());
  add.erase();
}

/// The other term must exist before the gradient op does.
void fuseIntoNormGrad(AddOp add) {
  auto grad = add.getRhs().getDefiningOp<NormGradOp>();
  if (!grad || add.getRhs() != grad.getInputGrad() || grad.getResidual() ||
      !add.getRhs().hasOneUse())
    return;
  for (Operation *between = grad->getNextNode(); between != add;
       between = between->getNextNode())
    if (between == add.getLhs().getDefiningOp())
      return;
  grad.getResidualMutable().assign(add.getLhs());
  add.replaceAllUsesWith(grad.getInputGrad());
  add.erase();
}

struct FuseResiduals : impl::FuseResidualsPassBase<FuseResiduals> {
  void runOnOperation() override {
    getOperation().walk([](RmsNormOp op) { fuseIntoNorm(op, Value()); });
    getOperation().walk([](LayerNormOp op) { fuseIntoNorm(op, op.getBias()); });
    getOperation().walk(fuseIntoNormGrad);
  }
};

} // namespace
} // namespace spcc::graph
