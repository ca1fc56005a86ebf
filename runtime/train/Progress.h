// What a run tells people and scripts as it goes.

#ifndef SPRUN_TRAIN_PROGRESS_H
#define SPRUN_TRAIN_PROGRESS_H

#include "data/Packer.h"
#include "train/PairMetrics.h"

namespace sprun {

struct StepResult {
  int64_t step;
  double loss, gradNorm, learningRate;
  DataCounts totals;
  double seconds;
  PairMetrics ranking;
};

/// A line of metrics.jsonl.
std::string formatMetrics(const StepResult &result);

/// `pace` is the mean seconds of a step.
std::string formatProgress(const StepResult &result,
                           std::optional<int64_t> steps, double pace);

std::string formatProfile(const Executor::Profile &profile);

} // namespace sprun

#endif // SPRUN_TRAIN_PROGRESS_H
