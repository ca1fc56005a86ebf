// What a run's mathematics depends on, and a resume must not change. The mesh,
// the device, the precision and the ways to save memory are not among it.

#ifndef SPRUN_TRAIN_RUNSETTINGS_H
#define SPRUN_TRAIN_RUNSETTINGS_H

#include "support/Json.h"
#include "train/Corpus.h"
#include "train/Course.h"

namespace sprun {

/// Of the rows' sequences, so in any order.
uint64_t addUpHashes(std::span<const Row> rows);

/// The course has taken no step yet.
Json describeRun(const Job &job, const Corpus &corpus, const Course &course);

/// Refuses what differs from the saved settings, unless --allow-changes is
/// given. `where` names them. Returns whether nothing does.
bool compareRuns(const Job &job, const Json &saved, const Json &now,
                 const Path &where);

/// Refuses a plan or first weights of another model than the saved settings'.
void compareModels(const Job &job, const Json &saved, const Path &where);

} // namespace sprun

#endif // SPRUN_TRAIN_RUNSETTINGS_H
