#ifndef SPCC_DIALECT_PLAN_TRANSFORMS_PASSES_H
#define SPCC_DIALECT_PLAN_TRANSFORMS_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace spcc::plan {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "spcc/Dialect/Plan/Transforms/Passes.h.inc"

} // namespace spcc::plan

#endif // SPCC_DIALECT_PLAN_TRANSFORMS_PASSES_H
