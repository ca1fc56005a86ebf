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

def DropoutOpInterface : OpInterface<"DropoutOpInterface"> {
  let cppNamespace = "::spcc::graph";
  let description = "An op that may drop values at random.";
  let methods = [InterfaceMethod<"Makes it keep them all, for an evaluation",
      "void", "turnOffDropout">];
}

// The op has the attribute `salt`, which specialisation makes unique to it.
def Salted : NativeOpTrait<"Salted"> {
  let cppNamespace = "::spcc::graph";
}

// The op takes far longer than a pass over its results would.
def Costly : NativeOpTrait<"Costly"> {
  let cppNamespace = "::spcc::graph";
}

// Each element of the op's results comes from the same one of each activation.
def Pointwise : NativeOpTrait<"Pointwise"> {
  let cppNamespace = "::spcc::graph";
}

// The op is linear, and reads or gives whole tokens, so it can take a few at a time.
def Projection : NativeOpTrait<"Projection"> {
  let cppNamespace = "::spcc::graph";
}

// The op's results stay f32 whatever the compute precision.
def KeepsPrecision : NativeOpTrait<"KeepsPrecision"> {
  let cppNamespace = "::spcc::graph";
}

#endif // SPCC_GRAPH_INTERFACES_TD
