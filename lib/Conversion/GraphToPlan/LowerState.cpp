// Inputs, outputs, variables and the optimizer.

#include "Staging.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

void lowerInput(InputOp op, Lowering &l) {
  // Targets are several arrays, which the loss asks for itself.
  if (op.getRole() != InputRole::Targets)
    l.alias(op, l.input(op.getInputName(), op.getType(), op.getWindowAttr(),
                        op.getBidirectional(), op.getPadTokenAttr()));
}

void lowerOutput(OutputOp op, Lowering &l) {
  View view = l.makeDense(l.view(op.getValue()));
  forEachMember(
      tensorType(op.getValue()), op.getMembersAttr(),
      [&](CheckpointAttr member, RankedTensorType type, Cut cut) {
        l.output(
            (op.getName() + (member ? member.getKey().getValue() : "")).str(),
            view, type, cut);
      });
}

void lowerRead(ReadOp op, Lowering &l) {
  if (op.getConsume())
    l.bind(op, l.variable(op.getVariable()));
  else
    l.alias(op, l.variable(op.getVariable()));
}

void lowerAssign(AssignOp op, Lowering &l) {
  // A value with no view was computed in the variable.
  if (l.hasView(op.getValue()))
    l.copy(l.view(op.getValue()), l.variable(op.getVariable()));
}

void lowerAccumulate(AccumulateOp op, Lowering &l) {
  if (!l.isAccumulated(op.getValue()))
    l.addTo(l.variable(op.getVariable()), l.view(op.getValue()));
}

void lowerClear(ClearOp op, Lowering &l) {
  l.zero(l.variable(op.getVariable()));
}

void lowerSumSquares(SumSquaresOp op, Lowering &l) {
  View sum = l.accumulator(op).flat();
  for (Value input : op.getInputs())
    l.launch<kernels::SumSquares>({.x = l.view(input).flat(), .sum = sum});
}

void lowerSqrt(SqrtOp op, Lowering &l) {
  l.launch<kernels::Sqrt>(
      {.x = l.view(op.getInput()).flat(), .y = l.allocate(op).flat()});
}

/// If a rank's weights are only gathered into a variable, their block of that
/// variable. The all-gather then works in place.
std::optional<View> findPlaceInWeights(Value weights, const Lowering &l) {
  auto gather = weights.hasOneUse()
                    ? dyn_cast<AllGatherOp>(*weights.user_begin())
                    : nullptr;
  std::optional<View> all = gather ? l.findVariableFor(gather) : std::nullopt;
  return all ? findOwnBlock(l, *all, gather.getFrom(), gather.getAxes())
             : std::nullopt;
}

void lowerRound(RoundOp op, Lowering &l) {
  std::optional<View> place = findPlaceInWeights(op, l);
  l.copy(l.view(op.getInput()), place ? l.bind(op, *place) : l.allocate(op));
}

void lowerAdamW(AdamWOp op, Lowering &l) {
  // The kernel writes nothing in a step that it skips. So it can round only
  // into a variable, which then keeps the weights that it had.
  std::optional<View> rounded;
  if (op.getRounded())
    rounded = l.variable(*op.getRounded());
  else if (op.getWeights())
    rounded = findPlaceInWeights(op.getWeights(), l);
  View master = l.variable(op.getMaster());
  l.launch<kernels::AdamW>(
      {.gradient = l.view(op.getGradient()).flat(),
       .norm = l.view(op.getNorm()).flat(),
       .loss = op.getLoss() ? l.view(op.getLoss()).flat() : View(),
       .settings = l.view(op.getSettings()),
       .master = master.flat(),
       .first = l.variable(op.getFirstMoment()).flat(),
       .second = l.variable(op.getSecondMoment()).flat(),
       .rounded = rounded ? rounded->flat() : View(),
       .decay = op.getDecay()});
  if (op.getWeights() && rounded)
    l.bind(op.getWeights(), *rounded);
  else if (op.getWeights())
    l.copy(master, l.allocate(op.getWeights()));
}

} // namespace

void addStateRules(LoweringRules &rules) {
  rules.add(lowerInput);
  rules.add(lowerOutput);
  rules.add(lowerRead);
  rules.add(lowerAssign);
  rules.add(lowerAccumulate);
  rules.add(lowerClear);
  rules.add(lowerSumSquares);
  rules.add(lowerSqrt);
  rules.add(lowerRound);
  rules.add(lowerAdamW);
}

} // namespace spcc::lowering
