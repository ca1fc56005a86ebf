#ifndef SPCC_GRAPH_PASSES_TD
#define SPCC_GRAPH_PASSES_TD

include "mlir/Pass/PassBase.td"

class GraphPass<string name> : Pass<"graph-" # name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::spcc::graph::GraphDialect"];
}

include "spcc/Dialect/Graph/Transforms/ModelPasses.td"
include "spcc/Dialect/Graph/Transforms/ShardingPasses.td"
include "spcc/Dialect/Graph/Transforms/TrainingPasses.td"
include "spcc/Dialect/Graph/Transforms/MemoryPasses.td"
include "spcc/Dialect/Graph/Transforms/FusionPasses.td"

#endif // SPCC_GRAPH_PASSES_TD
