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
  struct Origin {
    Parts parts;
    /// For one part of one expert: where it starts in its parameter.
    int64_t start = 0;
    /// For fused experts that are not in their parameter's order.
    std::optional<ExpertLayout> order;
  };

  /// Adds what a checkpoint has for the parts: one tensor, or with experts
  /// maybe many. Experts have the layout that `weights` give, or else the
  /// model's.
  void add(const std::string &name, StoredType type, const Parts &parts,
           const WeightSource *weights = nullptr);

  /// One that is a `TensorSpec::copyOf` needs no origin.
  std::vector<TensorSpec> specs;
  /// By the tensor's name in the file.
  std::map<std::string, Origin> origins;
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
