// The embedding and the loss, on a rank's slice of the vocabulary.

#include "Lowering.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

int64_t getVocabulary(Value table) { return tensorType(table).getDimSize(0); }

/// The first token of the rank's rows of `table`, and how many of those rows
/// are not padding.
View getTokenRange(Lowering &l, Value table) {
  Axes axes = Sharding::of(table).dims[0];
  int64_t rows = l.localShape(table)[0];
  SmallVector<int32_t> ranges;
  for (int64_t rank = 0; rank < l.getMesh().getSize(axes); ++rank) {
    ranges.push_back(static_cast<int32_t>(rank * rows));
    ranges.push_back(static_cast<int32_t>(
        std::clamp<int64_t>(getVocabulary(table) - rank * rows, 0, rows)));
  }
  return l.constantByRank(ranges, axes);
}

/// A matrix as the [1, rows, width] that gather and scatter_add take.
View rowsOf(const View &matrix) { return matrix.flatten(0, 0); }

void lowerEmbedding(EmbeddingOp op, Lowering &l) {
  if (auto input = op.getTokens().getDefiningOp<InputOp>())
    l.limitInput(stringifyInputRole(input.getRole()),
                 getVocabulary(op.getTable()));
  l.launch("gather",
           {{"from", rowsOf(l.view(op.getTable()))},
            {"indices", l.view(op.getTokens()).flat()},
            {"range", getTokenRange(l, op.getTable())}},
           {{"to", rowsOf(l.allocate(op).tokens())}});
}

void lowerEmbeddingGrad(EmbeddingGradOp op, Lowering &l) {
  IntegerAttr padding = op.getPaddingIndexAttr();
  l.launch("scatter_add",
           {{"from", rowsOf(l.view(op.getGradient()).tokens())},
            {"indices", l.view(op.getTokens()).flat()},
            {"range", getTokenRange(l, op)}},
           {{"to", rowsOf(l.accumulator(op))}},
           {{"skip", padding ? padding.getInt() : -1}});
}

/// One tile of the list of targets, and its logits.
struct LossTile {
  View positions, labels, weights, slots;
  View hidden, logits;
  /// Each rank's log-sum-exp and label's logit, for each target.
  View statistics;
};

/// A vocabulary is often a multiple of a large power of two, which would put
/// every row in the same cache sets. An odd multiple of 64 elements does not.
View allocateLogits(Lowering &l, Type element, int64_t rows, int64_t columns) {
  int64_t stride = (llvm::divideCeilSigned(columns, 64) | 1) * 64;
  return l.temporary(element, {rows, stride}).slice(1, 0, columns);
}

/// Computes logits a tile of targets at a time. The runtime packs the targets
/// at the front of their list, so the tiles past them are skipped.
template <typename OpType>
void forEachLossTile(OpType op, Lowering &l,
                     function_ref<void(const LossTile &)> finish) {
  auto list = [&](StringRef name, Type element) {
    return l.input(name, tensorType(op.getTargets()).clone(element)).flat();
  };
  LossTile all{list("target_positions", l.i32()),
               list("target_labels", l.i32()), list("target_weights", l.f32()),
               list("target_slots", l.i32())};
  l.limitInput("target_labels", getVocabulary(op.getWeight()));
  View hidden = l.view(op.getHidden()).tokens();
  View weight = l.view(op.getWeight());
  Axes axes = Sharding::of(op.getWeight()).dims[0];

  for (int64_t start = 0; start < all.labels.size(); start += l.getLossTile()) {
    int64_t count = std::min(l.getLossTile(), all.labels.size() - start);
    l.setMinTargets(start + 1);
    LossTile tile{all.positions.slice(0, start, count),
                  all.labels.slice(0, start, count),
                  all.weights.slice(0, start, count),
                  all.slots.slice(0, start, count),
                  l.temporary(hidden.element, {count, hidden.shape[1]}),
                  allocateLogits(l, hidden.element, count, weight.shape[0]),
                  l.temporary(l.f32(), {1, count, 2})};
    l.launch("gather", {{"from", rowsOf(hidden)}, {"indices", tile.positions}},
             {{"to", rowsOf(tile.hidden)}});
    l.matmul(tile.hidden, weight.transposed(), tile.logits);
    l.launch("softmax_statistics",
             {{"logits", tile.logits},
              {"labels", tile.labels},
              {"range", getTokenRange(l, op.getWeight())}},
             {{"statistics", tile.statistics.flatten(0, 2)}});
    if (!axes.empty()) {
      View own = std::exchange(
          tile.statistics,
          l.temporary(l.f32(), {l.getMesh().getSize(axes), count, 2},
                      plan::BufferKind::Communication));
      l.collective(plan::CollectiveKind::AllGather, axes, own, tile.statistics);
    }
    finish(tile);
  }
  l.setMinTargets(0);
}

void lowerLoss(LinearCrossEntropyOp op, Lowering &l) {
  View loss = l.accumulator(op.getLoss()).flat();
  View slotLosses = l.accumulator(op.getSlotLosses()).flat();
  forEachLossTile(op, l, [&](const LossTile &tile) {
    l.launch("cross_entropy",
             {{"statistics", tile.statistics},
              {"weights", tile.weights},
              {"slots", tile.slots}},
             {{"loss", loss}, {"slot_losses", slotLosses}});
  });
}

void lowerLossGrad(LinearCrossEntropyGradOp op, Lowering &l) {
  View loss = l.accumulator(op.getLoss()).flat();
  View weightGrad = l.accumulator(op.getWeightGrad());
  View hiddenGrad = l.accumulator(op.getHiddenGrad()).tokens();
  forEachLossTile(op, l, [&](const LossTile &tile) {
    l.launch("cross_entropy",
             {{"statistics", tile.statistics}, {"weights", tile.weights}},
             {{"loss", loss}});
    l.launch("cross_entropy_grad",
             {{"statistics", tile.statistics},
              {"weights", tile.weights},
              {"labels", tile.labels},
              {"range", getTokenRange(l, op.getWeight())}},
             {{"logits", tile.logits}});
    l.matmul(tile.logits.transposed(), tile.hidden, weightGrad,
             /*accumulate=*/true);
    l.matmul(tile.logits, l.view(op.getWeight()), tile.hidden);
    l.launch("scatter_add",
             {{"from", rowsOf(tile.hidden)}, {"indices", tile.positions}},
             {{"to", rowsOf(hiddenGrad)}}, {{"skip", -1}});
  });
}

} // namespace

void addVocabularyRules(LoweringRules &rules) {
  rules.add(lowerEmbedding);
  rules.add(lowerEmbeddingGrad);
  rules.add(lowerLoss);
  rules.add(lowerLossGrad);
}

} // namespace spcc::lowering
