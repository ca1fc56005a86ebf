// The functions that the runtime calls.

#ifndef SPCC_LIB_CODEGEN_ENTRIES_H
#define SPCC_LIB_CODEGEN_ENTRIES_H

#include "InstructionSet.h"

#include "mlir/IR/BuiltinOps.h"

namespace spcc::codegen {

/// A module with a function of loops on vectors for each plan.kernel in
/// `source`. A CPU's takes the operands' addresses and a range of items. A
/// GPU's takes the addresses, by value, and finds its item from its thread's
/// index.
mlir::OwningOpRef<mlir::ModuleOp> buildEntries(mlir::ModuleOp source,
                                               const InstructionSet &set);

} // namespace spcc::codegen

#endif // SPCC_LIB_CODEGEN_ENTRIES_H
