#ifndef SPCC_PLAN_ENUMS_TD
#define SPCC_PLAN_ENUMS_TD

include "mlir/IR/EnumAttr.td"

def Plan_BufferKind : I32EnumAttr<"BufferKind", "what a buffer is for", [
    I32EnumAttrCase<"Parameters", 0, "parameters">,
    I32EnumAttrCase<"Gradients", 1, "gradients">,
    I32EnumAttrCase<"Optimizer", 2, "optimizer">,
    I32EnumAttrCase<"Activations", 3, "activations">,
    I32EnumAttrCase<"Communication", 4, "communication">,
    I32EnumAttrCase<"Workspace", 5, "workspace">,
    I32EnumAttrCase<"Experts", 6, "experts">]> {
  let cppNamespace = "::spcc::plan";
}

def Plan_CollectiveKind : I32EnumAttr<"CollectiveKind", "a collective", [
    I32EnumAttrCase<"AllToAll", 0, "all_to_all">,
    I32EnumAttrCase<"AllGather", 1, "all_gather">,
    I32EnumAttrCase<"ReduceScatter", 2, "reduce_scatter">,
    I32EnumAttrCase<"AllReduce", 3, "all_reduce">]> {
  let cppNamespace = "::spcc::plan";
}

def Plan_MicroBatches : I32EnumAttr<"MicroBatches", "some micro-batches of a step", [
    I32EnumAttrCase<"Every", 0, "every">,
    I32EnumAttrCase<"First", 1, "first">,
    I32EnumAttrCase<"Last", 2, "last">]> {
  let cppNamespace = "::spcc::plan";
}

def Plan_Stream : I32EnumAttr<"Stream", "a stream", [
    I32EnumAttrCase<"Compute", 0, "compute">,
    I32EnumAttrCase<"Communication", 1, "communication">,
    I32EnumAttrCase<"Copy", 2, "copy">,
    I32EnumAttrCase<"Network", 3, "network">]> {
  let cppNamespace = "::spcc::plan";
}

#endif // SPCC_PLAN_ENUMS_TD
