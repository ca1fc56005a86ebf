// Each forward op's gradient, on global tensors.

#include "spcc/Dialect/Graph/IR/GraphOps.h"

using namespace mlir;
using namespace spcc::graph;

/// A parameter's gradient is summed over many tokens and micro-batches, so it
/// is f32.
static Type sumType(Value weight) {
  if (!weight)
    return {};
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
                      builder.create<LinearInputGradOp>(
                          getInput().getType(), gradients, weights, getFp8()));
  auto weightGrad = builder.create<LinearWeightGradOp>(
      llvm::map_to_vector(weights, sumType), getInput(), gradients, getFp8());
  for (auto [weight, term] : llvm::zip_equal(weights, weightGrad.getOutputs()))
    builder.addGradient(weight, term);
  return success();
}

LogicalResult AddOp::buildGradient(GradientBuilder &builder) {
  if (tensorType(getResult()).getRank() == 0) {
    for (Value term : getOperands())
      builder.addLossFactor(term, builder.getLossFactor(getResult()));
    return success();
  }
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

template <typename OpType>
static LogicalResult differentiateNorm(OpType op, Value bias,
                                       GradientBuilder &builder) {
  Value gradient = builder.getGradient(op.getResult());
  if (bias)
    builder.addGradient(bias,
                        builder.create<BiasGradOp>(sumType(bias), gradient));
  auto grad = builder.create<NormGradOp>(
      op.getInput().getType(), sumType(op.getWeight()), op.getInput(),
      op.getWeight(), gradient, /*residual=*/Value(), op.getEpsilon(),
      /*centred=*/bias != nullptr);
  builder.addGradient(op.getInput(), grad.getInputGrad());
  builder.addGradient(op.getWeight(), grad.getWeightGrad());
  return success();
}

LogicalResult RmsNormOp::buildGradient(GradientBuilder &builder) {
  return differentiateNorm(*this, Value(), builder);
}

LogicalResult LayerNormOp::buildGradient(GradientBuilder &builder) {
  return differentiateNorm(*this, getBias(), builder);
}

LogicalResult ActivationOp::buildGradient(GradientBuilder &builder) {
  builder.addGradient(getInput(),
                      builder.create<ActivationGradOp>(
                          getInput().getType(), getFunction(), getInput(),
                          builder.getGradient(getResult())));
  return success();
}

LogicalResult ScaleOp::buildGradient(GradientBuilder &builder) {
  if (tensorType(getResult()).getRank() == 0) {
    builder.addLossFactor(getInput(), builder.getLossFactor(getResult()) *
                                          getFactor().convertToDouble());
    return success();
  }
  builder.addGradient(getInput(),
                      builder.create<ScaleOp>(getInput().getType(),
                                              builder.getGradient(getResult()),
                                              getFactorAttr()));
  return success();
}

LogicalResult DropoutOp::buildGradient(GradientBuilder &builder) {
  builder.addGradient(getInput(), builder.create<DropoutOp>(
                                      getInput().getType(),
                                      builder.getGradient(getResult()),
                                      getNoise(), getDropout(), getSalt()));
  return success();
}

LogicalResult RopeOp::buildGradient(GradientBuilder &builder) {
  if (builder.needsGradient(getTable()))
    return emitOpError("has no gradient through its table");
  builder.addGradient(
      getInput(), builder.create<RopeOp>(
                      getInput().getType(), builder.getGradient(getResult()),
                      getTable(), !getInverse(), getInterleaved()));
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
      sumType(getSinks()), getQuery(), getKey(), getValue(), getMask(),
      getResult(), getLogSumExp(), builder.getGradient(getResult()),
      getExtras(), getScaleAttr(), getKvHeadsAttr(), getDropoutAttr(),
      getSaltsAttr(), getSoftCapAttr(), getSinkIndicesAttr());
  builder.addGradient(getQuery(), grad.getQueryGrad());
  builder.addGradient(getKey(), grad.getKeyGrad());
  builder.addGradient(getValue(), grad.getValueGrad());
  if (getSinks())
    builder.addGradient(getSinks(), grad.getSinksGrad());
  return success();
}

LogicalResult GatherHeadsOp::buildGradient(GradientBuilder &builder) {
  builder.addGradient(getInput(), builder.create<ScatterHeadsOp>(
                                      getInput().getType(),
                                      builder.getGradient(getResult()),
                                      getTableAttr(), getGroupsAttr()));
  return success();
}

LogicalResult LinearScoreOp::buildGradient(GradientBuilder &builder) {
  auto grad = builder.create<LinearScoreGradOp>(
      getHidden().getType(), sumType(getWeight()), getHidden(), getWeight(),
      getTargets(), builder.getGradient(getScores()));
  builder.addGradient(getHidden(), grad.getHiddenGrad());
  builder.addGradient(getWeight(), grad.getWeightGrad());
  return success();
}

LogicalResult UnpackOp::buildGradient(GradientBuilder &builder) {
  SmallVector<Value> terms;
  SmallVector<int64_t> offsets;
  for (auto [own, offset] :
       llvm::zip_equal(builder.getPartialTerms(getMembers()), getOffsets())) {
    terms.append(own);
    offsets.append(own.size(), offset);
  }
  Sharding sharding = Sharding::of(getBucket());
  sharding.addPartial(getCommonPartial(terms));
  builder.addGradient(
      getBucket(), builder.create<PackOp>(
                       sharding.applyTo(sumType(getBucket())), terms, offsets));
  return success();
}

// Only frozen weights are quantised.
LogicalResult WidenOp::buildGradient(GradientBuilder &) { return success(); }

LogicalResult ReshardOp::buildGradient(GradientBuilder &builder) {
  builder.passGradient(getResult(), getInput());
  return success();
}
