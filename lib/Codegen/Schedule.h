// How a device's threads share a kernel's domain.

#ifndef SPCC_LIB_CODEGEN_SCHEDULE_H
#define SPCC_LIB_CODEGEN_SCHEDULE_H

#include "spcc/Dialect/Plan/IR/PlanOps.h"

namespace spcc::codegen {

constexpr int64_t warpThreads = 32, mostBlockThreads = 256;

/// A row is the domain's last dimension. An item of work is a segment of one
/// row or, in a kernel that has sums, of all the rows that add up to one part.
///
/// The order of a reduction depends on the row's width alone, so it gives the
/// same bits in whichever kernel it is fused.
struct Schedule {
  static Schedule of(plan::KernelOp kernel, bool isGpu);

  /// What a launch counts: a GPU's blocks, or a CPU's items.
  int64_t countTasks() const {
    return blockThreads ? llvm::divideCeilSigned(items * team, blockThreads)
                        : items;
  }

  /// The elements in a vector, and in a segment.
  int64_t lanes, segment;
  /// 2 under RoPE, where a thread takes a vector of each half of a row at once.
  int64_t halves;
  /// The threads that share an item, a power of two.
  int64_t team;
  /// What the first dimension is summed down to. If nothing is, its extent.
  int64_t parts;
  int64_t items;
  /// 0 on a CPU.
  int64_t blockThreads;
  bool prefetches = false;
};

} // namespace spcc::codegen

#endif // SPCC_LIB_CODEGEN_SCHEDULE_H
