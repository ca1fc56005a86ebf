// Values for each target: those that the runtime fills, and their sums.

#include "Targets.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

void lowerField(FieldOp op, Lowering &l) {
  std::optional<double> fallback = optionalScalar(op.getFallbackAttr());
  if (op.getOptional())
    fallback = std::numeric_limits<double>::quiet_NaN();
  l.alias(op,
          l.keyedInput(nameKeyedInput(sprun::inputs::field, op.getKey()),
                       op.getType(),
                       {fallback, op.getPaddingAttr(), op.getNeededByAttr()}));
}

void lowerSetting(SettingOp op, Lowering &l) {
  l.alias(op, l.keyedInput(nameKeyedInput(sprun::inputs::setting, op.getKey()),
                           op.getType(), {op.getFallback().convertToDouble()}));
}

/// A value with one number for each token, as a dense column of f32.
View columnOfF32(Value value, Lowering &l) {
  View view = l.view(value);
  if (view.element.isF32())
    return l.makeDense(view).tokens();
  View wide = l.temporary(l.f32(), view.shape);
  l.copy(view, wide);
  return wide.tokens();
}

void lowerTargetMean(TargetMeanOp op, Lowering &l) {
  TargetTile all = listTargets(l, op.getTargets());
  l.launch<kernels::WeightedSum>(
      {.values = columnOfF32(op.getInput(), l).flat(),
       .positions = all.positions,
       .weights = all.weights,
       .sum = l.accumulator(op).flat()});
}

void lowerTargetWeights(TargetWeightsOp op, Lowering &l) {
  TargetTile all = listTargets(l, op.getTargets());
  addRows(l, all.weights.matrix(1), all.positions, l.accumulator(op).tokens());
}

void lowerSlotSum(SlotSumOp op, Lowering &l) {
  TargetTile all = listTargets(l, op.getTargets());
  View values = gatherRows(l, columnOfF32(op.getInput(), l), all.positions);
  addRows(l, values, all.slots, l.accumulator(op).tokens());
}

void lowerSlotValue(SlotValueOp op, Lowering &l) {
  TargetTile all = listTargets(l, op.getTargets());
  View values = gatherSlots(l, l.view(op.getInput()), all);
  addRows(l, values, all.positions, l.accumulator(op).tokens());
}

} // namespace

void addTargetRules(LoweringRules &rules) {
  rules.addPreparation(noteLossValues<FieldOp>);
  rules.add(lowerField);
  rules.addPreparation(noteLossValues<SettingOp>);
  rules.add(lowerSetting);
  rules.add(lowerTargetMean);
  rules.addPreparation(noteLossValues<TargetWeightsOp>);
  rules.add(lowerTargetWeights);
  rules.add(lowerSlotSum);
  rules.addPreparation(noteLossValues<SlotValueOp>);
  rules.add(lowerSlotValue);
}

} // namespace spcc::lowering
