// The embedding and the loss, on a rank's slice of the vocabulary.

#include "Targets.h"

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

/// One tile of the list of targets, and its logits.
struct LossTile : TargetTile {
  View logits;
  /// Each rank's log-sum-exp and label's logit, for each target.
  View statistics;
};

/// A vocabulary is often a multiple of a large power of two, which would put
/// every row in the same cache sets. An odd multiple of 64 elements does not.
View allocateLogits(Lowering &l, Type element, int64_t rows, int64_t columns) {
  int64_t stride = (llvm::divideCeilSigned(columns, 64) | 1) * 64;
  return l.temporary(element, {rows, stride}).slice(1, 0, columns);
}

/// cuBLASLt's fast kernels need extents that are multiples of 16 bytes. So on a
/// GPU, the last few words of a rank's slice have small GEMMs of their own.
SmallVector<View, 2> cutVocabulary(Lowering &l, const View &view, size_t dim) {
  int64_t rest = view.shape[dim] % 8, aligned = view.shape[dim] - rest;
  if (!isGpu(l.getTarget()) || rest == 0 || aligned == 0)
    return {view};
  return {view.slice(dim, 0, aligned), view.slice(dim, aligned, rest)};
}

/// From a rank's [1, targets, 2] to that of all ranks along `axes`.
View gatherStatistics(Lowering &l, const View &own, const Axes &axes) {
  if (axes.empty())
    return own;
  View all = l.temporary(l.f32(), {l.getMesh().getSize(axes), own.shape[1], 2},
                         plan::BufferKind::Communication);
  l.collective(plan::CollectiveKind::AllGather, axes, own, all);
  return all;
}

template <typename OpType>
void forEachLossTile(OpType op, Lowering &l,
                     function_ref<void(const LossTile &)> finish) {
  View accuracy;
  if constexpr (requires { op.getAccuracy(); })
    accuracy = l.accumulatorIfUsed(op.getAccuracy());
  View weight = l.view(op.getWeight());
  Axes axes = Sharding::of(op.getWeight()).dims[0];
  forEachTargetTile(
      l, op.getTargets(), op.getHidden(), [&](const TargetTile &targets) {
        int64_t count = targets.size();
        LossTile tile{targets,
                      allocateLogits(l, weight.element, count, weight.shape[0]),
                      l.temporary(l.f32(), {1, count, 2})};
        for (auto [rows, logits] : llvm::zip_equal(
                 cutVocabulary(l, weight, 0), cutVocabulary(l, tile.logits, 1)))
          l.launch<kernels::Matmul>(
              {.a = tile.hidden, .b = rows.transposed(), .c = logits});
        if (op.getBias())
          l.launch<kernels::AddBias>({.x = tile.logits,
                                      .bias = l.view(op.getBias()),
                                      .y = tile.logits});
        View best = accuracy ? l.temporary(l.f32(), {1, count, 2}) : View();
        l.launch<kernels::SoftmaxStatistics>(
            {.logits = tile.logits,
             .labels = tile.labels,
             .range = getTokenRange(l, op.getWeight()),
             .statistics = tile.statistics.flatten(0, 2),
             .best = best ? best.flatten(0, 2) : best,
             .softCap = optionalScalar(op.getSoftCapAttr())});
        tile.statistics = gatherStatistics(l, tile.statistics, axes);
        if (accuracy)
          l.launch<kernels::CountCorrect>(
              {.best = gatherStatistics(l, best, axes),
               .labels = tile.labels,
               .weights = tile.weights,
               .accuracy = accuracy.flat()});
        finish(tile);
      });
  l.limitInput(sprun::inputs::targetLabels, getVocabulary(op.getWeight()));
}

void lowerLoss(LinearCrossEntropyOp op, Lowering &l) {
  View loss = l.accumulator(op.getLoss()).flat();
  View slotLosses = l.accumulator(op.getSlotLosses()).flat();
  forEachLossTile(op, l, [&](const LossTile &tile) {
    l.launch<kernels::CrossEntropy>({.statistics = tile.statistics,
                                     .weights = tile.weights,
                                     .slots = tile.slots,
                                     .loss = loss,
                                     .slotLosses = slotLosses});
  });
}

/// `weigh` gives the gradient of each target's loss.
template <typename OpType>
void lowerLogitGrads(OpType op, Lowering &l,
                     function_ref<View(const LossTile &)> weigh) {
  View weightGrad = l.accumulatorIfUsed(op.getWeightGrad());
  View biasGrad = l.accumulatorIfUsed(op.getBiasGrad());
  View hiddenGrad = l.accumulator(op.getHiddenGrad()).tokens();
  forEachLossTile(op, l, [&](const LossTile &tile) {
    l.launch<kernels::CrossEntropyGrad>(
        {.statistics = tile.statistics,
         .weights = weigh(tile),
         .labels = tile.labels,
         .range = getTokenRange(l, op.getWeight()),
         .logits = tile.logits,
         .softCap = optionalScalar(op.getSoftCapAttr())});
    SmallVector<View, 2> logits = cutVocabulary(l, tile.logits, 1);
    if (weightGrad)
      for (auto [part, rows] : llvm::enumerate(cutVocabulary(l, weightGrad, 0)))
        l.launch<kernels::Matmul>({.a = logits[part].transposed(),
                                   .b = tile.hidden,
                                   .c = rows,
                                   .accumulate = true});
    if (biasGrad)
      l.launch<kernels::SumRows>({.x = tile.logits, .sum = biasGrad});
    for (auto [part, rows] :
         llvm::enumerate(cutVocabulary(l, l.view(op.getWeight()), 0)))
      l.launch<kernels::Matmul>({.a = logits[part],
                                 .b = rows,
                                 .c = tile.hidden,
                                 .accumulate = part > 0});
    addRows(l, tile.hidden, tile.positions, hiddenGrad);
  });
}

void lowerLossGrad(LinearCrossEntropyGradOp op, Lowering &l) {
  View loss = l.accumulator(op.getLoss()).flat();
  lowerLogitGrads(op, l, [&](const LossTile &tile) {
    l.launch<kernels::CrossEntropy>(
        {.statistics = tile.statistics, .weights = tile.weights, .loss = loss});
    return tile.weights;
  });
}

void lowerSlotLossesGrad(SlotLossesGradOp op, Lowering &l) {
  lowerLogitGrads(op, l, [&](const LossTile &tile) {
    return gatherSlots(l, l.view(op.getGradient()), tile).flat();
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
