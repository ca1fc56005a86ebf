// Machine code for the kernels that a plan declares.

#ifndef SPCC_CODEGEN_CODEGEN_H
#define SPCC_CODEGEN_CODEGEN_H

#include "plan/Plan.h"

#include "mlir/IR/BuiltinOps.h"

namespace spcc {

/// Gives `plan` the module's plan.kernel ops, with PTX for a GPU or else code
/// for each x86 instruction set.
void addGeneratedKernels(mlir::ModuleOp module, sprun::Plan &plan);

} // namespace spcc

#endif // SPCC_CODEGEN_CODEGEN_H
