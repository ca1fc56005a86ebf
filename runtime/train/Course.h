// The steps of a run: the global batch of each, and how many there are.

#ifndef SPRUN_TRAIN_COURSE_H
#define SPRUN_TRAIN_COURSE_H

#include "data/MicroBatches.h"
#include "options/CommandOptions.h"
#include "support/Json.h"
#include "world/World.h"

namespace sprun {

/// All ranks make every call together.
class Course {
public:
  /// `savedGlobalBatch`, unless 0, is the default of --global-batch.
  Course(const TrainOptions &options, const BatchShape &shape,
         WindowSource &source, World &world, int64_t savedGlobalBatch);

  int64_t rowsPerStep() const { return globalBatch; }

  /// Nothing for a stream without --steps. With them, it may still end sooner.
  /// Nothing, too, for more epochs than can be counted.
  std::optional<int64_t> stepCount() const { return steps; }
  /// In that last case, what tells one length of run from another. Else null.
  Json describeUncountedLength() const;

  /// Null after the last step.
  SharedBatch next();
  /// These two are about the batch that `next` gave last. The count includes
  /// it, and a stream has none.
  bool startsEpoch() const { return hasNewEpoch; }
  std::optional<double> epochsDone() const;

  /// Bad data in a stream ends the course, and is kept here rather than thrown,
  /// so that the steps before it can be exported.
  const std::optional<Error> &dataError() const { return error; }

  /// For the start of a run, from the first window.
  std::string describe() const;
  const Window &window() const { return loader.window(); }
  const DataCounts &epochCounts() const { return loader.counts(); }

private:
  std::optional<int64_t> countSteps(const TrainOptions &options) const;

  BatchShape shape;
  WindowSource &source;
  Loader loader;
  int64_t globalBatch, maxEpochs, maxSteps;
  /// How much of the last epoch is taken.
  double lastShare;
  std::optional<int64_t> steps;
  int64_t taken = 0;
  bool hasNewEpoch = false;
  std::optional<Error> error;
};

} // namespace sprun

#endif // SPRUN_TRAIN_COURSE_H
