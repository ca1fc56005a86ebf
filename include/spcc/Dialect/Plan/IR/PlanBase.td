// The plan dialect, its enums and its types.

#ifndef SPCC_PLAN_BASE_TD
#define SPCC_PLAN_BASE_TD

include "spcc/Dialect/Graph/IR/GraphBase.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::spcc::plan";
  let summary = "What one rank does: buffers, launches and collectives";
  let description = [{
    Shapes are one rank's. Buffers at the top of the module last for the whole
    job; those in a program last from their first use to their last.
  }];
  let dependentDialects = ["::spcc::graph::GraphDialect"];
  let useDefaultTypePrinterParser = 1;
}

#endif // SPCC_PLAN_BASE_TD
