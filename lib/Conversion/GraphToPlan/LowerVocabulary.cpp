// The embedding and the cross-entropy, on a rank's slice of the vocabulary.

#include "Logits.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

void lowerEmbedding(EmbeddingOp op, Lowering &l) {
  // No op computes ids, so only changes of sharding lie between.
  Operation *source = op.getTokens().getDefiningOp();
  while (!isa<InputOp>(source))
    source = source->getOperand(0).getDefiningOp();
  l.limitInput(cast<InputOp>(source).getInputName(),
               getVocabulary(op.getTable()));
  l.launch<kernels::Gather>({.from = rowsOf(l.view(op.getTable())),
                             .indices = l.view(op.getTokens()).flat(),
                             .range = getTokenRange(l, op.getTable()),
                             .to = rowsOf(l.allocate(op).tokens())});
}

void lowerEmbeddingGrad(EmbeddingGradOp op, Lowering &l) {
  IntegerAttr padding = op.getPaddingIndexAttr();
  l.launch<kernels::ScatterAdd>(
      {.from = rowsOf(l.view(op.getGradient()).tokens()),
       .indices = l.view(op.getTokens()).flat(),
       .range = getTokenRange(l, op),
       .to = rowsOf(l.accumulator(op)),
       .skip = padding ? padding.getInt() : -1});
}

/// The records' `weights`, as a list like that of the targets.
View listFactors(Value targets, Lowering &l) {
  return l
      .keyedInput(
          nameKeyedInput(sprun::inputs::targetField, sprun::keys::weights),
          tensorType(targets).clone(l.f32()), {.fallback = 1})
      .flat();
}

void lowerLoss(LinearCrossEntropyOp op, Lowering &l) {
  View loss = l.accumulator(op.getLoss()).flat();
  View slotLosses = l.accumulator(op.getSlotLosses()).flat();
  OutputLayer layer(op);
  layer.accuracy = l.accumulatorIfUsed(op.getAccuracy());
  TokenScores scores(l, op.getLogProbs(), /*entropy=*/{}, op.getLikeliest());
  forEachLossTile(layer, l, [&](const LossTile &tile) {
    l.launch<kernels::CrossEntropy>(
        {.statistics = tile.statistics,
         .weights = tile.weights,
         .slots = tile.slots,
         .factors = op.getLoss().use_empty()
                        ? View()
                        : tile.run.of(listFactors(op.getTargets(), l)),
         .loss = loss,
         .slotLosses = slotLosses});
    scores.addTile(layer, tile);
  });
}

/// `weights` and `factors` together are the gradient of each target's loss.
void differentiateLosses(const OutputLayer &layer, const LossTile &tile,
                         const View &weights, const View &factors,
                         Lowering &l) {
  l.launch<kernels::CrossEntropyGrad>({.statistics = tile.statistics,
                                       .weights = weights,
                                       .labels = tile.labels,
                                       .range = getTokenRange(l, layer.weight),
                                       .factors = factors,
                                       .logits = tile.logits,
                                       .softCap = layer.softCap});
}

void lowerLossGrad(LinearCrossEntropyGradOp op, Lowering &l) {
  View loss = l.accumulator(op.getLoss()).flat();
  OutputLayer layer(op);
  layer.accuracy = l.accumulatorIfUsed(op.getAccuracy());
  lowerLogitGrads(
      layer, op.getResults().drop_front(2), l, [&](const LossTile &tile) {
        View factors = tile.run.of(listFactors(op.getTargets(), l));
        l.launch<kernels::CrossEntropy>({.statistics = tile.statistics,
                                         .weights = tile.weights,
                                         .factors = factors,
                                         .loss = loss});
        View weights = tile.weights;
        if (std::optional<double> factor = optionalScalar(op.getFactorAttr())) {
          weights = l.temporary(l.f32(), tile.size());
          l.scale(tile.weights, weights, *factor);
        }
        differentiateLosses(layer, tile, weights, factors, l);
      });
}

void lowerSlotLossesGrad(SlotLossesGradOp op, Lowering &l) {
  OutputLayer layer(op);
  lowerLogitGrads(layer, op.getResults(), l, [&](const LossTile &tile) {
    differentiateLosses(layer, tile,
                        gatherSlots(l, l.view(op.getGradient()), tile).flat(),
                        /*factors=*/{}, l);
  });
}

} // namespace

void addVocabularyRules(LoweringRules &rules) {
  rules.add(lowerEmbedding);
  rules.add(lowerEmbeddingGrad);
  rules.add(lowerLoss);
  rules.add(lowerLossGrad);
  rules.add(lowerSlotLossesGrad);
}

} // namespace spcc::lowering
