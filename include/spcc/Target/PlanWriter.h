#ifndef SPCC_TARGET_PLANWRITER_H
#define SPCC_TARGET_PLANWRITER_H

#include "plan/Plan.h"
#include "spcc/Cost/Hardware.h"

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

} // namespace spcc

#endif // SPCC_TARGET_PLANWRITER_H
