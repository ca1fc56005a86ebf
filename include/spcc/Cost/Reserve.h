#ifndef SPCC_COST_RESERVE_H
#define SPCC_COST_RESERVE_H

#include "schema/Target.h"

#include "mlir/IR/BuiltinOps.h"

namespace spcc {

/// What a device needs beside the arena of `module`, which is in the plan
/// dialect. runtime/plan/Reserve.h has the sizes.
int64_t getReserveBytes(mlir::ModuleOp module, sprun::Target target);

} // namespace spcc

#endif // SPCC_COST_RESERVE_H
