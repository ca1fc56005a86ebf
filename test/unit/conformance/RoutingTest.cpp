#include "Layers.h"

#include <numeric>

namespace sprun {
namespace {

/// The indices of the `count` highest. NaN comes first, and ties keep order.
std::vector<int> rankScores(const Values &scores, int64_t count) {
  std::vector<int> order(scores.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, [&](int a, int b) {
    return !std::isnan(scores[b]) &&
           (std::isnan(scores[a]) || scores[a] > scores[b]);
  });
  order.resize(count);
  return order;
}

Values chooseInGroups(const Values &scores, int64_t k, int64_t groups,
                      int64_t topGroups) {
  int64_t size = std::ssize(scores) / groups;
  Values sums = tabulate(groups, [&](int64_t group) {
    Values own(&scores[group * size], &scores[group * size] + size);
    std::vector<int> best = rankScores(own, 2);
    return own[best[0]] + own[best[1]];
  });
  std::vector<int> open = rankScores(sums, topGroups);
  Values choices;
  for (int index : rankScores(scores, std::ssize(scores)))
    if (std::ranges::count(open, index / size) && std::ssize(choices) < k)
      choices.push_back(index);
  return choices;
}

TEST_P(Conformance, TopKWithTiesGroupsAndPadding) {
  struct Router {
    int64_t experts, k, groups, topGroups;
  };
  constexpr int64_t rows = 13;
  constexpr double infinity = std::numeric_limits<double>::infinity();
  for (auto [experts, k, groups, topGroups] :
       {Router{5, 5, 1, 1}, {160, 8, 1, 1}, {72, 7, 8, 3}, {64, 2, 32, 1}}) {
    SCOPED_TRACE(experts);
    // Eighths tie often, and their sums are exact.
    Values drawn = device.random(DType::F32, {rows, experts}).values;
    for (double &score : drawn)
      score = std::round(8 * score) / 8;
    for (int64_t row = 0; double all : {0.0, -infinity, std::nan("")})
      std::fill_n(&drawn[experts * row++], experts, all);
    drawn[0] = -0.0;
    drawn[3 * experts + 2] = -std::nan("");
    drawn[3 * experts + 1] = infinity;
    Values isToken = tabulate(rows, [](int64_t row) { return row % 6 != 5; });

    kernels::TopK<Tensor> call{
        .scores = device.make(DType::F32, {rows, experts}, drawn, 3),
        .isToken = k == 8 ? Tensor() : device.ints(isToken),
        .choices = device.make(DType::I32, {rows, k}, Values(rows * k, 999))};
    if (groups > 1)
      call.groups = groups, call.topGroups = topGroups;
    device.launch(call);

    Values expected;
    for (int64_t row = 0; row < rows; ++row) {
      auto first = drawn.begin() + row * experts;
      for (double choice :
           chooseInGroups({first, first + experts}, k, groups, topGroups))
        expected.push_back(call.isToken && isToken[row] == 0 ? -1 : choice);
    }
    EXPECT_EQ(device.read(call.choices), expected);
  }
}

/// Distinct in each row. Every seventh row is padding.
Values drawChoices(int64_t rows, int64_t k, int64_t experts) {
  return tabulate(rows * k, [&](int64_t index) -> double {
    int64_t row = index / k;
    return row % 7 == 3
               ? -1
               : static_cast<double>(
                     (Random(2).bits(row) % experts + index % k) % experts);
  });
}

TEST_P(Conformance, TakeItsGradientAndCounts) {
  constexpr int64_t rows = 450, experts = 11, k = 3;
  Array choices =
      device.make(DType::I32, {rows, k}, drawChoices(rows, k, experts - 1));
  Array values = device.random(DType::F32, {rows, experts}, 2);
  Array gradient = device.random(DType::F32, {rows, k});
  Array taken = device.nans(DType::F32, {rows, k});
  Array dvalues = device.nans(DType::F32, {rows, experts}, 1);
  Array counts = device.make(DType::F32, {experts}, Values(experts, 2));
  device.launch(kernels::Take<Tensor>{
      .values = values, .choices = choices, .taken = taken});
  device.launch(kernels::TakeGrad<Tensor>{
      .gradient = gradient, .choices = choices, .dvalues = dvalues});
  device.launch(
      kernels::CountChoices<Tensor>{.choices = choices, .counts = counts});

  Values picked(rows * k), spread(rows * experts), counted = counts.values;
  for (int64_t index = 0; index < rows * k; ++index) {
    if (auto expert = static_cast<int64_t>(choices[index]); expert >= 0) {
      picked[index] = values[index / k * experts + expert];
      spread[index / k * experts + expert] = gradient[index];
      ++counted[expert];
    }
  }
  EXPECT_EQ(device.read(taken), picked);
  EXPECT_EQ(device.read(dvalues), spread);
  EXPECT_EQ(device.read(counts), counted);
}

void checkSort(Device &device, const Values &choices, int64_t k, int first,
               int experts) {
  int64_t count = std::ssize(choices), rows = count / k;
  int64_t capacity = rows * std::min<int64_t>(k, experts);
  constexpr double untouched = -7;
  kernels::SortByExpert<Tensor> call{
      .choices = device.make(DType::I32, {rows, k}, choices),
      .range = first ? device.ints({1.0 * first, 1.0 * experts}) : Tensor(),
      .offsets = device.ints(Values(experts + 1, untouched)),
      .slots = device.ints(Values(capacity, untouched)),
      .places = device.make(DType::I32, {rows, k}, Values(count, untouched))};
  device.launch(call);

  Values offsets = {0}, slots, places(count, -1);
  for (int expert = first; expert < first + experts; ++expert) {
    for (int slot = 0; slot < count; ++slot) {
      if (choices[slot] == expert && std::ssize(slots) < capacity) {
        places[slot] = static_cast<double>(slots.size());
        slots.push_back(slot);
      }
    }
    offsets.push_back(static_cast<double>(slots.size()));
  }
  slots.resize(capacity, untouched);
  EXPECT_EQ(device.read(call.offsets), offsets);
  EXPECT_EQ(device.read(call.slots), slots);
  EXPECT_EQ(device.read(call.places), places);
}

TEST_P(Conformance, SortByExpertIsStable) {
  checkSort(device, drawChoices(1501, 3, 6), 3, 0, 7);
  checkSort(device, drawChoices(50, 4, 12), 4, 6, 3);
}

TEST_P(Conformance, SortByExpertAtTheExtremes) {
  checkSort(device, Values(70, 5), 1, 4, 4);
  checkSort(device, Values(70, -1), 2, 0, 4);
  checkSort(device, Values(70, 1), 2, 4, 4);
  // Choosing an expert twice is against the rules, but must not overflow.
  checkSort(device, Values(70, 4), 2, 4, 1);
}

} // namespace
} // namespace sprun
