// A program can be cut wherever a single activation is live, as the residual
// stream is between blocks. A layer starts at the last cut before an attention,
// and the last layer ends with the last residual sum. So this needs no help
// from an importer, and serves graphs written by hand.

#include "Activations.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_MARKLAYERSPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// For each op, how many activations it is the last to use.
DenseMap<Operation *, int> countDeaths(Block &block,
                                       const DenseSet<Value> &activations) {
  DenseMap<Operation *, int> deaths;
  DenseSet<Value> seen;
  for (Operation &op : llvm::reverse(block))
    for (Value operand : op.getOperands())
      if (activations.contains(operand) && seen.insert(operand).second)
        ++deaths[&op];
  return deaths;
}

void markLayers(Block &block) {
  DenseSet<Value> activations = findActivations(block);
  DenseMap<Operation *, int> deaths = countDeaths(block, activations);
  SmallVector<std::pair<Operation *, Stretch>> marks;
  // The latest cut, and the latest that is a sum, since the last mark.
  Operation *cut = nullptr, *sum = nullptr;
  int live = 0;
  for (Operation &op : block) {
    auto births = llvm::count_if(op.getResults(), [&](Value result) {
      return activations.contains(result) && !result.use_empty();
    });
    live += static_cast<int>(births) - deaths.lookup(&op);
    if (isa<FlashMaskOp>(op) && cut) {
      marks.emplace_back(cut, Stretch::Layer);
      cut = sum = nullptr;
    } else if (births == 1 && live == 1) {
      cut = &op;
      sum = isa<AddOp>(op) ? cut : sum;
    } else if (live == 0 && cut) {
      marks.emplace_back(sum ? sum : cut, Stretch::Head);
      cut = sum = nullptr;
    }
  }
  OpBuilder builder(block.getParentOp());
  for (auto [op, stretch] : marks) {
    builder.setInsertionPointAfter(op);
    MarkOp::create(builder, op->getLoc(), stretch, /*tokens=*/nullptr);
  }
}

struct MarkLayers : impl::MarkLayersPassBase<MarkLayers> {
  void runOnOperation() override {
    if (ProgramOp program = getForwardProgram(getOperation()))
      markLayers(*program.getBody());
  }
};

} // namespace
} // namespace spcc::graph
