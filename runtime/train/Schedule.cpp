#include "train/Schedule.h"

#include "support/Error.h"

#include <cmath>
#include <numbers>

namespace sprun {

static int64_t readWarmup(const Options &options, int64_t steps) {
  if (options.chooseOne("warmup", "warmup-ratio") != "warmup-ratio")
    return options.integer("warmup");
  return static_cast<int64_t>(
      std::ceil(options.real("warmup-ratio") * static_cast<double>(steps)));
}

Schedule::Schedule(const Options &options, std::optional<int64_t> stepCount)
    : shape(stepCount || options.given("schedule") ? options.text("schedule")
                                                   : "constant"),
      steps(stepCount.value_or(0)), warmup(readWarmup(options, steps)),
      peak(options.real("lr")), floor(options.real("min-lr")),
      weightDecay(options.real("weight-decay")), clip(options.real("clip")) {
  if (!stepCount && (shape != "constant" || options.real("warmup-ratio") > 0))
    throw badInput("a decay or --warmup-ratio needs the number of steps, which "
                   "a stream does not tell. Give --steps.");
  if (floor > peak)
    throw badInput("--min-lr {} is above --lr {}", floor, peak);
}

double Schedule::learningRate(int64_t step) const {
  int64_t done = step - 1;
  if (done < warmup)
    return peak * static_cast<double>(done) / static_cast<double>(warmup);
  if (shape == "constant")
    return peak;
  double progress =
      static_cast<double>(done - warmup) / static_cast<double>(steps - warmup);
  double share = shape == "linear"
                     ? 1 - progress
                     : (1 + std::cos(std::numbers::pi * progress)) / 2;
  return floor + (peak - floor) * share;
}

OptimizerSettings Schedule::settings(int64_t step, int64_t skipped) const {
  int64_t updates = step - skipped;
  constexpr double beta1 = 0.9, beta2 = 0.999;
  return {.learningRate = static_cast<float>(learningRate(step)),
          .firstRate = static_cast<float>(1 - beta1),
          .secondRate = static_cast<float>(1 - beta2),
          .epsilon = 1e-8F,
          .weightDecay = static_cast<float>(weightDecay),
          .clip = static_cast<float>(clip),
          .firstCorrection = static_cast<float>(1 - std::pow(beta1, updates)),
          .secondCorrection = static_cast<float>(1 - std::pow(beta2, updates))};
}

} // namespace sprun
