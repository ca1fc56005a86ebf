#include "Policy.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_ULYSSESPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

struct Ulysses : impl::UlyssesPassBase<Ulysses> {
  void runOnOperation() override {
    Axes axes = getSequenceAxes(getMesh(getOperation()));
    if (axes.empty())
      return;
    getOperation().walk([&](InputOp input) {
      if (input.getType().getRank() == tokenDims &&
          input.getRole() != InputRole::Noise &&
          input.getRole() != InputRole::Starts &&
          input.getRole() != InputRole::RowWeights)
        shardValue(input, axes, sequenceDim);
    });
    getOperation().walk([&](SequenceMixingOpInterface op) {
      shardHeads(op, axes);
      for (Value result : op.getHeadResults())
        shardValue(result, axes, sequenceDim);
    });
  }
};

} // namespace
} // namespace spcc::graph
