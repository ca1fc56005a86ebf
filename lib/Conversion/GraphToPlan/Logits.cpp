#include "Logits.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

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

/// From a rank's [1, targets, ...] to that of all ranks along `axes`.
View gatherStatistics(Lowering &l, const View &own, const Axes &axes) {
  if (axes.empty() || !own)
    return own;
  Shape shape = own.shape;
  shape[0] = l.getMesh().getSize(axes);
  View all = l.temporary(l.f32(), shape, plan::BufferKind::Communication);
  l.collective(plan::CollectiveKind::AllGather, axes, own, all);
  return all;
}

} // namespace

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

void forEachLossTile(const OutputLayer &layer, Lowering &l,
                     function_ref<void(const LossTile &)> finish) {
  View weight = l.view(layer.weight);
  Axes axes = layer.getAxes();
  auto ownPart = [](const View &view) {
    return view ? view.flatten(0, 2) : view;
  };
  forEachTargetTile(
      l, layer.targets, layer.hidden, [&](const TargetTile &targets) {
        int64_t count = targets.size();
        LossTile tile{targets,
                      allocateLogits(l, weight.element, count, weight.shape[0]),
                      l.temporary(l.f32(), {1, count, 2})};
        for (auto [rows, logits] : llvm::zip_equal(
                 cutVocabulary(l, weight, 0), cutVocabulary(l, tile.logits, 1)))
          l.launch<kernels::Matmul>(
              {.a = tile.hidden, .b = rows.transposed(), .c = logits});
        if (layer.bias)
          l.launch<kernels::AddBias>(
              {.x = tile.logits, .bias = l.view(layer.bias), .y = tile.logits});
        View best =
            layer.accuracy ? l.temporary(l.f32(), {1, count, 2}) : View();
        if (layer.needsEntropies)
          tile.entropies = l.temporary(l.f32(), {1, count});
        l.launch<kernels::SoftmaxStatistics>(
            {.logits = tile.logits,
             .labels = tile.labels,
             .range = getTokenRange(l, layer.weight),
             .positions = layer.temperatures ? tile.positions : View(),
             .temperatures = layer.temperatures,
             .statistics = ownPart(tile.statistics),
             .best = ownPart(best),
             .entropies = ownPart(tile.entropies),
             .softCap = layer.softCap});
        tile.statistics = gatherStatistics(l, tile.statistics, axes);
        tile.entropies = gatherStatistics(l, tile.entropies, axes);
        if (layer.accuracy)
          l.launch<kernels::CountCorrect>(
              {.best = gatherStatistics(l, best, axes),
               .labels = tile.labels,
               .weights = tile.weights,
               .accuracy = layer.accuracy.flat()});
        finish(tile);
      });
  l.limitInput(sprun::inputs::targetLabels, getVocabulary(layer.weight));
}

void lowerLogitGrads(const OutputLayer &layer, ValueRange results, Lowering &l,
                     function_ref<void(const LossTile &)> differentiate) {
  View weightGrad = l.accumulatorIfUsed(results[1]);
  View biasGrad = layer.bias ? l.accumulatorIfUsed(results[2]) : View();
  View hiddenGrad = l.accumulator(results[0]).tokens();
  forEachLossTile(layer, l, [&](const LossTile &tile) {
    differentiate(tile);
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
         llvm::enumerate(cutVocabulary(l, l.view(layer.weight), 0)))
      l.launch<kernels::Matmul>({.a = logits[part],
                                 .b = rows,
                                 .c = tile.hidden,
                                 .accumulate = part > 0});
    addRows(l, tile.hidden, tile.positions, hiddenGrad);
  });
}

TokenScores::TokenScores(Lowering &l, Value logProbsResult, Value entropyResult,
                         Value likeliestResult)
    : l(l) {
  if (entropyResult && !entropyResult.use_empty())
    entropy = l.accumulator(entropyResult).flat();
  // One kernel writes both.
  if (entropy || (logProbsResult && !logProbsResult.use_empty()))
    logProbs = l.accumulator(logProbsResult).flat();
  if (!likeliestResult)
    return;
  View rows = l.accumulator(likeliestResult).tokens();
  likeliest = rows.unflatten(1, {2, rows.shape[1] / 2});
  count = l.input(sprun::inputs::topK, RankedTensorType::get({1}, l.i32()));
}

void TokenScores::addTile(const OutputLayer &layer,
                          const LossTile &tile) const {
  if (logProbs)
    l.launch<kernels::LogProbs>({.statistics = tile.statistics,
                                 .entropies = tile.entropies,
                                 .positions = tile.positions,
                                 .logProbs = logProbs,
                                 .entropy = entropy});
  if (likeliest)
    l.launch<kernels::LikeliestTokens>({.logits = tile.logits,
                                        .statistics = tile.statistics,
                                        .range = getTokenRange(l, layer.weight),
                                        .positions = tile.positions,
                                        .temperatures = layer.temperatures,
                                        .count = count,
                                        .likeliest = likeliest,
                                        .softCap = layer.softCap});
}

} // namespace spcc::lowering
