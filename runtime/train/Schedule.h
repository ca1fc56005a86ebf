// The learning rate and the other settings of each optimizer step.

#ifndef SPRUN_TRAIN_SCHEDULE_H
#define SPRUN_TRAIN_SCHEDULE_H

#include "options/Options.h"
#include "plan/TrainingContract.h"

namespace sprun {

/// Steps count from 1. The rates are those of transformers' schedules, so a
/// warm-up starts at 0 and a decay stops one step short of its end.
class Schedule {
public:
  /// Without a count of steps, the default is a constant rate.
  Schedule(const Options &options, std::optional<int64_t> stepCount);

  double learningRate(int64_t step) const;
  /// Adam's corrections leave out the `skipped` updates before the step.
  OptimizerSettings settings(int64_t step, int64_t skipped = 0) const;

private:
  std::string shape;
  int64_t steps, warmup;
  double peak, floor, weightDecay, clip;
};

} // namespace sprun

#endif // SPRUN_TRAIN_SCHEDULE_H
