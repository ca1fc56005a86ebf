// The output layer that gives log-probabilities, and its gradient.

#include "Logits.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

/// A dense [tokens, features]. These two give a null view for a null value.
View rowsByToken(Value value, Lowering &l) {
  return value ? l.makeDense(l.view(value)).tokens() : View();
}

View numbersByToken(Value value, Lowering &l) {
  return value ? rowsByToken(value, l).flat() : View();
}

void lowerLogProbs(LinearLogProbsOp op, Lowering &l) {
  TokenScores scores(l, op.getLogProbs(), op.getEntropy(), op.getLikeliest());
  OutputLayer layer(op);
  layer.temperatures = numbersByToken(op.getTemperatures(), l);
  layer.accuracy = l.accumulatorIfUsed(op.getAccuracy());
  layer.needsEntropies = scores.hasEntropy();
  View ids = rowsByToken(op.getIds(), l);
  View idLogProbs = l.accumulatorIfUsed(op.getIdLogProbs());
  if (ids)
    l.limitInput(nameKeyedInput(sprun::inputs::field,
                                op.getIds().getDefiningOp<FieldOp>().getKey()),
                 getVocabulary(op.getWeight()));
  forEachLossTile(layer, l, [&](const LossTile &tile) {
    scores.addTile(layer, tile);
    if (!idLogProbs)
      return;
    View picked = l.temporary(l.f32(), {tile.size(), ids.shape[1]});
    l.launch<kernels::PickLogProbs>({.logits = tile.logits,
                                     .statistics = tile.statistics,
                                     .range = getTokenRange(l, layer.weight),
                                     .positions = tile.positions,
                                     .temperatures = layer.temperatures,
                                     .ids = ids,
                                     .picked = picked,
                                     .softCap = layer.softCap});
    // One rank has each id, and the others add 0.
    if (Axes axes = layer.getAxes(); !axes.empty())
      l.collective(plan::CollectiveKind::AllReduce, axes, picked, picked);
    addRows(l, picked, tile.positions, idLogProbs.tokens());
  });
}

void lowerLogProbsGrad(LinearLogProbsGradOp op, Lowering &l) {
  OutputLayer layer(op);
  layer.temperatures = numbersByToken(op.getTemperatures(), l);
  kernels::LogProbsGrad<View> call{
      .temperatures = layer.temperatures,
      .labelGrads = numbersByToken(op.getLabelGrads(), l),
      .entropy = numbersByToken(op.getEntropy(), l),
      .entropyGrads = numbersByToken(op.getEntropyGrads(), l),
      .ids = op.getIdGrads() ? rowsByToken(op.getIds(), l) : View(),
      .idGrads = rowsByToken(op.getIdGrads(), l),
      .softCap = layer.softCap};
  lowerLogitGrads(layer, op.getResults(), l, [&](const LossTile &tile) {
    call.statistics = tile.statistics;
    call.labels = tile.labels;
    call.range = getTokenRange(l, layer.weight);
    call.positions = tile.positions;
    call.logits = tile.logits;
    l.launch(call);
  });
}

} // namespace

void addLogProbRules(LoweringRules &rules) {
  rules.addPreparation(noteLossValues<LinearLogProbsOp>);
  rules.add(lowerLogProbs);
  rules.add(lowerLogProbsGrad);
}

} // namespace spcc::lowering
