// The option `device` of the passes that depend on the hardware.

#ifndef SPCC_LIB_DIALECT_PLAN_TRANSFORMS_DEVICEOPTION_H
#define SPCC_LIB_DIALECT_PLAN_TRANSFORMS_DEVICEOPTION_H

#include "spcc/Cost/Hardware.h"
#include "support/Error.h"

#include "mlir/IR/Diagnostics.h"

namespace spcc::plan {

/// Reads `device`, unless the pipeline has given the pass its hardware.
inline mlir::LogicalResult findHardware(std::optional<Hardware> &hardware,
                                        const std::string &device,
                                        mlir::MLIRContext *context) {
  try {
    if (!hardware)
      hardware = Hardware::find(device);
    return mlir::success();
  } catch (const sprun::Error &error) {
    return emitError(mlir::UnknownLoc::get(context), error.what());
  }
}

} // namespace spcc::plan

#endif // SPCC_LIB_DIALECT_PLAN_TRANSFORMS_DEVICEOPTION_H
