// Where a rank stands among the others.

#ifndef SPRUN_PLAN_MESH_H
#define SPRUN_PLAN_MESH_H

#include "plan/Plan.h"

namespace sprun {

using AxisNames = std::span<const std::string>;

/// A rank's block of a global tensor.
struct Block {
  Shape start;
  /// Without padding, so at most the block's shape.
  Shape extent;
  /// The row-major run of the padded block that the rank holds, which is all of
  /// it but under ZeRO, and the index in the shard's view of that run's first.
  int64_t first = 0, count = 0, place = 0;
};

class Mesh {
public:
  explicit Mesh(const Plan &plan);

  int rankCount() const { return ranks; }
  bool hasAxis(std::string_view name) const;

  int groupSize(AxisNames names) const;
  /// The rank's index in its group along the axes.
  int indexOf(int rank, AxisNames names) const;
  /// The ranks of that group, by their index.
  std::vector<int> groupOf(int rank, AxisNames names) const;

  /// In bytes, with the rank's shift.
  int64_t offsetOf(const View &view, int rank) const;
  /// The byte after the last that any rank's view has.
  int64_t endOf(const View &view) const;
  Block blockOf(const Shard &shard, int rank) const;
  /// One rank for each distinct block, or part of one. `rank` is among them.
  std::vector<int> holdersOf(const Shard &shard, int rank = 0) const;
  /// The axes along which ranks hold the same elements.
  std::vector<std::string> replicaAxesOf(const Shard &shard) const;

private:
  struct Axis {
    std::string name;
    int size, stride;
  };

  const Axis &axis(std::string_view name) const {
    return *findNamed(axes, name);
  }

  std::vector<Axis> axes;
  int ranks = 1;
};

} // namespace sprun

#endif // SPRUN_PLAN_MESH_H
