#include "Policy.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_EXPERTPARALLELPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// The mesh's own axes that make up `ep` ranks, if it has such.
std::optional<Axes> findExpertAxes(MeshAttr mesh, int64_t ep) {
  ExpertDegrees degrees(ep, mesh.getSize(getSequenceAxes(mesh)));
  Axes chosen;
  for (auto [axes, degree] : {std::pair(getDataAxes(mesh), degrees.data),
                              {getSequenceAxes(mesh), degrees.sequence}}) {
    while (mesh.getSize(axes) > degree)
      axes.erase(axes.begin());
    llvm::append_range(chosen, axes);
  }
  return mesh.getSize(chosen) == ep ? std::optional(chosen) : std::nullopt;
}

struct ExpertParallel : impl::ExpertParallelPassBase<ExpertParallel> {
  using Base::Base;

  void runOnOperation() override {
    if (ep <= 1)
      return;
    std::optional<Axes> axes = findExpertAxes(getMesh(getOperation()), ep);
    if (!axes) {
      getOperation().emitError("the fastest axes of dp and sp do not make ")
          << ep.getValue() << " ranks";
      return signalPassFailure();
    }
    llvm::MapVector<Value, int64_t> expertDims;
    getOperation().walk([&](ExpertsOp op) {
      ShardingRule rule = op.getShardingRule();
      for (auto [operand, term] :
           llvm::zip_equal(op->getOperands(), rule.operands))
        for (auto [index, dim] : llvm::enumerate(term.dims))
          if (dim.factor == rule.visited)
            expertDims[operand] = static_cast<int64_t>(index);
    });
    for (auto [parameter, dim] : expertDims)
      shardValue(parameter, *axes, dim);
  }
};

} // namespace
} // namespace spcc::graph
