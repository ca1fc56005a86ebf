// What travels for a layer does so while its neighbour computes. A gather of
// weights or a fetch from the host moves back to the start of the stretch
// before its own. The sum of a scattered gradient is added to its accumulator
// only at the end of the stretch after its own.

#include "Activations.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_PREFETCHPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

void startEarly(Block &block) {
  Operation *previous = nullptr, *own = nullptr;
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (isa<MarkOp>(op))
      previous = std::exchange(own, &op);
    bool gathers =
        isa<ReshardOp>(op) && op.getOperand(0).getDefiningOp<ReadOp>();
    if (!own || (!gathers && !isa<FetchOp>(op)))
      continue;
    op.moveBefore(previous ? previous : own);
    // A variable can be read at any time.
    if (gathers)
      op.setOperand(0, OpBuilder(&op)
                           .clone(*op.getOperand(0).getDefiningOp())
                           ->getResult(0));
  }
}

void finishLate(Block &block) {
  SmallVector<Operation *> own, earlier;
  for (Operation &op : block) {
    if (auto sum = dyn_cast<AccumulateOp>(op);
        sum && sum.getValue().getDefiningOp<ReshardOp>())
      own.push_back(sum);
    if (isa<MarkOp>(op))
      for (Operation *sum : std::exchange(earlier, std::exchange(own, {})))
        sum->moveBefore(&op);
  }
  for (Operation *sum : llvm::concat<Operation *>(earlier, own))
    sum->moveBefore(&block, block.end());
}

struct Prefetch : impl::PrefetchPassBase<Prefetch> {
  void runOnOperation() override {
    for (auto program : getOperation().getOps<ProgramOp>()) {
      if (program.getOps<MarkOp>().empty())
        continue;
      startEarly(*program.getBody());
      finishLate(*program.getBody());
      eraseDeadOps(*program.getBody());
    }
  }
};

} // namespace
} // namespace spcc::graph
