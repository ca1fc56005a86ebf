// Mathematical functions as plain arithmetic.

#ifndef SPCC_LIB_CODEGEN_EXPAND_H
#define SPCC_LIB_CODEGEN_EXPAND_H

#include "InstructionSet.h"
#include "spcc/Dialect/Plan/IR/PlanOps.h"

namespace spcc::codegen {

/// Leaves only ops that the instruction set has, so the code calls no library.
void expandFunctions(plan::KernelOp kernel, const InstructionSet &set);

} // namespace spcc::codegen

#endif // SPCC_LIB_CODEGEN_EXPAND_H
