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
    MeshAttr mesh = getMesh(getOperation());
    for (StringRef name :
         {axis_names::dataForExperts, axis_names::data, axis_names::node})
      if (mesh.getDegree(name) > 1)
        getOperation().walk([&](InputOp input) {
          shardValue(input, mesh.getAxis(name), rowDim);
        });
  }
};

} // namespace
} // namespace spcc::graph
