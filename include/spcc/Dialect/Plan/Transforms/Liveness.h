// When a program's buffers hold something.

#ifndef SPCC_DIALECT_PLAN_TRANSFORMS_LIVENESS_H
#define SPCC_DIALECT_PLAN_TRANSFORMS_LIVENESS_H

#include "spcc/Dialect/Plan/IR/PlanOps.h"

namespace spcc::plan {

struct LifeEvent {
  BufferOp buffer;
  bool isBirth;
  /// How many of the program's ops come before the one that it happens at.
  int64_t position;
};

/// The births and deaths of the program's own buffers, in order. A buffer that
/// another stream uses lives until the compute stream has waited for it, and an
/// output's lives to the end.
llvm::SmallVector<LifeEvent> getLifeEvents(ProgramOp program);

/// The end of the last buffer of an allocated module.
int64_t getArenaBytes(mlir::ModuleOp module);
/// The same for what its transfers keep on the host.
int64_t getHostBytes(mlir::ModuleOp module);

} // namespace spcc::plan

#endif // SPCC_DIALECT_PLAN_TRANSFORMS_LIVENESS_H
