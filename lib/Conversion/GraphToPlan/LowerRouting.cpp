// A router's choices, the counts of them, and its loss.

#include "Lowering.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

/// The kernels take a router's scores and weights in f32 alone.
template <typename OpType>
LogicalResult checkRoutingPrecision(OpType op, Lowering &) {
  if (!tensorType(op->getOperand(0)).getElementType().isF32())
    return op.emitOpError("has no kernel for bf16; graph-prepare-routing must "
                          "widen its operand");
  return success();
}

void lowerTopK(TopKOp op, Lowering &l) {
  kernels::TopK<View> call{
      .scores = l.view(op.getScores()).tokens(),
      .isToken = op.getIsToken() ? l.view(op.getIsToken()).flat() : View(),
      .choices = l.allocate(op).tokens()};
  if (op.getGroups() > 1) {
    call.groups = op.getGroups();
    call.topGroups = op.getTopGroups();
  }
  l.launch(call);
}

/// A kernel takes a value for each choice with no gaps between the tokens. But
/// a concat may have asked for it as columns of a wider matrix.
void writeDensely(Lowering &l, Value result, function_ref<void(View)> write) {
  View place = l.allocate(result);
  View dense = place.isDense() ? place : l.temporary(l.f32(), place.shape);
  write(dense.tokens());
  if (!place.isDense())
    l.copy(dense, place);
}

void lowerTake(TakeOp op, Lowering &l) {
  writeDensely(l, op, [&](View taken) {
    l.launch<kernels::Take>({.values = l.view(op.getValues()).tokens(),
                             .choices = l.view(op.getChoices()).tokens(),
                             .taken = std::move(taken)});
  });
}

void lowerTakeGrad(TakeGradOp op, Lowering &l) {
  l.launch<kernels::TakeGrad>(
      {.gradient = l.makeDense(l.view(op.getGradient())).tokens(),
       .choices = l.view(op.getChoices()).tokens(),
       .dvalues = l.allocate(op).tokens()});
}

View selectRow(const View &view, int64_t row) {
  return view.slice(0, row, 1).unflatten(0, {});
}

void lowerCountByLayer(CountByLayerOp op, Lowering &l) {
  View counts = l.accumulator(op);
  for (auto [layer, choices] : llvm::enumerate(op.getChoices()))
    l.launch<kernels::CountChoices>(
        {.choices = l.view(choices).tokens(),
         .counts = selectRow(counts, static_cast<int64_t>(layer)).flat()});
}

void lowerCountByRow(CountByRowOp op, Lowering &l) {
  View counts = l.accumulator(op);
  for (Value choices : op.getChoices())
    for (int64_t row = 0; row < counts.shape[rowDim]; ++row)
      l.launch<kernels::CountChoices>(
          {.choices = selectRow(l.view(choices), row),
           .counts = selectRow(counts, row)});
}

void lowerSumByRow(SumByRowOp op, Lowering &l) {
  View sums = l.accumulator(op);
  for (int64_t row = 0; row < sums.shape[rowDim]; ++row)
    l.launch<kernels::SumRows>({.x = selectRow(l.view(op.getInput()), row),
                                .sum = selectRow(sums, row)});
}

/// [rows, experts] as [rows, 1, experts].
View asOneToken(const View &view) { return view.flatten(1, 1); }

void lowerSumByRowGrad(SumByRowGradOp op, Lowering &l) {
  l.launchMap({asOneToken(l.view(op.getGradient())), l.allocate(op)},
              [](ArrayRef<Scalar> x) { return x[0]; });
}

Scalar sumOverExperts(Scalar term) {
  Value value = term.getValue();
  OpBuilder builder(value.getContext());
  builder.setInsertionPointToEnd(value.getParentBlock());
  return Scalar(AcrossOp::create(builder, value.getLoc(), value.getType(),
                                 Reduction::Sum, value));
}

/// What the loss gains with a row's sum of an expert's probabilities. A row's
/// counts add up to k times its tokens times the routers.
template <typename OpType>
Scalar findBalanceSlope(OpType op, Scalar count, Scalar rowWeight) {
  auto experts = static_cast<double>(tensorType(op.getCounts()).getDimSize(1));
  Scalar tokens =
      max(sumOverExperts(count) / static_cast<double>(op.getK()), 1);
  return rowWeight * experts * (count / tokens) / tokens;
}

void lowerBalanceLoss(BalanceLossOp op, Lowering &l) {
  View byRow = l.temporary(l.f32(), l.localShape(op.getRowWeights()));
  l.launchMap({asOneToken(l.view(op.getProbabilities())),
               asOneToken(l.view(op.getCounts())),
               asOneToken(l.view(op.getRowWeights())), asOneToken(byRow)},
              [&](ArrayRef<Scalar> x) {
                return sumOverExperts(x[0] * findBalanceSlope(op, x[1], x[2]));
              });
  l.launch<kernels::SumRows>({.x = byRow, .sum = l.accumulator(op).flat()});
}

void lowerBalanceLossGrad(BalanceLossGradOp op, Lowering &l) {
  l.launchMap({asOneToken(l.view(op.getCounts())),
               asOneToken(l.view(op.getRowWeights())),
               asOneToken(l.allocate(op))},
              [&](ArrayRef<Scalar> x) {
                return findBalanceSlope(op, x[0], x[1]) *
                       op.getFactor().convertToDouble();
              });
}

} // namespace

void addRoutingRules(LoweringRules &rules) {
  rules.addPreparation(checkRoutingPrecision<TopKOp>);
  rules.add(lowerTopK);
  rules.addPreparation(checkRoutingPrecision<TakeOp>);
  rules.add(lowerTake);
  rules.add(lowerTakeGrad);
  rules.add(lowerCountByLayer);
  rules.add(lowerCountByRow);
  rules.add(lowerSumByRow);
  rules.add(lowerSumByRowGrad);
  rules.add(lowerBalanceLoss);
  rules.add(lowerBalanceLossGrad);
}

} // namespace spcc::lowering
