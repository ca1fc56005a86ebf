// Clears a folder of the model that it holds, for an export to take its place.

#ifndef SPRUN_MODEL_OLDERMODEL_H
#define SPRUN_MODEL_OLDERMODEL_H

#include "model/WeightSource.h"
#include "support/Notify.h"

namespace sprun {

/// An export's weights have this after their names until all are on the disk.
constexpr std::string_view stagedSuffix = ".new";

/// Removes the weights first, so that a crash never leaves them beside another
/// model's config. A full model's files would mislead the loader of an adapter,
/// and the reverse, so both kinds go. `fresh` is about to be written.
void removeOlderModel(const Path &folder, const ModelFiles &fresh);

/// Removes what would hide a new model's weights or mix with them, which are
/// another export's shards, and those that a killed one had staged.
void removeOlderShards(const Path &folder, std::span<const Path> staged);

/// Names the files that stay, and that could be taken for the new model's.
void reportStrayFiles(const Path &folder, const ModelFiles &fresh,
                      const Notify &notify);

} // namespace sprun

#endif // SPRUN_MODEL_OLDERMODEL_H
