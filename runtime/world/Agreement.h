// Ranks that were given different things would hang, or train on nonsense.

#ifndef SPRUN_WORLD_AGREEMENT_H
#define SPRUN_WORLD_AGREEMENT_H

#include "world/World.h"

namespace sprun {

/// Refuses, on all ranks, a `value` that is not the same on all. `what` is how
/// a message names a rank's odd one: "other data".
void checkSame(World &world, std::string_view what, const std::string &value);

/// The same for settings, each a line that a message can show: "--lr 0.1".
void checkSameSettings(World &world, std::span<const std::string> settings);

/// Refuses the tasks of a Slurm step that MPI has not joined into one job.
void checkSlurmTasks(const World &world);

/// Whether this is the process that prints an error that all have.
bool speaksForJob(const World &world);

} // namespace sprun

#endif // SPRUN_WORLD_AGREEMENT_H
