#ifndef SPCC_TARGET_PLANWRITER_H
#define SPCC_TARGET_PLANWRITER_H

#include "mlir/IR/BuiltinOps.h"

#include <map>
#include <string>

namespace spcc {

/// The options that a plan records, `target` among them.
using PlanOptions = std::map<std::string, std::string>;

/// The bytes of the plan file for an allocated module. They have passed the
/// checks that the runtime makes at load.
std::string writePlan(mlir::ModuleOp module, const PlanOptions &options);

} // namespace spcc

#endif // SPCC_TARGET_PLANWRITER_H
