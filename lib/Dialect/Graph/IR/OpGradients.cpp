// Each forward op's gradient, on global tensors.

#include "spcc/Dialect/Graph/IR/GraphOps.h"

using namespace mlir;
using namespace spcc::graph;

/// A parameter's gradient is summed over many tokens and passes, so in f32.
static Type sumType(Value weight) {
  return tensorType(weight).clone(Float32Type::get(weight.getContext()));
}

LogicalResult EmbeddingOp::buildGradient(GradientBuilder &builder) {
  builder.addGradient(getTable(),
                      builder.create<EmbeddingGradOp>(
                          sumType(getTable()), builder.getGradient(getResult()),
                          getTokens(), getPaddingIndexAttr()));
  return success();
}

LogicalResult LinearOp::buildGradient(GradientBuilder &builder) {
  SmallVector<Value> gradients, weights;
  for (auto [output, weight] : llvm::zip_equal(getOutputs(), getWeights())) {
    if (Value gradient = builder.getGradient(output)) {
      gradients.push_back(gradient);
      weights.push_back(weight);
    }
  }
  builder.addGradient(getInput(),
                      builder.create<LinearInputGradOp>(getInput().getType(),
                                                        gradients, weights));
  auto weightGrad = builder.create<LinearWeightGradOp>(
      llvm::map_to_vector(weights, sumType), getInput(), gradients);
  for (auto [weight, term] : llvm::zip_equal(weights, weightGrad.getOutputs()))
    builder.addGradient(weight, term);
  return success();
}

LogicalResult AddOp::buildGradient(GradientBuilder &builder) {
  if (builder.isLoss(getResult()))
    return emitOpError("cannot give the loss: a loss op must");
  Value gradient = builder.getGradient(getResult());
  builder.addGradient(getLhs(), gradient);
  builder.addGradient(getRhs(), gradient);
  return success();
}

LogicalResult AddBiasOp::buildGradient(GradientBuilder &builder) {
  Value gradient = builder.getGradient(getResult());
  builder.addGradient(getInput(), gradient);
  builder.addGradient(getBias(),
                      builder.create<BiasGradOp>(sumType(getBias()), gradient));
  return success();
}

LogicalResult RmsNormOp::buildGradient(GradientBuilder &builder) {
  auto grad = builder.create<RmsNormGradOp>(
      getInput().getType(), sumType(getWeight()), getInput(), getWeight(),
      builder.getGradient(getResult()), /*residual=*/Value(), getEpsilonAttr());
  builder.addGradient(getInput(), grad.getInputGrad());
  builder.addGradient(getWeight(), grad.getWeightGrad());
  return success();
}

LogicalResult RopeOp::buildGradient(GradientBuilder &builder) {
  builder.addGradient(getInput(),
                      builder.create<RopeOp>(getInput().getType(),
                                             builder.getGradient(getResult()),
                                             getTable(), !getInverse()));
  return success();
}

LogicalResult SwiGluOp::buildGradient(GradientBuilder &builder) {
  auto grad = builder.create<SwiGluGradOp>(
      getGate().getType(), getUp().getType(), getGate(), getUp(),
      builder.getGradient(getResult()));
  builder.addGradient(getGate(), grad.getGateGrad());
  builder.addGradient(getUp(), grad.getUpGrad());
  return success();
}

LogicalResult FlashMaskOp::buildGradient(GradientBuilder &builder) {
  if (builder.getGradient(getLogSumExp()))
    return emitOpError("has no gradient through its softmax statistics");
  auto grad = builder.create<FlashMaskGradOp>(
      getQuery().getType(), getKey().getType(), getValue().getType(),
      getQuery(), getKey(), getValue(), getMask(), getResult(), getLogSumExp(),
      builder.getGradient(getResult()), getScaleAttr(), getKvHeadsAttr());
  builder.addGradient(getQuery(), grad.getQueryGrad());
  builder.addGradient(getKey(), grad.getKeyGrad());
  builder.addGradient(getValue(), grad.getValueGrad());
  return success();
}

LogicalResult GatherHeadsOp::buildGradient(GradientBuilder &builder) {
  builder.addGradient(getInput(), builder.create<ScatterHeadsOp>(
                                      getInput().getType(),
                                      builder.getGradient(getResult()),
                                      getTableAttr(), getGroupsAttr()));
  return success();
}

template <typename GradOp, typename OpType>
static LogicalResult differentiateSlots(OpType op, Value slots,
                                        GradientBuilder &builder) {
  auto grad = builder.create<GradOp>(
      op.getHidden().getType(), sumType(op.getWeight()), op.getHidden(),
      op.getWeight(), op.getTargets(), builder.getGradient(slots));
  builder.addGradient(op.getHidden(), grad.getHiddenGrad());
  builder.addGradient(op.getWeight(), grad.getWeightGrad());
  return success();
}

LogicalResult LinearScoreOp::buildGradient(GradientBuilder &builder) {
  return differentiateSlots<LinearScoreGradOp>(*this, getScores(), builder);
}

LogicalResult RankingLossOp::buildGradient(GradientBuilder &builder) {
  if (!builder.isLoss(getLoss()))
    return emitOpError("is differentiable only as the program's loss");
  builder.addGradient(getScores(), builder.create<RankingLossGradOp>(
                                       getScores().getType(), getScores(),
                                       getRankings(), getReference()));
  return success();
}

LogicalResult LinearCrossEntropyOp::buildGradient(GradientBuilder &builder) {
  if (builder.getGradient(getLoss()))
    return emitOpError("has a gradient only as the program's loss, or by slot");
  if (!builder.isLoss(getLoss()))
    return differentiateSlots<SlotLossesGradOp>(*this, getSlotLosses(),
                                                builder);
  auto grad = builder.create<LinearCrossEntropyGradOp>(
      getLoss().getType(), getHidden().getType(), sumType(getWeight()),
      getHidden(), getWeight(), getTargets());
  builder.replaceLoss(grad.getLoss());
  builder.addGradient(getHidden(), grad.getHiddenGrad());
  builder.addGradient(getWeight(), grad.getWeightGrad());
  return success();
}

LogicalResult ReshardOp::buildGradient(GradientBuilder &builder) {
  builder.passGradient(getResult(), getInput());
  return success();
}
