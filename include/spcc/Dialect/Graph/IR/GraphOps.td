#ifndef SPCC_GRAPH_OPS_TD
#define SPCC_GRAPH_OPS_TD

include "mlir/IR/SymbolInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"
include "spcc/Dialect/Graph/IR/GraphBase.td"
include "spcc/Dialect/Graph/IR/GraphInterfaces.td"

class Graph_Op<string mnemonic, list<Trait> traits = []>
    : Op<Graph_Dialect, mnemonic, traits>;

// An op that a rank computes from its own blocks.
class Graph_ComputeOp<string mnemonic, list<Trait> traits = []>
    : Graph_Op<mnemonic, traits # [
          Pure, DeclareOpInterfaceMethods<ShardingRuleOpInterface>]> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

class Graph_DifferentiableOp<string mnemonic, list<Trait> traits = []>
    : Graph_ComputeOp<mnemonic, traits # [
          DeclareOpInterfaceMethods<GradientOpInterface>]>;

// An op that importers and users write.
class Graph_ForwardOp<string mnemonic, list<Trait> traits = []>
    : Graph_DifferentiableOp<mnemonic, traits # [UserWritable]>;

include "spcc/Dialect/Graph/IR/ProgramOps.td"
include "spcc/Dialect/Graph/IR/ModelOps.td"
include "spcc/Dialect/Graph/IR/PrimitiveOps.td"
include "spcc/Dialect/Graph/IR/LossOps.td"
include "spcc/Dialect/Graph/IR/TrainingOps.td"
include "spcc/Dialect/Graph/IR/Fp8Ops.td"
include "spcc/Dialect/Graph/IR/ExpertOps.td"
include "spcc/Dialect/Graph/IR/RecurrentOps.td"
include "spcc/Dialect/Graph/IR/ShardingOps.td"
include "spcc/Dialect/Graph/IR/MemoryOps.td"
include "spcc/Dialect/Graph/IR/RegionOps.td"

#endif // SPCC_GRAPH_OPS_TD
