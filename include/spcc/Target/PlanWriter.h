#ifndef SPCC_TARGET_PLANWRITER_H
#define SPCC_TARGET_PLANWRITER_H

#include "plan/Plan.h"
#include "spcc/Cost/Hardware.h"
#include "spcc/Dialect/Plan/IR/PlanOps.h"

#include "mlir/IR/BuiltinOps.h"

#include <map>
#include <string>

namespace spcc {

/// The options that a plan records, `target` among them.
using PlanOptions = std::map<std::string, std::string>;

/// The plan of an allocated module. The hardware decides which launches leave
/// room for a collective.
sprun::Plan buildPlan(mlir::ModuleOp module, const PlanOptions &options,
                      const Hardware &hardware);

/// A program as a plan would have it, for the analyses that the runtime has
/// too. A buffer that has no offset yet starts at 0.
struct DraftProgram {
  sprun::Program program;
  std::vector<sprun::schema::Buffer> buffers;
  /// The op of each instruction, and of each buffer.
  llvm::SmallVector<mlir::Operation *> instructionOps;
  llvm::SmallVector<plan::BufferOp> bufferOps;
};

DraftProgram draftProgram(plan::ProgramOp program);

} // namespace spcc

#endif // SPCC_TARGET_PLANWRITER_H
