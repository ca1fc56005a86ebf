#include "Device.h"

#include <numeric>

namespace sprun {
namespace {

/// A tile of four targets on three ranks: one is full, one is part padding, and
/// one is all padding. Row 2 is no target.
class ShardedLogits {
public:
  static constexpr int64_t rows = 4, ranks = 3, tokens = 6;

  ShardedLogits(Device &device, DType dtype, int64_t columns,
                std::optional<double> cap, bool hasTemperatures)
      : columns(columns), vocabulary(2 * columns - 5), cap(cap),
        positions(device.ints({4, 0, -1, 3})),
        labels(device.ints({0, vocabulary - 1.0, -1, 1.0 * columns})),
        statistics(device.nans(DType::F32, {ranks, rows, 2})),
        entropies(device.nans(DType::F32, {ranks, rows})) {
    if (hasTemperatures)
      temperatures = device.make(DType::F32, {tokens}, {0.5, 0, 0, 1, 1.75, 0});
    for (int64_t rank = 0; rank < ranks; ++rank) {
      double first = static_cast<double>(rank * columns);
      logits.push_back(device.random(dtype, {rows, columns}, 3));
      ranges.push_back(device.ints(
          {first, std::clamp<double>(vocabulary - first, 0, columns)}));
      device.launch(kernels::SoftmaxStatistics<Tensor>{
          .logits = logits[rank],
          .labels = labels,
          .range = ranges[rank],
          .positions = hasTemperatures ? Tensor(positions) : Tensor(),
          .temperatures = temperatures,
          .statistics = partOf(statistics, rank),
          .entropies = partOf(entropies, rank),
          .softCap = cap});
    }
  }

  int64_t tokenOf(int64_t row) const {
    return static_cast<int64_t>(positions[row]);
  }
  double raw(int64_t row, int64_t id) const {
    return logits[id / columns][row * columns + id % columns];
  }
  double capped(int64_t row, int64_t id) const {
    return cap ? *cap * std::tanh(raw(row, id) / *cap) : raw(row, id);
  }
  double scale(int64_t row) const {
    return temperatures ? 1 / temperatures[tokenOf(row)] : 1;
  }
  /// Over the whole vocabulary.
  Values logProbs(int64_t row) const {
    Values all;
    double sum = 0;
    for (int64_t id = 0; id < vocabulary; ++id)
      sum += std::exp(all.emplace_back(capped(row, id) * scale(row)));
    for (double &value : all)
      value -= std::log(sum);
    return all;
  }
  double entropy(int64_t row) const {
    double sum = 0;
    for (double logProb : logProbs(row))
      sum -= std::exp(logProb) * logProb;
    return sum;
  }

  int64_t columns, vocabulary;
  std::optional<double> cap;
  Array positions, labels, statistics, entropies, temperatures;
  std::vector<Array> logits, ranges;

private:
  static Tensor partOf(const Tensor &all, int64_t rank) {
    return {reinterpret_cast<std::byte *>(all.at<float>(rank)), DType::F32,
            Shape(all.shape.begin() + 1, all.shape.end()),
            Shape(all.strides.begin() + 1, all.strides.end())};
  }
};

void forEachTile(Device &device, DType dtype,
                 const std::function<void(ShardedLogits)> &check) {
  check({device, dtype, 21, {}, /*hasTemperatures=*/false});
  check({device, dtype, 22, 1.5, /*hasTemperatures=*/true});
  check({device, dtype, 4101, {}, /*hasTemperatures=*/true});
}

constexpr int64_t idsPerToken = 4;

/// Each token has an id twice, the label of row 1, and padding.
Array makeIds(Device &device, const ShardedLogits &tile) {
  Values ids;
  for (int64_t token = 0; token < tile.tokens; ++token)
    ids.insert(ids.end(), {1.0 * token, tile.labels[1], 1.0 * token, -1});
  return device.make(DType::I32, {tile.tokens, idsPerToken}, ids);
}

TEST_P(Conformance, LogProbsAndEntropyAcrossRanks) {
  forEachTile(device, dtype, [&](const ShardedLogits &tile) {
    Values logProbs(tile.tokens, 7), entropy = logProbs;
    kernels::LogProbs<Tensor> call{
        .statistics = tile.statistics,
        .entropies = tile.entropies,
        .positions = tile.positions,
        .logProbs = device.make(DType::F32, {tile.tokens}, logProbs),
        .entropy = device.make(DType::F32, {tile.tokens}, entropy)};
    device.launch(call);
    for (int64_t row : {0, 1, 3}) {
      logProbs[tile.tokenOf(row)] =
          tile.logProbs(row)[static_cast<size_t>(tile.labels[row])];
      entropy[tile.tokenOf(row)] = tile.entropy(row);
    }
    device.expectNear(call.logProbs, logProbs);
    device.expectNear(call.entropy, entropy);
  });
}

TEST_P(Conformance, EachRankPicksItsOwnIds) {
  forEachTile(device, dtype, [&](const ShardedLogits &tile) {
    Array ids = makeIds(device, tile);
    for (int64_t rank = 0; rank < tile.ranks; ++rank) {
      Array picked = device.nans(DType::F32, {tile.rows, idsPerToken});
      device.launch(
          kernels::PickLogProbs<Tensor>{.logits = tile.logits[rank],
                                        .statistics = tile.statistics,
                                        .range = tile.ranges[rank],
                                        .positions = tile.positions,
                                        .temperatures = tile.temperatures,
                                        .ids = ids,
                                        .picked = picked,
                                        .softCap = tile.cap});
      Values expected(tile.rows * idsPerToken);
      for (int64_t row : {0, 1, 3})
        for (int64_t entry = 0; entry < idsPerToken; ++entry)
          if (auto id = static_cast<int64_t>(
                  ids[tile.tokenOf(row) * idsPerToken + entry]);
              id >= 0 && id / tile.columns == rank)
            expected[row * idsPerToken + entry] = tile.logProbs(row)[id];
      device.expectNear(picked, expected);
    }
  });
}

// In bf16, the widest tile has many ties.
TEST_P(Conformance, LikeliestTokensInFallingOrder) {
  constexpr int64_t capacity = 24, untouched = 7;
  forEachTile(device, dtype, [&](const ShardedLogits &tile) {
    for (int64_t count : {0, 19})
      for (int64_t rank = 0; rank < tile.ranks; ++rank) {
        Values expected(tile.tokens * 2 * capacity, untouched);
        Array likeliest =
            device.make(DType::F32, {tile.tokens, 2, capacity}, expected);
        device.launch(kernels::LikeliestTokens<Tensor>{
            .logits = tile.logits[rank],
            .statistics = tile.statistics,
            .range = tile.ranges[rank],
            .positions = tile.positions,
            .temperatures = tile.temperatures,
            .count = device.ints({1.0 * count}),
            .likeliest = likeliest,
            .softCap = tile.cap});
        for (int64_t row : {0, 1, 3}) {
          std::vector<int64_t> ids(static_cast<size_t>(tile.ranges[rank][1]));
          std::iota(ids.begin(), ids.end(), rank * tile.columns);
          std::ranges::stable_sort(ids, std::greater(), [&](int64_t id) {
            return tile.raw(row, id);
          });
          Values logProbs = tile.logProbs(row);
          double *own = &expected[tile.tokenOf(row) * 2 * capacity];
          for (int64_t place = 0; place < count; ++place) {
            bool exists = place < std::ssize(ids);
            own[place] = exists ? logProbs[ids[place]] : 0;
            own[capacity + place] = exists ? 1.0 * ids[place] : -1;
          }
        }
        Values actual = device.read(likeliest);
        for (size_t index = 0; index < actual.size(); ++index)
          ASSERT_NEAR(actual[index], expected[index], 1e-4) << index;
      }
  });
}

void checkLogProbsGrad(Device &device, const ShardedLogits &tile,
                       bool hasLabels, bool hasEntropy, bool hasIds) {
  auto gradientsIf = [&](bool isGiven, const Shape &shape) {
    return isGiven ? device.random(DType::F32, shape) : Array();
  };
  Array labelGrads = gradientsIf(hasLabels, {tile.tokens});
  Array entropyGrads = gradientsIf(hasEntropy, {tile.tokens});
  Array idGrads = gradientsIf(hasIds, {tile.tokens, idsPerToken});
  Array ids = hasIds ? makeIds(device, tile) : Array();

  Values entropy(tile.tokens);
  std::vector<Values> expected(tile.ranks, Values(tile.rows * tile.columns));
  for (int64_t row : {0, 1, 3}) {
    int64_t token = tile.tokenOf(row);
    entropy[token] = tile.entropy(row);
    Values logProbs = tile.logProbs(row), own(logProbs.size());
    if (hasLabels)
      own[static_cast<size_t>(tile.labels[row])] += labelGrads[token];
    for (int64_t at = token * idsPerToken;
         hasIds && at < (token + 1) * idsPerToken; ++at)
      if (ids[at] >= 0)
        own[static_cast<size_t>(ids[at])] += idGrads[at];
    for (size_t id = 0; hasEntropy && id < own.size(); ++id)
      own[id] -=
          entropyGrads[token] * std::exp(logProbs[id]) * (logProbs[id] + 1);
    double total = std::accumulate(own.begin(), own.end(), 0.0);
    for (int64_t id = 0; id < tile.vocabulary; ++id)
      expected[id / tile.columns][row * tile.columns + id % tile.columns] =
          (own[id] - total * std::exp(logProbs[id])) * tile.scale(row) *
          (tile.cap ? 1 - std::pow(tile.capped(row, id) / *tile.cap, 2) : 1);
  }
  for (int64_t rank = 0; rank < tile.ranks; ++rank) {
    device.launch(kernels::LogProbsGrad<Tensor>{
        .statistics = tile.statistics,
        .labels = tile.labels,
        .range = tile.ranges[rank],
        .positions = tile.positions,
        .temperatures = tile.temperatures,
        .labelGrads = labelGrads,
        .entropy = hasEntropy ? device.make(DType::F32, {tile.tokens}, entropy)
                              : Array(),
        .entropyGrads = entropyGrads,
        .ids = ids,
        .idGrads = idGrads,
        .logits = tile.logits[rank],
        .softCap = tile.cap});
    device.expectNear(tile.logits[rank], expected[rank]);
  }
}

TEST_P(Conformance, GradientOfLogProbsAndEntropy) {
  for (auto [hasLabels, hasEntropy, hasIds] : {std::array{true, false, false},
                                               {false, true, false},
                                               {false, false, true},
                                               {true, true, true}})
    forEachTile(device, dtype, [&](const ShardedLogits &tile) {
      checkLogProbsGrad(device, tile, hasLabels, hasEntropy, hasIds);
    });
}

TEST_P(Conformance, WeightedSumReadsOnlyTheTargets) {
  constexpr int64_t count = 700;
  Values values = device.random(DType::F32, {count}).values, positions;
  Array weights = device.random(DType::F32, {count});
  double expected = 100;
  for (int64_t row = 0; row < count; ++row) {
    int64_t token = count - 1 - row;
    bool isTarget = row % 3 != 0;
    positions.push_back(isTarget ? 1.0 * token : row % 2 ? -1 : 1.0 * count);
    if (isTarget)
      expected += weights[row] * values[token];
    else
      values[token] = NAN;
  }
  Array sum = device.make(DType::F32, {1}, {100});
  device.launch(kernels::WeightedSum<Tensor>{
      .values = device.make(DType::F32, {count}, values),
      .positions = device.ints(positions),
      .weights = weights,
      .sum = sum});
  device.expectNear(sum, {expected});
}

} // namespace
} // namespace sprun
