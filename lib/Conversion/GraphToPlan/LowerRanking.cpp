// Scores of answers, and the loss over their pairs.

#include "Targets.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

void lowerScore(LinearScoreOp op, Lowering &l) {
  View slots = l.accumulator(op).tokens();
  forEachTargetTile(
      l, op.getTargets(), op.getHidden(), [&](const TargetTile &tile) {
        View scores = l.temporary(l.f32(), {tile.size(), 1});
        l.launch<kernels::Matmul>({.a = tile.hidden,
                                   .b = l.view(op.getWeight()).transposed(),
                                   .c = scores});
        addRows(l, scores, tile.slots, slots);
      });
}

void lowerScoreGrad(LinearScoreGradOp op, Lowering &l) {
  View weightGrad = l.accumulator(op.getWeightGrad());
  View hiddenGrad = l.accumulator(op.getHiddenGrad()).tokens();
  forEachTargetTile(
      l, op.getTargets(), op.getHidden(), [&](const TargetTile &tile) {
        View grads = l.temporary(tile.hidden.element, {tile.size(), 1});
        l.copy(gatherSlots(l, l.view(op.getGradient()), tile), grads);
        l.launch<kernels::Matmul>({.a = grads.transposed(),
                                   .b = tile.hidden,
                                   .c = weightGrad,
                                   .accumulate = true});
        l.launch<kernels::Matmul>(
            {.a = grads, .b = l.view(op.getWeight()), .c = tile.hidden});
        addRows(l, tile.hidden, tile.positions, hiddenGrad);
      });
}

void lowerRankingLoss(RankingLossOp op, Lowering &l) {
  auto pairReward = [&](size_t which) {
    ValueRange both = op.getPairRewards();
    return both.empty() ? View() : l.accumulator(both[which]).flat();
  };
  l.launch<kernels::RankingLoss>(
      {.scores = l.view(op.getScores()),
       .rankings = l.view(op.getRankings()),
       .reference = l.view(op.getReference()),
       .loss = l.accumulator(op.getLoss()).flat(),
       .accuracy = l.accumulator(op.getAccuracy()).flat(),
       .margin = l.accumulator(op.getMargin()).flat(),
       .rewards = l.allocate(op.getRewards()),
       .chosen = pairReward(0),
       .rejected = pairReward(1)});
}

void lowerRankingLossGrad(RankingLossGradOp op, Lowering &l) {
  View gradient = l.allocate(op);
  l.launch<kernels::RankingLossGrad>({.scores = l.view(op.getScores()),
                                      .rankings = l.view(op.getRankings()),
                                      .reference = l.view(op.getReference()),
                                      .gradient = gradient});
  if (std::optional<double> factor = optionalScalar(op.getFactorAttr()))
    l.scale(gradient, gradient, *factor);
}

} // namespace

void addRankingRules(LoweringRules &rules) {
  rules.add(lowerScore);
  rules.add(lowerScoreGrad);
  rules.add(lowerRankingLoss);
  rules.add(lowerRankingLossGrad);
}

} // namespace spcc::lowering
