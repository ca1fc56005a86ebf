#include "Buckets.h"
#include "spcc/Dialect/Graph/IR/Regions.h"
#include "spcc/Dialect/Graph/Transforms/ParameterLayers.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_ZEROPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

void partition(ProgramOp program, int64_t stage, int64_t keptGathered) {
  Axes axes = getZeroAxes(getMesh(program));
  if (axes.empty())
    return;
  ParameterLayers layers(program);
  auto stageOf = [&](ParameterOp op) {
    return stage == 3 && layers.of(op) < keptGathered ? 2 : stage;
  };
  // A frozen parameter has nothing to shard before stage 3. A frozen copy of a
  // trained one gets the layout of that one's bucket.
  auto takes = [&](ParameterOp op) {
    return !getSpareAxes(op, axes).empty() &&
           (!op.getFrozen() || (stageOf(op) == 3 && !layers.isFrozenCopy(op)));
  };
  formBuckets(program, "bucket/", axes, takes,
              [&](OpBuilder &builder, const Bucket &bucket) -> Value {
                if (stageOf(bucket.first) == 3)
                  return ReshardOp::create(
                      builder, bucket.first->getLoc(), bucket.type,
                      bucket.declare(builder, bucket.cut(bucket.type)));
                ParameterOp whole = bucket.declare(builder, bucket.type);
                whole.setStateAttr(
                    AxesAttr::get(builder.getContext(), bucket.axes));
                whole.setScatters(stage >= 2);
                return whole;
              });
}

struct Zero : impl::ZeroPassBase<Zero> {
  using Base::Base;

  void runOnOperation() override {
    if (stage < 0 || stage > 3) {
      getOperation().emitError("ZeRO's stages are 0 to 3");
      return signalPassFailure();
    }
    if (ProgramOp program = getForwardProgram(getOperation());
        program && stage > 0)
      partition(program, stage, keptGathered);
  }
};

} // namespace
} // namespace spcc::graph
