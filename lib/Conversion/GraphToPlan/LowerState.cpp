// Inputs, outputs, variables and the optimizer.

#include "Staging.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

void lowerInput(InputOp op, Lowering &l) {
  // Targets are several arrays, which the loss asks for itself.
  if (op.getRole() != InputRole::Targets)
    l.alias(op, l.input(op.getInputName(), op.getType(), op.getWindowAttr()));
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
  // Otherwise it was made in the variable.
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
    l.launch("sum_squares", {{"x", l.view(input).flat()}}, {{"sum", sum}});
}

void lowerSqrt(SqrtOp op, Lowering &l) {
  l.launch("sqrt", {{"x", l.view(op.getInput()).flat()}},
           {{"y", l.allocate(op).flat()}});
}

/// Weights that are to be gathered are rounded to where they will end up.
std::optional<View> findPlaceInWeights(RoundOp op, const Lowering &l) {
  auto gather =
      op->hasOneUse() ? dyn_cast<AllGatherOp>(*op->user_begin()) : nullptr;
  std::optional<View> all = gather ? l.findVariableFor(gather) : std::nullopt;
  return all ? findOwnBlock(l, *all, gather.getFrom(), gather.getAxes())
             : std::nullopt;
}

void lowerRound(RoundOp op, Lowering &l) {
  // Otherwise AdamW has done it.
  if (l.hasView(op))
    return;
  std::optional<View> place = findPlaceInWeights(op, l);
  l.copy(l.view(op.getInput()), place ? l.bind(op, *place) : l.allocate(op));
}

/// Where AdamW also writes its weights in the compute precision. It must be a
/// variable, which still has them if the step is skipped.
std::optional<View> placeRounded(AdamWOp op, Lowering &l) {
  if (std::optional<StringRef> rounded = op.getRounded())
    return l.variable(*rounded);
  auto read = dyn_cast_if_present<ReadOp>(op->getNextNode());
  if (!read || read.getVariable() != op.getMaster() || !read->hasOneUse())
    return std::nullopt;
  auto round = dyn_cast<RoundOp>(*read->user_begin());
  std::optional<View> place =
      round ? findPlaceInWeights(round, l) : std::nullopt;
  return place ? l.bind(round, *place) : place;
}

void lowerAdamW(AdamWOp op, Lowering &l) {
  Arguments writes = {{"master", l.variable(op.getMaster()).flat()},
                      {"first", l.variable(op.getFirstMoment()).flat()},
                      {"second", l.variable(op.getSecondMoment()).flat()}};
  if (std::optional<View> rounded = placeRounded(op, l))
    writes.emplace_back("rounded", rounded->flat());
  Arguments reads = {{"gradient", l.view(op.getGradient()).flat()},
                     {"norm", l.view(op.getNorm()).flat()},
                     {"settings", l.view(op.getSettings())}};
  // The kernel skips a step whose loss overflowed, even if the norm did not.
  auto outputs = op->getBlock()->getOps<OutputOp>();
  auto loss = llvm::find_if(
      outputs, [](OutputOp output) { return output.getName() == "loss"; });
  if (loss != outputs.end())
    reads.emplace_back("loss", l.view((*loss).getValue()).flat());
  l.launch("adamw", reads, writes, {{"decay", op.getDecay()}});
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
