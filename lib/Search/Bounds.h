// Bounds on a candidate's memory and speed, which spare the search most of its
// compilations.

#ifndef SPCC_LIB_SEARCH_BOUNDS_H
#define SPCC_LIB_SEARCH_BOUNDS_H

#include "spcc/Search/Search.h"

namespace spcc {

int64_t getLocalBytes(mlir::RankedTensorType type, graph::MeshAttr mesh);

/// The least memory that a graph can take. It is known after the stage `fuse`,
/// at a small part of a compilation's cost.
struct MemoryFloor {
  explicit MemoryFloor(mlir::ModuleOp graph);

  int64_t total() const { return state + activations; }

  int64_t state = 0, activations = 0;
  /// The most that recomputing one layer's attention can save.
  int64_t attention = 0;
};

/// The most tokens per second that a plan could reach with any overlap, and
/// any --keep-gathered that is open. More recomputation only lowers that.
struct SpeedCeiling {
  SpeedCeiling(mlir::ModuleOp module, const PipelineOptions &options,
               const Request &request);

  double ownStage;
  /// Without ZeRO's own work, so that it holds for every lower stage.
  double lowerStages;
};

} // namespace spcc

#endif // SPCC_LIB_SEARCH_BOUNDS_H
