#include "FusedBody.h"
#include "spcc/Dialect/Graph/IR/Regions.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_FUSEHEADSPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// Lowering relies on this: a fused norm gives no NaN on an empty row.
template <typename NormOp>
bool hasEpsilon(NormOp op) {
  return op.getEpsilon().convertToDouble() >= std::numeric_limits<float>::min();
}

template <typename OpType>
OpType findSoleProducer(Value value) {
  return value.hasOneUse() ? value.getDefiningOp<OpType>() : OpType();
}

Members gatherForward(RopeOp rope) {
  auto norm = findSoleProducer<RmsNormOp>(rope.getInput());
  if (norm && !hasEpsilon(norm))
    return {};
  Members members;
  if (auto bias =
          findSoleProducer<AddBiasOp>(norm ? norm.getInput() : rope.getInput()))
    members.insert(bias);
  if (norm)
    members.insert(norm);
  members.insert(rope);
  return members;
}

/// After an all-to-all, the RoPE is better fused with that.
Members gatherBackward(RopeOp rope) {
  auto grad =
      rope->hasOneUse() ? dyn_cast<NormGradOp>(*rope->user_begin()) : nullptr;
  if (!grad || grad.getGradient() != rope.getResult() || grad.getCentred() ||
      grad.getResidual() || !hasEpsilon(grad) ||
      rope.getInput().getDefiningOp<AllToAllOp>())
    return {};
  return Members(llvm::from_range, ArrayRef<Operation *>{rope, grad});
}

struct FuseHeads : impl::FuseHeadsPassBase<FuseHeads> {
  void runOnOperation() override {
    for (auto program : getOperation().getOps<ProgramOp>()) {
      for (RopeOp rope : listOps<RopeOp>(program)) {
        RankedTensorType heads = tensorType(rope);
        if (rope.getInterleaved() ||
            tensorType(rope.getTable()).getShape().back() !=
                heads.getShape().back())
          continue;
        Members members = gatherForward(rope);
        if (members.size() < 2)
          members = gatherBackward(rope);
        if (!members.empty())
          replaceWithFused(members, heads);
      }
    }
  }
};

} // namespace
} // namespace spcc::graph
