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
  View variable = l.variable(op.getVariable());
  // These users take state from the host themselves, a piece at a time.
  if (!llvm::all_of(op->getUsers(), llvm::IsaPred<AssignOp, RoundOp, OutputOp>))
    variable = l.bringToDevice(variable);
  if (op.getConsume())
    l.bind(op, variable);
  else
    l.alias(op, variable);
}

/// State on the host passes through the device in pieces that are large enough
/// for the link's full rate. `visit` gets each one's start and length.
void forEachPiece(const View &state,
                  function_ref<void(int64_t, int64_t)> visit) {
  int64_t size = state.size(), step = state.isOnHost() ? 1 << 24 : size;
  for (int64_t start = 0; start < size; start += step)
    visit(start, std::min(step, size - start));
}

void copyState(Lowering &l, const View &from, const View &to) {
  if (!from.isOnHost())
    return l.copy(from, to);
  forEachPiece(from, [&](int64_t start, int64_t count) {
    l.copy(l.bringToDevice(from.flat().slice(0, start, count)),
           to.flat().slice(0, start, count));
  });
}

void lowerAssign(AssignOp op, Lowering &l) {
  // A value with no view was computed in the variable.
  if (l.hasView(op.getValue()))
    copyState(l, l.view(op.getValue()), l.variable(op.getVariable()));
}

void lowerAccumulate(AccumulateOp op, Lowering &l) {
  if (!l.isAccumulated(op.getValue()))
    l.addTo(l.variable(op.getVariable()), l.view(op.getValue()));
}

void lowerClear(ClearOp op, Lowering &l) {
  View variable = l.variable(op.getVariable());
  if (!variable.isOnHost())
    return l.zero(variable);
  forEachPiece(variable, [&](int64_t start, int64_t count) {
    View zeros = l.temporary(l.f32(), count, plan::BufferKind::Optimizer);
    l.zero(zeros);
    l.sendHome(zeros, variable.flat().slice(0, start, count));
  });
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
  copyState(l, l.view(op.getInput()),
            place ? l.bind(op, *place) : l.allocate(op));
}

void lowerAdamW(AdamWOp op, Lowering &l) {
  // The kernel writes nothing in a step that it skips. So it can round only
  // into a variable, which then keeps the weights that it had.
  std::optional<View> rounded;
  if (op.getRounded())
    rounded = l.variable(*op.getRounded());
  else if (op.getWeights())
    rounded = findPlaceInWeights(op.getWeights(), l);
  View master = l.variable(op.getMaster()),
       first = l.variable(op.getFirstMoment()),
       second = l.variable(op.getSecondMoment());
  forEachPiece(first, [&](int64_t start, int64_t count) {
    auto piece = [&](const View &all) {
      return all.flat().slice(0, start, count);
    };
    kernels::AdamW<View> call{.gradient = piece(l.view(op.getGradient())),
                              .norm = l.view(op.getNorm()).flat(),
                              .loss = op.getLoss() ? l.view(op.getLoss()).flat()
                                                   : View(),
                              .settings = l.view(op.getSettings()),
                              .master = l.bringToDevice(piece(master)),
                              .first = l.bringToDevice(piece(first)),
                              .second = l.bringToDevice(piece(second)),
                              .rounded = rounded ? piece(*rounded) : View(),
                              .decay = op.getDecay()};
    l.launch(call);
    l.sendHome(call.master, piece(master));
    l.sendHome(call.first, piece(first));
    l.sendHome(call.second, piece(second));
  });
  if (op.getWeights() && rounded)
    l.bind(op.getWeights(), *rounded);
  else if (op.getWeights())
    copyState(l, master, l.allocate(op.getWeights()));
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
