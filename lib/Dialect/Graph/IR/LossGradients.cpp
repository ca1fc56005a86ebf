// The gradients of the output layers, and of the ops that build a loss from
// them.

#include "spcc/Dialect/Graph/IR/GraphOps.h"

using namespace mlir;
using namespace spcc::graph;

/// Null for a null value, such as a bias that is left out.
static Type widenedToF32(Value value) {
  if (!value)
    return {};
  return tensorType(value).clone(Float32Type::get(value.getContext()));
}

/// Null for the usual factor, 1.
static FloatAttr factorAttr(Operation *op, double factor) {
  return factor == 1 ? FloatAttr() : Builder(op).getF64FloatAttr(factor);
}

/// Refuses a loss that depends on any of `results`.
static LogicalResult checkUnused(Operation *op, ValueRange results,
                                 StringRef name, GradientBuilder &builder) {
  for (Value result : results)
    if (result &&
        (builder.getLossFactor(result) != 0 || builder.getGradient(result)))
      return op->emitOpError() << "has no gradient through its " << name;
  return success();
}

template <typename OpType, typename GradOp>
static void addLayerGradients(OpType op, GradOp grad,
                              GradientBuilder &builder) {
  builder.addGradient(op.getHidden(), grad.getHiddenGrad());
  builder.addGradient(op.getWeight(), grad.getWeightGrad());
  if (op.getBias())
    builder.addGradient(op.getBias(), grad.getBiasGrad());
}

LogicalResult LinearCrossEntropyOp::buildGradient(GradientBuilder &builder) {
  if (failed(checkUnused(*this, getMore(), "accuracy", builder)))
    return failure();
  if (Value gradient = builder.getGradient(getSlotLosses()))
    addLayerGradients(*this,
                      builder.create<SlotLossesGradOp>(
                          getHidden().getType(), widenedToF32(getWeight()),
                          widenedToF32(getBias()), getHidden(), getWeight(),
                          getTargets(), gradient, getBias(), getSoftCapAttr()),
                      builder);
  double factor = builder.getLossFactor(getLoss());
  if (factor == 0)
    return success();
  auto grad = builder.create<LinearCrossEntropyGradOp>(
      getLoss().getType(), getLoss().getType(), getHidden().getType(),
      widenedToF32(getWeight()), widenedToF32(getBias()), getHidden(),
      getWeight(), getTargets(), getBias(), getSoftCapAttr(),
      factorAttr(*this, factor));
  builder.replaceScalar(getLoss(), grad.getLoss());
  if (getAccuracy())
    builder.replaceScalar(getAccuracy(), grad.getAccuracy());
  addLayerGradients(*this, grad, builder);
  return success();
}

LogicalResult LinearLogProbsOp::buildGradient(GradientBuilder &builder) {
  if (failed(checkUnused(*this, getAccuracy(), "accuracy", builder)))
    return failure();
  if (getTemperatures() && builder.needsGradient(getTemperatures()))
    return emitOpError("has no gradient through its temperatures");
  Value labelGrads = builder.getGradient(getLogProbs());
  Value entropyGrads = builder.getGradient(getEntropy());
  Value idGrads = getIds() ? builder.getGradient(getIdLogProbs()) : Value();
  addLayerGradients(*this,
                    builder.create<LinearLogProbsGradOp>(
                        getHidden().getType(), widenedToF32(getWeight()),
                        widenedToF32(getBias()), getHidden(), getWeight(),
                        getTargets(), getExtras(), labelGrads,
                        entropyGrads ? Value(getEntropy()) : Value(),
                        entropyGrads, idGrads, getSoftCapAttr()),
                    builder);
  return success();
}

LogicalResult RankingLossOp::buildGradient(GradientBuilder &builder) {
  if (failed(checkUnused(*this, getResults().drop_front(),
                         "metrics and rewards", builder)))
    return failure();
  builder.addGradient(getScores(),
                      builder.create<RankingLossGradOp>(
                          getScores().getType(), getScores(), getRankings(),
                          getReference(),
                          factorAttr(*this, builder.getLossFactor(getLoss()))));
  return success();
}

/// Adds `factor` times an f32 term to the gradient of a value of any precision.
static void addScaled(Value value, Value term, double factor,
                      GradientBuilder &builder) {
  if (factor != 1 || term.getType() != value.getType())
    term =
        builder.create<MapOp>(value.getType(), term, [&](ArrayRef<Scalar> x) {
          return x[0] * factor;
        });
  builder.addGradient(value, term);
}

LogicalResult TargetMeanOp::buildGradient(GradientBuilder &builder) {
  addScaled(
      getInput(),
      builder.create<TargetWeightsOp>(widenedToF32(getInput()), getTargets()),
      builder.getLossFactor(getResult()), builder);
  return success();
}

LogicalResult SlotSumOp::buildGradient(GradientBuilder &builder) {
  addScaled(getInput(),
            builder.create<SlotValueOp>(widenedToF32(getInput()),
                                        builder.getGradient(getResult()),
                                        getTargets()),
            /*factor=*/1, builder);
  return success();
}

LogicalResult SlotValueOp::buildGradient(GradientBuilder &builder) {
  builder.addGradient(
      getInput(), builder.create<SlotSumOp>(getInput().getType(),
                                            builder.getGradient(getResult()),
                                            getTargets()));
  return success();
}
