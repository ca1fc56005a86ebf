// What passes ask of an op, so that none of them holds a list of op kinds.

#ifndef SPCC_GRAPH_INTERFACES_TD
#define SPCC_GRAPH_INTERFACES_TD

include "mlir/IR/OpBase.td"

def ShardingRuleOpInterface : OpInterface<"ShardingRuleOpInterface"> {
  let cppNamespace = "::spcc::graph";
  let description = [{
    An op that each rank can run on its own blocks. The rule also verifies the
    op: ranks, extents and shardings must all follow it.
  }];
  let methods = [InterfaceMethod<"How the op's dimensions relate",
      "::spcc::graph::ShardingRule", "getShardingRule">];
  let verify = [{
    return ::spcc::graph::verifyRule(
        $_op, ::mlir::cast<ConcreteOp>($_op).getShardingRule());
  }];
}

def GradientOpInterface : OpInterface<"GradientOpInterface"> {
  let cppNamespace = "::spcc::graph";
  let description = [{
    A differentiable op. The method is called once, when the gradients of the
    op's results are complete and at least one of them exists.
  }];
  let methods = [InterfaceMethod<"Adds to the gradients of the operands",
      "::mlir::LogicalResult", "buildGradient",
      (ins "::spcc::graph::GradientBuilder &":$builder)>];
}

def SequenceMixingOpInterface : OpInterface<"SequenceMixingOpInterface"> {
  let cppNamespace = "::spcc::graph";
  let description = [{
    An op that mixes along the sequence, as attention does. It needs every
    token of a row, and treats its heads, which are dimension 2, apart from each
    other. So tensor and sequence parallelism split its heads, each layer has
    one such op, and recomputation may keep its results.
  }];
  let methods = [
    InterfaceMethod<"The operands that have heads. The first has one for each "
                    "head of the op",
      "::llvm::SmallVector<::mlir::OpOperand *>", "getHeadOperands">,
    InterfaceMethod<"The results that have heads",
      "::mlir::ResultRange", "getHeadResults", (ins), [{}],
      [{ return $_op->getResults(); }]>,
    InterfaceMethod<"Whether a rank's heads fall into `count` equal groups, "
                    "each of which reads only its own part of every operand",
      "bool", "areGroupsSeparate", (ins "int64_t":$count), [{}],
      [{ return count == 1; }]>,
    InterfaceMethod<"Whether the op can also run in groups that are not "
                    "separate, such as query heads that share a KV head",
      "bool", "canGroupsShareOperands", (ins), [{}], [{ return false; }]>];
  let extraClassDeclaration = [{
    int64_t getHeadCount() {
      return tensorType(getHeadOperands().front()->get()).getDimSize(headDim);
    }
  }];
}

def DropoutOpInterface : OpInterface<"DropoutOpInterface"> {
  let cppNamespace = "::spcc::graph";
  let description = "An op that may drop values at random.";
  let methods = [InterfaceMethod<"Makes it keep them all, for an evaluation",
      "void", "turnOffDropout">];
}

def OutputLayerOpInterface : OpInterface<"OutputLayerOpInterface"> {
  let cppNamespace = "::spcc::graph";
  let description = [{
    A linear layer over the vocabulary, fused with a softmax. It computes logits
    only for the targets, a tile at a time.
  }];
  let methods = [
    InterfaceMethod<"The matrix", "::mlir::Value", "getWeight">,
    InterfaceMethod<"Its operand", "::mlir::OpOperand &", "getWeightMutable">,
    InterfaceMethod<"The bias, or null", "::mlir::Value", "getBias">];
}

class Graph_Trait<string name> : NativeOpTrait<name> {
  let cppNamespace = "::spcc::graph";
}

// The op may stand in a forward graph. The others are the compiler's own.
def UserWritable : Graph_Trait<"UserWritable">;

// The op has the attribute `salt`, which specialisation makes unique to it.
def Salted : Graph_Trait<"Salted">;

// The op takes far longer than reading its results would, so `--recompute
// cheap` keeps them.
def Costly : Graph_Trait<"Costly">;

// Each element of the op's results depends only on the same element of each
// activation.
def Pointwise : Graph_Trait<"Pointwise">;

// The op is an MLP's activation function, or the gradient of one.
def Nonlinearity : Graph_Trait<"Nonlinearity">;

// The op is a linear map of each token's features, or a gradient of one, so it
// can run on any subset of the tokens.
def Projection : Graph_Trait<"Projection">;

// The op's results stay f32 whatever the compute precision.
def KeepsPrecision : Graph_Trait<"KeepsPrecision">;

// The op's operands and results may each be f32 or bf16, with any strides.
def Primitive : Graph_Trait<"Primitive">;

// The op gives a loss that training lowers beside the program's own.
def SideLoss : Graph_Trait<"SideLoss">;

// The op only holds a run of other ops, and yields what later ops use of them.
def GroupsOps : Graph_Trait<"GroupsOps">;

#endif // SPCC_GRAPH_INTERFACES_TD
