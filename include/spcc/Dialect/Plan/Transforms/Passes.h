#ifndef SPCC_DIALECT_PLAN_TRANSFORMS_PASSES_H
#define SPCC_DIALECT_PLAN_TRANSFORMS_PASSES_H

#include "spcc/Cost/Hardware.h"

#include "mlir/IR/BuiltinOps.h"
#include "mlir/Pass/Pass.h"

namespace spcc::plan {

#define GEN_PASS_DECL
#define GEN_PASS_REGISTRATION
#include "spcc/Dialect/Plan/Transforms/Passes.h.inc"

/// A plan has each tile's instructions, so its size grows with their number.
constexpr int64_t maxTiles = 4096;

/// For hardware that the caller has already read, in place of `device`.
std::unique_ptr<mlir::Pass> createFillWaitsPass(const Hardware &hardware,
                                                bool keepsLaunches);
std::unique_ptr<mlir::Pass> createApplyWinnersPass(const Hardware &hardware);
/// Without `hardware`, the pass assumes H100s.
std::unique_ptr<mlir::Pass> createNarrowGradientsPass(const Hardware &hardware);

} // namespace spcc::plan

#endif // SPCC_DIALECT_PLAN_TRANSFORMS_PASSES_H
