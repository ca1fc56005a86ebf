#include "Device.h"

namespace sprun {
namespace {

// Two rows of slots: a pair and three ranked answers, and then one far pair.
TEST_P(Conformance, RankingLossAndItsGradient) {
  constexpr double weight = 0.2, scale = 0.5;
  constexpr int64_t rows = 2, slots = 6;
  Values planes;
  for (const Values &plane : std::vector<Values>{{0, 1, 0, 1, 2, 0},
                                                 {1, 0, 2, 1, 0, 0},
                                                 Values(slots, weight),
                                                 Values(slots, scale),
                                                 {0, 1, 0, 0, 0, 0},
                                                 {1, 0, 0, 0, 0, 0},
                                                 Values(slots, weight),
                                                 Values(slots, scale)})
    planes.insert(planes.end(), plane.begin(), plane.end());
  const std::pair<int, int> pairs[] = {{0, 1}, {2, 3}, {2, 4}, {3, 4}, {6, 7}};
  Array rankings = device.make(DType::F32, {rows, 4, slots}, planes);
  Values drawn = device.random(DType::F32, {rows, slots}).values;
  drawn[6] = -400;
  Array scores = device.make(DType::F32, {rows, slots}, drawn);
  Array reference = device.random(DType::F32, {rows, slots});

  for (bool hasReference : {false, true}) {
    auto one = [&] { return device.make(DType::F32, {1}, {1}); };
    kernels::RankingLoss<Tensor> call{
        .scores = scores,
        .rankings = rankings,
        .reference = hasReference ? Tensor(reference) : Tensor(),
        .loss = one(),
        .accuracy = one(),
        .margin = one(),
        .rewards = device.nans(DType::F32, {rows, slots}),
        .chosen = hasReference ? Tensor(one()) : Tensor(),
        .rejected = hasReference ? Tensor(one()) : Tensor()};
    kernels::RankingLossGrad<Tensor> backward{
        .scores = scores,
        .rankings = rankings,
        .reference = call.reference,
        .gradient = device.nans(DType::F32, {rows, slots})};
    device.launch(call);
    device.launch(backward);

    double slope = hasReference ? -scale : scale;
    Values rewards(rows * slots), gradient(rows * slots);
    for (int64_t slot = 0; slot < rows * slots; ++slot)
      rewards[slot] = slope * (scores[slot] - hasReference * reference[slot]);
    double loss = 1, accuracy = 1, margin = 1, chosen = 1, rejected = 1;
    for (auto [better, worse] : pairs) {
      double lead = rewards[better] - rewards[worse];
      loss += weight * std::log(1 + std::exp(-lead));
      accuracy += weight * (lead > 0);
      margin += weight * lead;
      chosen += weight * rewards[better];
      rejected += weight * rewards[worse];
      gradient[better] -= weight * slope / (1 + std::exp(lead));
      gradient[worse] += weight * slope / (1 + std::exp(lead));
    }
    device.expectNear(call.rewards, rewards);
    device.expectNear(backward.gradient, gradient);
    device.expectNear(call.loss, {loss});
    device.expectNear(call.accuracy, {accuracy});
    device.expectNear(call.margin, {margin});
    if (hasReference) {
      device.expectNear(call.chosen, {chosen});
      device.expectNear(call.rejected, {rejected});
    }
  }
}

} // namespace
} // namespace sprun
