// When a program's buffers hold something.

#ifndef SPCC_DIALECT_PLAN_TRANSFORMS_LIVENESS_H
#define SPCC_DIALECT_PLAN_TRANSFORMS_LIVENESS_H

#include "spcc/Dialect/Plan/IR/PlanOps.h"

namespace spcc::plan {

struct LifeEvent {
  BufferOp buffer;
  bool isBirth;
};

/// The births and deaths of the program's own buffers, in order. A buffer that
/// a collective uses lives until the compute stream has waited for it, and an
/// output's lives to the end.
llvm::SmallVector<LifeEvent> getLifeEvents(ProgramOp program);

/// The end of the last buffer of an allocated module.
int64_t getArenaBytes(mlir::ModuleOp module);

} // namespace spcc::plan

#endif // SPCC_DIALECT_PLAN_TRANSFORMS_LIVENESS_H
