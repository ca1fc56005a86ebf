// Brings an evaluation's log-probabilities from columns back to records.

#ifndef SPRUN_ENGINE_TOKENSCORES_H
#define SPRUN_ENGINE_TOKENSCORES_H

#include "data/TargetSource.h"
#include "data/TrainingTask.h"
#include "exec/Executor.h"
#include "plan/Mesh.h"
#include "world/World.h"

namespace sprun {

/// All ranks call this together, after the program `evaluate`. The root adds to
/// the entry of each run's record.
void gatherTokenScores(std::span<const TargetRun> runs, int64_t topK,
                       const Mesh &mesh, Executor &device, World &world,
                       std::vector<RecordScore> &scores);

} // namespace sprun

#endif // SPRUN_ENGINE_TOKENSCORES_H
