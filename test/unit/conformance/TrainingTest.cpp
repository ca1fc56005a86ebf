#include "Device.h"

namespace sprun {
namespace {

// Three ranks: one is full, one is part padding, and one is all padding.
void checkCrossEntropy(Device &device, DType dtype, int64_t columns,
                       std::optional<double> cap = {},
                       bool hasFactors = false) {
  constexpr int64_t rows = 4, ranks = 3;
  int64_t vocabulary = 2 * columns - 5;
  Array labels = device.ints({0, static_cast<double>(vocabulary - 1), -1,
                              static_cast<double>(columns)});
  Array weights = device.make(DType::F32, {rows}, {0.5, 0.25, 0, 2});
  Array factors =
      hasFactors ? device.make(DType::F32, {rows}, {3, 0, 1, -0.5}) : Array();
  Array statistics = device.nans(DType::F32, {ranks, rows, 2});
  std::vector<Array> logits, ranges;
  for (int64_t rank = 0; rank < ranks; ++rank) {
    double first = static_cast<double>(rank * columns);
    logits.push_back(device.random(dtype, {rows, columns}, 3));
    ranges.push_back(device.ints(
        {first, std::clamp<double>(vocabulary - first, 0, columns)}));
    Tensor own{reinterpret_cast<std::byte *>(statistics.at<float>(rank)),
               DType::F32,
               {rows, 2},
               {2, 1}};
    device.launch(kernels::SoftmaxStatistics<Tensor>{.logits = logits[rank],
                                                     .labels = labels,
                                                     .range = ranges[rank],
                                                     .statistics = own,
                                                     .softCap = cap});
  }
  Array loss = device.make(DType::F32, {1}, {1});
  Array slotLosses = device.make(DType::F32, {2}, {0, 0});
  Array slots = device.ints({1, 0, -1, 1});
  device.launch(kernels::CrossEntropy<Tensor>{.statistics = statistics,
                                              .weights = weights,
                                              .slots = slots,
                                              .factors = factors,
                                              .loss = loss,
                                              .slotLosses = slotLosses});

  Values total = {1}, bySlot(2);
  std::vector<Values> grads(ranks, Values(rows * columns));
  for (int64_t row : {0, 1, 3}) {
    auto logit = [&](int64_t token) {
      double x = logits[token / columns][row * columns + token % columns];
      return cap ? *cap * std::tanh(x / *cap) : x;
    };
    auto slope = [&](int64_t token) {
      return cap ? 1 - std::pow(logit(token) / *cap, 2) : 1;
    };
    auto label = static_cast<int64_t>(labels[row]);
    double sum = 0;
    for (int64_t token = 0; token < vocabulary; ++token)
      sum += std::exp(logit(token));
    double weight = weights[row] * (hasFactors ? factors[row] : 1);
    total[0] += weight * (std::log(sum) - logit(label));
    bySlot[static_cast<size_t>(slots[row])] += std::log(sum) - logit(label);
    for (int64_t token = 0; token < vocabulary; ++token)
      grads[token / columns][row * columns + token % columns] =
          weight * slope(token) *
          (std::exp(logit(token)) / sum - (token == label));
  }
  device.expectNear(loss, total);
  device.expectNear(slotLosses, bySlot);
  for (int64_t rank = 0; rank < ranks; ++rank) {
    device.launch(kernels::CrossEntropyGrad<Tensor>{.statistics = statistics,
                                                    .weights = weights,
                                                    .labels = labels,
                                                    .range = ranges[rank],
                                                    .factors = factors,
                                                    .logits = logits[rank],
                                                    .softCap = cap});
    device.expectNear(logits[rank], grads[rank]);
  }
}

TEST_P(Conformance, CrossEntropyAcrossRanks) {
  for (int64_t columns : {21, 22, 4101})
    checkCrossEntropy(device, dtype, columns);
}

TEST_P(Conformance, CrossEntropyWithASoftCap) {
  for (int64_t columns : {22, 4101})
    checkCrossEntropy(device, dtype, columns, 1.5);
}

// A factor of 0 must not take the row out of its slot's sum.
TEST_P(Conformance, CrossEntropyWithFactors) {
  checkCrossEntropy(device, dtype, 22, /*cap=*/{}, /*hasFactors=*/true);
}

// The same three ranks. Each row has its peak at two tokens, and the padding
// holds a higher one.
TEST_P(Conformance, AccuracyTakesTheFirstLikeliestToken) {
  constexpr int64_t rows = 4, ranks = 3;
  constexpr double peak = 9;
  for (int64_t columns : {21, 4104}) {
    int64_t vocabulary = 2 * columns - 5;
    const std::pair<int64_t, int64_t> peaks[rows] = {{3, columns - 1},
                                                     {3, columns + 1},
                                                     {3, columns + 1},
                                                     {columns, vocabulary - 1}};
    Array labels = device.ints({3, 3, columns + 1.0, 1.0 * columns});
    Array best = device.nans(DType::F32, {ranks, rows, 2});
    for (int64_t rank = 0; rank < ranks; ++rank) {
      int64_t first = rank * columns;
      int64_t count = std::clamp<int64_t>(vocabulary - first, 0, columns);
      Values logits = device.random(dtype, {rows, columns}).values, expected;
      for (int64_t row = 0; row < rows; ++row) {
        std::span own(&logits[row * columns], columns);
        for (int64_t token : {peaks[row].first, peaks[row].second})
          if (token / columns == rank)
            own[token - first] = peak;
        std::ranges::fill(own.subspan(count), 2 * peak);
        auto top = std::ranges::max_element(own.first(count));
        expected.push_back(*top);
        expected.push_back(static_cast<double>(first + (top - own.begin())));
      }
      Tensor own{reinterpret_cast<std::byte *>(best.at<float>(rank)),
                 DType::F32,
                 {rows, 2},
                 {2, 1}};
      device.launch(kernels::SoftmaxStatistics<Tensor>{
          .logits = device.make(dtype, {rows, columns}, logits),
          .labels = labels,
          .range = device.ints({1.0 * first, 1.0 * count}),
          .statistics = device.nans(DType::F32, {rows, 2}),
          .best = own});
      if (count > 0) {
        EXPECT_EQ(device.read(own), expected);
      }
    }
    Array accuracy = device.make(DType::F32, {1}, {16});
    device.launch(kernels::CountCorrect<Tensor>{
        .best = best,
        .labels = labels,
        .weights = device.make(DType::F32, {rows}, {1, 2, 4, 8}),
        .accuracy = accuracy});
    EXPECT_EQ(device.read(accuracy), Values{16 + 1 + 2 + 8});
  }
}

TEST_P(Conformance, NormOfALongGradient) {
  for (int64_t count : {1'000'003, 1'000'008}) {
    Array x = device.make(DType::F32, {count}, Values(count, 0.1));
    Array sum = device.make(DType::F32, {1}, {500});
    Array norm = device.nans(DType::F32, {1});
    device.launch(kernels::SumSquares<Tensor>{.x = x, .sum = sum});
    device.launch(kernels::Sqrt<Tensor>{.x = sum, .y = norm});
    device.expectNear(norm, {std::sqrt(500 + count * x[0] * x[0])});
  }
}

TEST_P(Conformance, AdamWClipsAndDecays) {
  // The last `plain` elements are vectors.
  for (auto [count, plain] :
       {std::pair<int64_t, int64_t>(101, 0), {101, 5}, {2056, 24}}) {
    constexpr double rate = 0.1, decay = 0.2, clip = 2, norm = 8;
    constexpr double firstCorrection = 0.19, secondCorrection = 0.002;
    Array gradient = device.random(DType::F32, {count});
    Array master = device.random(DType::F32, {count});
    Array first = device.random(DType::F32, {count});
    Array second = device.make(DType::F32, {count}, Values(count, 0.003));
    int64_t decayed = count - plain;
    Array rounded = device.nans(dtype, {decayed});
    Array settings = device.make(DType::F32, {8},
                                 {rate, 0.1, 0.001, 1e-8, decay, clip,
                                  firstCorrection, secondCorrection});
    device.launch(kernels::AdamW<Tensor>{
        .gradient = gradient,
        .norm = device.make(DType::F32, {1}, {norm}),
        .settings = settings,
        .master = master.slice(0, 0, decayed),
        .first = first,
        .second = second,
        .rounded = rounded,
        .vectors = plain ? master.slice(0, decayed, plain) : Tensor(),
        .decay = true});

    Values m(count), v(count), weights(count);
    for (int64_t i = 0; i < count; ++i) {
      double g = gradient[i] * clip / (norm + 1e-6);
      m[i] = 0.9 * first[i] + 0.1 * g;
      v[i] = 0.999 * second[i] + 0.001 * g * g;
      weights[i] = master[i] * (i < decayed ? 1 - rate * decay : 1) -
                   rate * m[i] / firstCorrection /
                       (std::sqrt(v[i] / secondCorrection) + 1e-8);
    }
    device.expectNear(first, m);
    device.expectNear(second, v);
    device.expectNear(master, weights);
    weights.resize(decayed);
    device.expectNear(rounded, weights);
  }
}

TEST_P(Conformance, AdamWSkipsAStepThatOverflowed) {
  for (auto [norm, loss] :
       {std::pair(NAN, 1.0F), {INFINITY, 1}, {1, INFINITY}}) {
    constexpr int64_t count = 40;
    const Values ones(count, 1);
    auto make = [&](DType type) { return device.make(type, {count}, ones); };
    Array master = make(DType::F32), first = make(DType::F32);
    Array second = make(DType::F32), rounded = make(dtype);
    device.launch(kernels::AdamW<Tensor>{
        .gradient = device.random(DType::F32, {count}),
        .norm = device.make(DType::F32, {1}, {norm}),
        .loss = device.make(DType::F32, {1}, {loss}),
        .settings = device.make(DType::F32, {8}, Values(8, 0.5)),
        .master = master,
        .first = first,
        .second = second,
        .rounded = rounded,
        .decay = true});
    for (const Array &state : {master, first, second, rounded})
      device.expectNear(state, ones);
  }
}

} // namespace
} // namespace sprun
