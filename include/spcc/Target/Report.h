// What a plan will need, for people and for scripts.

#ifndef SPCC_TARGET_REPORT_H
#define SPCC_TARGET_REPORT_H

#include "spcc/Dialect/Plan/IR/PlanOps.h"

#include <map>

namespace spcc {

struct Report {
  /// Collectives of one kind over the same axes.
  struct Traffic {
    plan::CollectiveKind kind;
    graph::AxesAttr axes;
    int64_t count = 0;
    int64_t bytes = 0;
  };

  /// The model's own, without adapters; and all that get a gradient.
  int64_t parameters = 0, trainedParameters = 0;
  graph::MeshAttr mesh;
  /// Null for a graph with no attention.
  graph::DealAttr deal;
  /// The size of the arena.
  int64_t deviceBytes = 0;
  /// What is live when the most is. The rest of the arena is holes.
  std::map<plan::BufferKind, int64_t> peakBytes;
  /// What one rank sends over one micro-batch and one update.
  llvm::SmallVector<Traffic> collectives;
};

Report buildReport(mlir::ModuleOp module);

std::string formatJson(const Report &report);
std::string formatSummary(const Report &report);
/// "parameters 1.00 GiB, gradients 2.00 GiB, ...".
std::string formatMemory(const Report &report);

} // namespace spcc

#endif // SPCC_TARGET_REPORT_H
