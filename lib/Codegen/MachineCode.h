// From loops to bytes, through LLVM.

#ifndef SPCC_LIB_CODEGEN_MACHINECODE_H
#define SPCC_LIB_CODEGEN_MACHINECODE_H

#include "InstructionSet.h"
#include "plan/Plan.h"

#include "mlir/IR/BuiltinOps.h"

namespace spcc::codegen {

/// PTX for a GPU, or else an ELF object. `entries` is used up.
std::string compileEntries(mlir::ModuleOp entries, const InstructionSet &set);

/// Lays an x86 object's code and constants out as one block that runs at any
/// address, so the runtime needs no linker.
sprun::schema::CodeT linkObject(llvm::StringRef object, size_t kernels);

} // namespace spcc::codegen

#endif // SPCC_LIB_CODEGEN_MACHINECODE_H
