// The learning rate and the other settings of each optimizer step.

#ifndef SPRUN_TRAIN_SCHEDULE_H
#define SPRUN_TRAIN_SCHEDULE_H

#include "engine/UpdateSettings.h"
#include "options/CommandOptions.h"

namespace sprun {

/// Steps count from 1. The rates are those of transformers' schedules, so a
/// warm-up starts at 0 and a decay stops one step short of its end.
class Schedule {
public:
  /// Without a count of steps, the default is a constant rate.
  Schedule(const ScheduleOptions &options, std::optional<int64_t> stepCount);

  UpdateSettings settingsAt(int64_t step) const {
    UpdateSettings settings = peak;
    settings.learningRate = learningRate(step);
    return settings;
  }

private:
  double learningRate(int64_t step) const;

  /// With the peak learning rate.
  UpdateSettings peak;
  double floor;
  /// The rate rises from `start`, and decays in the last `decay` steps.
  double start = 0;
  int64_t steps, warmup, decay = 0;
  choice::DecayShape shape = choice::DecayShape::Cosine;
};

} // namespace sprun

#endif // SPRUN_TRAIN_SCHEDULE_H
