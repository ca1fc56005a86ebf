// The part of the ModelBuilder that builds losses from log-probabilities.

#include "ModelBuilder.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::import {

LinearLogProbsOp ModelBuilder::logProbs(Value hidden, Value weight,
                                        double softCap, Value temperatures,
                                        Value ids) {
  SmallVector<Value> extras;
  SmallVector<Type> more;
  if (temperatures)
    extras.push_back(temperatures);
  if (ids) {
    extras.push_back(ids);
    more.push_back(activation(getFeatures(ids.getType())));
  }
  return LinearLogProbsOp::create(
      builder, loc, activation(1), activation(1),
      RankedTensorType::get({}, builder.getF32Type()), more, hidden, weight,
      targets(), extras, attributeUnless(0, softCap));
}

FieldOp ModelBuilder::field(StringRef key, int64_t width) {
  return FieldOp::create(builder, loc, activation(width), key, targets(),
                         /*fallback=*/nullptr, /*optional=*/false,
                         /*padding=*/nullptr, /*needed_by=*/nullptr);
}

Value ModelBuilder::idField(StringRef key, int64_t width) {
  Value ids = field(key, width);
  ids.setType(tensorType(ids).clone(builder.getI32Type()));
  return ids;
}

Value ModelBuilder::setting(StringRef key, double fallback) {
  return SettingOp::create(builder, loc, activation(1), key, targets(),
                           APFloat(fallback));
}

Value ModelBuilder::stopGradient(Value input) {
  return StopGradientOp::create(builder, loc, input.getType(), input);
}

Value ModelBuilder::targetMean(Value input) {
  return TargetMeanOp::create(builder, loc,
                              RankedTensorType::get({}, builder.getF32Type()),
                              input, targets());
}

Value ModelBuilder::slotSum(Value input) {
  return SlotSumOp::create(builder, loc, activation({}), input, targets());
}

} // namespace spcc::import
