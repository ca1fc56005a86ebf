#ifndef SPCC_PLAN_PASSES_TD
#define SPCC_PLAN_PASSES_TD

include "mlir/Pass/PassBase.td"

def SchedulePass : Pass<"plan-schedule", "::mlir::ModuleOp"> {
  let summary = "Move collectives to their own stream, ordered by events";
}

def AllocatePass : Pass<"plan-allocate", "::mlir::ModuleOp"> {
  let summary = "Give every buffer an offset in one arena";
}

#endif // SPCC_PLAN_PASSES_TD
