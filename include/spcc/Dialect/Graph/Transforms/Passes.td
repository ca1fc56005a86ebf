#ifndef SPCC_GRAPH_PASSES_TD
#define SPCC_GRAPH_PASSES_TD

include "mlir/Pass/PassBase.td"

class GraphPass<string name> : Pass<"graph-" # name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::spcc::graph::GraphDialect"];
}

def AddAdaptersPass : GraphPass<"add-adapters"> {
  let summary = "Freeze the model, and give its linear layers LoRA's matrices";
  let options = [
    Option<"rank", "rank", "int64_t", "0", "Their rank; 0 changes nothing">,
    Option<"alpha", "alpha", "double", "1", "Their scale times their rank">,
    Option<"trainsHead", "trains-head", "bool", "false",
           "Leave the task's head to be trained in full">];
}

def SpecialisePass : GraphPass<"specialise"> {
  let summary = "Give a forward graph a job's shapes, precision and mesh";
  let options = [
    Option<"seqLen", "seq-len", "int64_t", "1", "Tokens in a row">,
    Option<"microBatch", "micro-batch", "int64_t", "1", "Rows per dp rank">,
    Option<"bf16", "bf16", "bool", "false", "Compute in bf16">,
    Option<"dp", "dp", "int64_t", "1", "Data-parallel degree">,
    Option<"sp", "sp", "int64_t", "1", "Sequence-parallel degree">,
    Option<"tp", "tp", "int64_t", "1", "Tensor-parallel degree">];
}

def CheckMeshPass : GraphPass<"check-mesh"> {
  let summary = "Refuse a mesh that does not divide, naming those that do";
}

def LowerAttentionPass : GraphPass<"lower-attention"> {
  let summary = "Turn attention into FlashMask, with heads dealt to the ranks";
}

def DataParallelPass : GraphPass<"data-parallel"> {
  let summary = "Put dp on the rows of the batch";
}

def TensorParallelPass : GraphPass<"tensor-parallel"> {
  let summary = "Put tp on heads, mlp and vocab, and on the sequence between";
}

def UlyssesPass : GraphPass<"ulysses"> {
  let summary = "Put sp on the sequence, and on the heads at attention";
}

def PropagatePass : GraphPass<"propagate"> {
  let summary = "Give every tensor a sharding, and reshard where two disagree";
}

def MergeLinearsPass : GraphPass<"merge-linears"> {
  let summary = "Make linear ops on one input share a GEMM";
}

def DifferentiatePass : GraphPass<"differentiate"> {
  let summary = "Replace the forward program with the programs of training";
}

def InsertCollectivesPass : GraphPass<"insert-collectives"> {
  let summary = "Turn each reshard into collectives and local slices";
}

def CombineAllToAllsPass : GraphPass<"combine-all-to-alls"> {
  let summary = "Send tensors that are needed together in one all-to-all";
}

def FuseResidualsPass : GraphPass<"fuse-residuals"> {
  let summary = "Fold residual sums into norms and their gradients";
}

#endif // SPCC_GRAPH_PASSES_TD
