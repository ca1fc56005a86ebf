// Writes whole tensors from the ranks' blocks.

#ifndef SPRUN_ENGINE_TENSORFILE_H
#define SPRUN_ENGINE_TENSORFILE_H

#include "exec/Shards.h"
#include "model/WeightSource.h"
#include "plan/StoredTensors.h"

#include <list>

namespace sprun {

/// Fills `values` with a stretch of a trained parameter, on the rank that wants
/// it. All ranks call it together, and the others give no room.
using StretchSource = std::function<void(const Parameter &, const Stretch &,
                                         std::span<float> values)>;

/// The tensors of a file, or of a model's shards.
struct TensorList {
  void add(TensorSpec spec, Parts from) {
    parts[spec.name] = std::move(from);
    specs.push_back(std::move(spec));
  }

  /// One that is a `TensorSpec::copyOf` needs no parts.
  std::vector<TensorSpec> specs;
  /// By the tensor's name in the file.
  std::map<std::string, Parts> parts;
};

struct TensorFile {
  Path path;
  std::span<const TensorSpec> tensors;
  /// The rank that writes it.
  int writer = 0;
};

struct TensorSources {
  const Plan &plan;
  const TensorList &list;
  StretchSource trained;
  /// Frozen parameters are read from these, and merged with their adapters.
  /// Null if the values are gradients.
  const WeightSource *weights = nullptr;
};

/// The ranks write at the same time, each a few MiB at a time. Returns this
/// rank's files, which it must commit. All ranks call this together.
std::list<SafetensorsWriter> writeTensors(World &world,
                                          std::span<const TensorFile> files,
                                          const TensorSources &sources);

/// The ranks that see the same `folder` as the root, which is the first of
/// them. All ranks call this together.
std::vector<int> findRanksSharing(World &world, const Path &folder);

} // namespace sprun

#endif // SPRUN_ENGINE_TENSORFILE_H
