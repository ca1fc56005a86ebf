// Results as lines, for people and for scripts.

#ifndef SPRUN_TRAIN_LOG_PROGRESS_H
#define SPRUN_TRAIN_LOG_PROGRESS_H

#include "engine/Engine.h"
#include "support/JsonLine.h"

namespace sprun {

/// A step's result, and what the training loop knows of it.
struct StepReport : StepResult {
  double learningRate, seconds;
  /// A rank's operations per second, or 0 if that is not known.
  double peakRate;
  /// The epochs done, with this step. A stream has no count.
  std::optional<double> epoch;

  double tokenRate() const {
    return static_cast<double>(totals.tokens) / seconds;
  }
  double operationRate() const { return operations / seconds; }
};

struct Evaluation {
  Metrics metrics;
  DataCounts counts;
};

/// For metrics.jsonl.
JsonFields listFields(const StepReport &report);
/// For eval.jsonl, and for `sprun eval`.
JsonFields listFields(const Evaluation &evaluation);

/// "loss 0.6931", and any other metrics after it.
std::string formatMetrics(const Metrics &metrics);

/// `pace` is the mean seconds of a step.
std::string formatProgress(const StepReport &report,
                           std::optional<int64_t> steps, double pace);

std::string formatProfile(const Executor::Profile &profile);

} // namespace sprun

#endif // SPRUN_TRAIN_LOG_PROGRESS_H
