// The memory that a GPU needs beside a plan's arena, for the driver and NCCL.
// The compiler keeps it out of the budget, and the runtime compares it with
// what they really take.

#ifndef SPRUN_PLAN_RESERVE_H
#define SPRUN_PLAN_RESERVE_H

#include "plan/Mesh.h"

namespace sprun {

/// The most channels that the runtime lets a communicator have. Each has its
/// own buffers, and holds a multiprocessor while a collective runs.
constexpr int collectiveChannels = 16;

/// Ranks that run collectives together.
struct CollectiveGroup {
  /// In the order of their blocks.
  std::vector<int> ranks;
  /// An all-to-all connects every pair of ranks, and the others only
  /// neighbours.
  bool hasAllToAll = false;
};

/// The rank's groups in the order of first use, which is the same on all ranks.
std::vector<CollectiveGroup> listGroups(const Plan &plan, int rank);

/// On a CPU, every part is 0.
struct Reserve {
  /// The part of `driver` that is taken after the arena, for kernels and CUDA
  /// graphs.
  static constexpr int64_t late = 256 << 20;

  Reserve(Target target, int64_t jobRanks) : target(target), ranks(jobRanks) {}
  explicit Reserve(const Plan &plan);

  void addGroup(int64_t size, bool hasAllToAll);

  int64_t driver() const;
  int64_t nccl() const;
  int64_t total() const { return driver() + nccl(); }

private:
  Target target;
  int64_t ranks, buffers = 0;
};

} // namespace sprun

#endif // SPRUN_PLAN_RESERVE_H
