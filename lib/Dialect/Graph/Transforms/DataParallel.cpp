// Each dp rank takes its own rows. That gradients must then be summed is not
// said here: it follows from the rules of the ops that sum over rows.

#include "Policy.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_DATAPARALLELPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

struct DataParallel : impl::DataParallelPassBase<DataParallel> {
  void runOnOperation() override {
    // A later request goes before an earlier one, and so is the slower axis.
    for (Axis axis : {Axis::DP, Axis::Node})
      if (getMesh(getOperation()).getSize(axis) > 1)
        getOperation().walk(
            [&](InputOp input) { shardValue(input, axis, rowDim); });
  }
};

} // namespace
} // namespace spcc::graph
