// Opens a checkpoint that any mesh wrote. All ranks make every call together.

#ifndef SPRUN_CHECKPOINT_CHECKPOINTREADER_H
#define SPRUN_CHECKPOINT_CHECKPOINTREADER_H

#include "checkpoint/Manifest.h"
#include "exec/Executor.h"

#include <optional>

namespace sprun {

struct Checkpoint {
  Path folder;
  Manifest manifest;
};

/// Checks this rank's share of its files, and does not communicate.
Checkpoint openCheckpoint(const Path &folder, const World &world);

/// The newest whole one, or nothing if there is none at all. Tells `onDamage`
/// of each newer one, and refuses a folder where all are damaged.
std::optional<Checkpoint>
findCheckpoint(const Path &folder, World &world,
               const std::function<void(std::string_view)> &onDamage);

/// Refuses one whose trained parameters are not the plan's.
void checkParameters(const Checkpoint &checkpoint, const Plan &plan);

void restoreCheckpoint(const Checkpoint &checkpoint, const Plan &plan,
                       Executor &executor, World &world);

} // namespace sprun

#endif // SPRUN_CHECKPOINT_CHECKPOINTREADER_H
