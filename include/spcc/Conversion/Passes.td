#ifndef SPCC_CONVERSION_PASSES_TD
#define SPCC_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def GraphToPlanPass : Pass<"graph-to-plan", "::mlir::ModuleOp"> {
  let summary = "Turn ops on global tensors into one rank's launches";
  let dependentDialects = ["::spcc::plan::PlanDialect"];
  let options = [
    Option<"lossTile", "loss-tile", "int64_t", "1024",
           "Targets whose logits exist at one time">,
    Option<"target", "target", "std::string", "\"cpu\"",
           "The device, whose kernels decide the sizes of workspaces">,
    Option<"chunks", "chunks", "int64_t", "1",
           "The most parts into which a collective of activations is cut">];
}

#endif // SPCC_CONVERSION_PASSES_TD
