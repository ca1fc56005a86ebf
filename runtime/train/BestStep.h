// The evaluation with the least loss, for --keep-best and --patience.

#ifndef SPRUN_TRAIN_BESTSTEP_H
#define SPRUN_TRAIN_BESTSTEP_H

#include "support/Files.h"
#include "world/World.h"

namespace sprun {

struct BestStep {
  /// 0 before the first evaluation.
  int64_t step = 0;
  /// The evaluations after it.
  int64_t laterEvaluations = 0;
};

/// The run's log of evaluations is the one record of them, so a resumed run
/// finds the same step. The root reads it. All ranks call this together.
BestStep findBestStep(const Path &log, World &world);

} // namespace sprun

#endif // SPRUN_TRAIN_BESTSTEP_H
