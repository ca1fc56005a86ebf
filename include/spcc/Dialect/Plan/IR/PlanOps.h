#ifndef SPCC_DIALECT_PLAN_IR_PLANOPS_H
#define SPCC_DIALECT_PLAN_IR_PLANOPS_H

#include "schema/kernels/KernelTable.h"
#include "spcc/Dialect/Graph/IR/Sharding.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/InferTypeOpInterface.h"

#include "spcc/Dialect/Plan/IR/PlanDialect.h.inc"
#include "spcc/Dialect/Plan/IR/PlanEnums.h.inc"
#include "spcc/Dialect/Plan/IR/PlanInterfaces.h.inc"

#define GET_TYPEDEF_CLASSES
#include "spcc/Dialect/Plan/IR/PlanTypes.h.inc"

#define GET_OP_CLASSES
#include "spcc/Dialect/Plan/IR/PlanOps.h.inc"

namespace spcc::plan {

inline ViewOp getViewOp(mlir::Value view) {
  return view.getDefiningOp<ViewOp>();
}

/// Null if the module has no program of that name.
inline ProgramOp findProgram(mlir::ModuleOp module, llvm::StringRef name) {
  for (auto program : module.getOps<ProgramOp>())
    if (program.getName() == name)
      return program;
  return nullptr;
}

/// In elements.
llvm::SmallVector<int64_t> getStrides(mlir::MemRefType layout);

inline int64_t getElementBytes(mlir::Type element) {
  return element.getIntOrFloatBitWidth() / 8;
}

} // namespace spcc::plan

#endif // SPCC_DIALECT_PLAN_IR_PLANOPS_H
