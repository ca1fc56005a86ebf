// Between ranks' blocks and whole tensors.

#ifndef SPRUN_EXEC_SHARDS_H
#define SPRUN_EXEC_SHARDS_H

#include "exec/Executor.h"

namespace sprun {

/// Elements that follow each other both in a tensor and in a block of it.
struct Run {
  /// Row-major indices of the first, in the tensor and among the block's
  /// `count` elements.
  int64_t global, local;
  int64_t count;
};

/// Elements that follow each other in a tensor, and the rank that wants them.
struct Stretch {
  int rank;
  int64_t start, count;
};

/// What the block has of its padded elements from `first` up to `end`.
Block narrowBlock(Block block, int64_t first, int64_t end);

/// Visits the rank's part of a tensor a few MiB at a time, each as a block and
/// the view of it.
void forEachPiece(
    const Shard &shard, const Block &block,
    const std::function<void(const Block &, const View &)> &visit);

/// Visits the block in as few runs as can be, leaving out its padding.
void forEachRun(const Shard &shard, const Block &block,
                const std::function<void(Run)> &visit);

/// Gives the rank its part of a tensor. `read` has the values from a row-major
/// index on.
void fillShard(const Shard &shard, const Mesh &mesh, Executor &executor,
               int rank,
               const std::function<void(int64_t, std::span<float>)> &read);

/// Fills `values` on the rank that wants a stretch of an f32 tensor, from the
/// replica that it is part of. All ranks call this together.
void gatherStretch(const Shard &shard, const Mesh &mesh, Executor &executor,
                   World &world, const Stretch &stretch,
                   std::span<float> values);

/// Takes a run of a tensor's values, and the row-major index of the first.
using RunSink = std::function<void(int64_t, std::span<const float>)>;

/// Shows the root all of an f32 tensor, a few MiB at a time. All ranks call
/// this together.
void gatherToRoot(const Shard &shard, const Mesh &mesh, Executor &executor,
                  World &world, const RunSink &visit);

} // namespace sprun

#endif // SPRUN_EXEC_SHARDS_H
