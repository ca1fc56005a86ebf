#include "train/Schedule.h"

#include "support/Error.h"
#include "support/Text.h"

#include <cmath>
#include <numbers>

namespace sprun {

static int64_t readWarmup(const ScheduleOptions &options, int64_t steps) {
  if (chooseOne(options.warmup, options.warmupRatio) != &options.warmupRatio)
    return *options.warmup;
  return static_cast<int64_t>(
      std::ceil(*options.warmupRatio * static_cast<double>(steps)));
}

static UpdateSettings readOptimizer(const ScheduleOptions &options) {
  for (const auto *beta : {&options.adamBeta1, &options.adamBeta2})
    if (**beta == 1)
      throw badInput("{}: must be below 1", beta->origin());
  // A weight that has had no gradient would become 0 / 0.
  if (*options.adamEpsilon < std::numeric_limits<float>::min())
    throw badInput("{}: must be above 0 in f32", options.adamEpsilon.origin());
  return {*options.lr,          *options.adamBeta1,   *options.adamBeta2,
          *options.adamEpsilon, *options.weightDecay, *options.clip};
}

static double readFloor(const ScheduleOptions &options) {
  if (chooseOne(options.minLr, options.minLrRatio) == &options.minLrRatio)
    return *options.minLrRatio * *options.lr;
  if (*options.minLr > *options.lr)
    throw badInput("--min-lr {} is above --lr {}", *options.minLr, *options.lr);
  return *options.minLr;
}

static void checkDecayOptions(const ScheduleOptions &options) {
  bool isWsd = *options.schedule == choice::Schedule::Wsd;
  if (isWsd && !options.decaySteps)
    throw badInput("{}: wsd needs --decay-steps", options.schedule.origin());
  for (const AnyOption *option : std::array<const AnyOption *, 2>{
           &options.decaySteps, &options.decayShape})
    if (option->given() && !isWsd)
      throw badInput("{} is for --schedule wsd", option->origin());
}

Schedule::Schedule(const ScheduleOptions &options,
                   std::optional<int64_t> stepCount)
    : peak(readOptimizer(options)), floor(readFloor(options)),
      steps(stepCount.value_or(0)), warmup(readWarmup(options, steps)) {
  checkDecayOptions(options);
  choice::Schedule kind = stepCount || options.schedule.given()
                              ? *options.schedule
                              : choice::Schedule::Constant;
  if (!stepCount &&
      (kind != choice::Schedule::Constant || *options.warmupRatio > 0))
    throw badInput("a decay or --warmup-ratio needs the number of steps, which "
                   "a stream does not tell. Give --steps.");
  if (kind == choice::Schedule::Linear)
    shape = choice::DecayShape::Linear;
  if (kind != choice::Schedule::Constant)
    decay = steps - warmup;
  if (kind != choice::Schedule::Wsd)
    return;
  if (*options.decaySteps > decay)
    throw badInput("{} is {}, but the run has only {} after its warm-up",
                   options.decaySteps.origin(), *options.decaySteps,
                   formatCount(std::max<int64_t>(decay, 0), "step"));
  decay = *options.decaySteps;
  shape = *options.decayShape;
  start = floor;
}

double Schedule::learningRate(int64_t step) const {
  int64_t done = step - 1;
  double rate = peak.learningRate;
  if (done < warmup)
    return start + (rate - start) * static_cast<double>(done) /
                       static_cast<double>(warmup);
  if (decay <= 0 || done < steps - decay)
    return rate;
  double progress =
      static_cast<double>(done - (steps - decay)) / static_cast<double>(decay);
  double share = shape == choice::DecayShape::Linear ? 1 - progress
                 : shape == choice::DecayShape::Sqrt
                     ? 1 - std::sqrt(progress)
                     : (1 + std::cos(std::numbers::pi * progress)) / 2;
  return floor + (rate - floor) * share;
}

} // namespace sprun
