#include "spcc/Dialect/Graph/IR/Regions.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_SCORETOKENSPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// The likeliest tokens' ids are stored as f32.
constexpr int64_t largestExactId = 1 << 24;

/// Replaces `op` with a copy that also has results of these types.
Operation *appendResults(Operation *op, ArrayRef<Type> more) {
  SmallVector<Type> types(op->getResultTypes());
  types.append(more.begin(), more.end());
  OpBuilder builder(op);
  Operation *copy = builder.create(op->getLoc(), op->getName().getIdentifier(),
                                   op->getOperands(), types, op->getAttrs());
  op->replaceAllUsesWith(copy->getResults().drop_back(more.size()));
  op->erase();
  return copy;
}

template <typename OpType>
void scoreTokens(OpType op, int64_t topK) {
  // A tensor with these features for each target.
  auto perTarget = [&](ArrayRef<int64_t> features, ArrayRef<Axes> axes) {
    SmallVector<int64_t> shape(tensorType(op.getTargets()).getShape());
    Sharding sharding = Sharding::of(op.getTargets());
    llvm::append_range(shape, features);
    llvm::append_range(sharding.dims, axes);
    return sharding.applyTo(
        RankedTensorType::get(shape, Float32Type::get(op.getContext())));
  };
  SmallVector<Type> more;
  if (!op.getLogProbs())
    more.push_back(perTarget({1}, {Axes()}));
  if (Axes slices = Sharding::of(op.getWeight()).dims[0];
      tensorType(op.getWeight()).getDimSize(0) <= largestExactId)
    more.push_back(
        perTarget({getMesh(op).getSize(slices), 2 * topK}, {slices, Axes()}));
  op = cast<OpType>(appendResults(op, more));

  OpBuilder builder(op.getContext());
  builder.setInsertionPointAfter(op);
  auto output = [&](StringRef name, Value value) {
    if (value)
      OutputOp::create(builder, op.getLoc(), name, value, /*members=*/nullptr);
  };
  output(sprun::outputs::tokenLogProbs, op.getLogProbs());
  output(sprun::outputs::likeliestTokens, op.getLikeliest());
}

struct ScoreTokens : impl::ScoreTokensPassBase<ScoreTokens> {
  using Base::Base;

  void runOnOperation() override {
    if (topK < 1 || topK > sprun::maxFieldWidth) {
      getOperation().emitError("top-k is from 1 to ") << sprun::maxFieldWidth;
      return signalPassFailure();
    }
    auto program =
        getOperation().lookupSymbol<ProgramOp>(sprun::programs::evaluate);
    if (!program)
      return;
    OpenRegions open(program);
    auto layers = listOps<OutputLayerOpInterface>(program);
    if (layers.empty())
      return;
    Operation *last = layers.back();
    if (auto op = dyn_cast<LinearLogProbsOp>(last))
      scoreTokens(op, topK);
    else
      scoreTokens(cast<LinearCrossEntropyOp>(last), topK);
  }
};

} // namespace
} // namespace spcc::graph
