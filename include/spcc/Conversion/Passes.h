#ifndef SPCC_CONVERSION_PASSES_H
#define SPCC_CONVERSION_PASSES_H

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace spcc {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "spcc/Conversion/Passes.h.inc"

} // namespace spcc

#endif // SPCC_CONVERSION_PASSES_H
