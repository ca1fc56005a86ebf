// The settings that a run's result depends on, which a resumed run must keep.
// It may change the mesh, the device, the precision and the ways to save
// memory.

#ifndef SPRUN_TRAIN_RUNSETTINGS_H
#define SPRUN_TRAIN_RUNSETTINGS_H

#include "support/Json.h"
#include "train/Corpus.h"
#include "train/Course.h"

namespace sprun {

/// The setting that holds a `ReferenceChoice`'s fingerprint, unless that is
/// empty.
constexpr const char *referenceSetting = "reference";

/// A sum over the rows' sequences, so their order does not matter.
uint64_t addUpHashes(std::span<const Row> rows);

/// What `compareModels` needs of a checkpoint's settings.
Json describeModel(const Plan &plan, const WeightSource &weights);

/// The course must have taken no step yet.
Json describeRun(const TrainOptions &options, const Plan &plan,
                 const WeightSource &weights, const Corpus &corpus,
                 const Course &course);

/// The model, the mesh and every option, for people and for trackers.
Json describeJob(const TrainOptions &options, const Plan &plan,
                 const WeightSource &weights);

/// Returns whether the settings are the same, and unless `allowsChanges` throws
/// if they are not. `where` is the file of the saved ones.
bool compareRuns(const Json &saved, const Json &now, const Path &where,
                 bool allowsChanges);

/// Refuses a plan or first weights of another model than the saved settings'.
void compareModels(const Plan &plan, const WeightSource &weights,
                   const Json &saved, const Path &where);

} // namespace sprun

#endif // SPRUN_TRAIN_RUNSETTINGS_H
