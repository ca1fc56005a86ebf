// An MLP's inner values are several times as wide as the residual stream. Its
// ops are brought together between two marks, and the lowering runs them on a
// tile of tokens at a time, so that only a tile of those values ever exists.

#include "Activations.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_TILEMLPPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// Moves the MLP's ops down to its last one, and what depends on them below
/// that. One that needs its own result on the way stays whole.
void tile(const Mlp &mlp, int64_t tokens,
          const DenseMap<Operation *, int64_t> &order) {
  auto isBefore = [&](Operation *a, Operation *b) {
    return order.lookup(a) < order.lookup(b);
  };
  auto [first, last] =
      std::minmax_element(mlp.ops.begin(), mlp.ops.end(), isBefore);
  SmallVector<Operation *> members;
  llvm::SetVector<Operation *> dependents;
  for (Operation *op = *first; op && members.size() < mlp.ops.size();
       op = op->getNextNode()) {
    bool depends = llvm::any_of(op->getOperands(), [&](Value operand) {
      Operation *source = operand.getDefiningOp();
      return dependents.contains(source) ||
             (mlp.ops.contains(source) && !mlp.inside.contains(operand));
    });
    if (mlp.ops.contains(op) && depends)
      return;
    if (mlp.ops.contains(op))
      members.push_back(op);
    else if (depends)
      dependents.insert(op);
    else if (isa<MarkOp>(op) &&
             cast<MarkOp>(op).getStretch() >= Stretch::Backward)
      return;
  }
  if (members.size() < mlp.ops.size())
    return;

  OpBuilder builder(members.back()->getBlock(),
                    std::next(members.back()->getIterator()));
  Location loc = (*last)->getLoc();
  MarkOp::create(builder, loc, Stretch::Tiles,
                 builder.getI64IntegerAttr(tokens));
  auto end = MarkOp::create(builder, loc, Stretch::Whole, /*tokens=*/nullptr);
  for (Operation *op : members)
    op->moveBefore(end);
  for (Operation *op : llvm::reverse(dependents))
    op->moveAfter(end);
}

struct TileMlp : impl::TileMlpPassBase<TileMlp> {
  using Base::Base;

  void runOnOperation() override {
    if (tokens == 0)
      return;
    for (auto program : getOperation().getOps<ProgramOp>()) {
      // MLIR would number the whole block again after each move.
      DenseMap<Operation *, int64_t> order;
      for (Operation &op : *program.getBody())
        order.try_emplace(&op, order.size());
      for (const Mlp &mlp : findMlps(*program.getBody()))
        tile(mlp, tokens, order);
    }
  }
};

} // namespace
} // namespace spcc::graph
