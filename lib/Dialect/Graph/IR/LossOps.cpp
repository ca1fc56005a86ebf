// The verifiers and sharding rules of the output layers, and of the ops that
// build a loss from them. In the rules, v is the vocabulary and N a row's
// slots.

#include "Verifiers.h"

#include <cmath>

using namespace mlir;
using namespace spcc::graph;

static Value findOfRank(ValueRange values, int64_t rank,
                        bool isInteger = false) {
  for (Value value : values)
    if (RankedTensorType type = tensorType(value);
        type.getRank() == rank &&
        type.getElementType().isInteger() == isInteger)
      return value;
  return {};
}

Value LinearCrossEntropyOp::getAccuracy() { return findOfRank(getMore(), 0); }
Value LinearCrossEntropyOp::getLogProbs() { return findOfRank(getMore(), 3); }
Value LinearCrossEntropyOp::getLikeliest() { return findOfRank(getMore(), 4); }

Value LinearLogProbsOp::getIdLogProbs() { return findOfRank(getMore(), 3); }
Value LinearLogProbsOp::getLikeliest() { return findOfRank(getMore(), 4); }
Value LinearLogProbsOp::getBias() { return findOfRank(getExtras(), 1); }
Value LinearLogProbsOp::getTemperatures() { return findOfRank(getExtras(), 3); }
Value LinearLogProbsOp::getIds() {
  return findOfRank(getExtras(), 3, /*isInteger=*/true);
}

Value LinearLogProbsGradOp::getBias() { return findOfRank(getExtras(), 1); }
Value LinearLogProbsGradOp::getTemperatures() {
  return findOfRank(getExtras(), 3);
}
Value LinearLogProbsGradOp::getIds() {
  return findOfRank(getExtras(), 3, /*isInteger=*/true);
}

/// A null value passes.
static LogicalResult verifyOneNumber(Operation *op, Value value) {
  if (value && !getFeatures(value.getType()).equals(1))
    return op->emitOpError() << "needs one number for each token, as in "
                             << "tensor<?x?x1xf32>, not " << value.getType();
  return success();
}

/// Keys become parts of the names of a plan's inputs.
static LogicalResult verifyKey(Operation *op, StringRef key) {
  constexpr size_t longest = 64;
  if (key.empty() || key.size() > longest ||
      key.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789_") !=
          StringRef::npos)
    return op->emitOpError("must have a key of up to 64 lower-case letters, "
                           "digits and underscores");
  return success();
}

static bool fitsF32(FloatAttr number) {
  return !number || std::abs(number.getValueAsDouble()) <=
                        std::numeric_limits<float>::max();
}

LogicalResult FieldOp::verify() {
  int64_t width = getType().getShape().back();
  if (width < 1 || width > sprun::maxFieldWidth)
    return emitOpError() << "must have from 1 to " << sprun::maxFieldWidth
                         << " numbers for each token";
  if (getFallback() && getOptional())
    return emitOpError("may have a default or be optional, but not both");
  if (getNeededBy() && !getFallback() && !getOptional())
    return emitOpError("is always needed, so needed_by has no effect");
  if (getType().getElementType().isInteger() && (getFallback() || getPadding()))
    return emitOpError("holds ids, whose default and padding are always -1");
  if (!fitsF32(getFallbackAttr()) || !fitsF32(getPaddingAttr()))
    return emitOpError("must have a finite default and padding");
  return verifyKey(*this, getKey());
}

LogicalResult SettingOp::verify() {
  if (!fitsF32(getFallbackAttr()))
    return emitOpError("must have a finite default");
  return success(succeeded(verifyKey(*this, getKey())) &&
                 succeeded(verifyOneNumber(*this, getResult())));
}

LogicalResult LinearCrossEntropyOp::verify() {
  return success(succeeded(verifySoftCap(*this)) &&
                 succeeded(verifyOneNumber(*this, getLogProbs())) &&
                 succeeded(verifySlots(*this, getSlotLosses(), getTargets())));
}

LogicalResult LinearLogProbsOp::verify() {
  return success(succeeded(verifySoftCap(*this)) &&
                 succeeded(verifyOneNumber(*this, getLogProbs())));
}

LogicalResult TargetMeanOp::verify() {
  return verifyOneNumber(*this, getInput());
}

LogicalResult SlotSumOp::verify() {
  return success(succeeded(verifyOneNumber(*this, getInput())) &&
                 succeeded(verifySlots(*this, getResult(), getTargets())));
}

LogicalResult SlotValueOp::verify() {
  return success(succeeded(verifyOneNumber(*this, getResult())) &&
                 succeeded(verifySlots(*this, getInput(), getTargets())));
}

static std::string optionalTerm(Value present, const char *term) {
  return present ? std::string(",") + term : "";
}

// A result is no partial sum over v: the ranks that share the vocabulary
// exchange what they need inside the op.
ShardingRule LinearCrossEntropyOp::getShardingRule() {
  return "bsE,vE,bs" + optionalTerm(getBias(), "v") + "->+bs,bN+s" +
         optionalTerm(getAccuracy(), "+bs") +
         optionalTerm(getLogProbs(), "bsO") +
         optionalTerm(getLikeliest(), "bsv1L");
}

ShardingRule LinearCrossEntropyGradOp::getShardingRule() {
  return "bsE,vE,bs" + optionalTerm(getBias(), "v") + "->+bs,+bs,bsE+v,vE+bs" +
         optionalTerm(getBias(), "v+bs");
}

ShardingRule SlotLossesGradOp::getShardingRule() {
  return "bsE,vE,bs,bN" + optionalTerm(getBias(), "v") + "->bsE+v,vE+bs" +
         optionalTerm(getBias(), "v+bs");
}

template <typename OpType>
static std::string logProbOperands(OpType op) {
  return "bsE,vE,bs" + optionalTerm(op.getBias(), "v") +
         optionalTerm(op.getTemperatures(), "bsO") +
         optionalTerm(op.getIds(), "bsK");
}

ShardingRule LinearLogProbsOp::getShardingRule() {
  return logProbOperands(*this) + "->bsO,bsO,+bs" +
         optionalTerm(getIds(), "bsK") + optionalTerm(getLikeliest(), "bsv1L");
}

ShardingRule LinearLogProbsGradOp::getShardingRule() {
  return logProbOperands(*this) + optionalTerm(getLabelGrads(), "bsO") +
         optionalTerm(getEntropy(), "bsO,bsO") +
         optionalTerm(getIdGrads(), "bsK") + "->bsE+v,vE+bs" +
         optionalTerm(getBias(), "v+bs");
}

ShardingRule FieldOp::getShardingRule() { return "bs->bsK"; }

ShardingRule SettingOp::getShardingRule() { return "bs->bsO"; }

ShardingRule TargetMeanOp::getShardingRule() { return "bsO,bs->+bs"; }

ShardingRule TargetWeightsOp::getShardingRule() { return "bs->bsO"; }

ShardingRule SlotSumOp::getShardingRule() { return "bsO,bs->bN+s"; }

ShardingRule SlotValueOp::getShardingRule() { return "bN,bs->bsO"; }
