// The ops that differentiation adds. A parameter's gradient is always f32.

def Graph_EmbeddingGradOp : Graph_ComputeOp<"embedding_grad"> {
  let summary = "The gradient of an embedding table";
  let arguments = (ins Graph_Activation:$gradient, Graph_Ids:$tokens,
                       OptionalAttr<I64Attr>:$padding_index);
  let results = (outs Graph_Sum:$result);
}

def Graph_LinearInputGradOp : Graph_ComputeOp<"linear_input_grad", [
    Projection, SameOperandsAndResultElementType, SameVariadicOperandSize]> {
  let summary = "The gradient of a linear op's input";
  let arguments = (ins Variadic<Graph_Activation>:$gradients,
                       Variadic<Graph_Matrix>:$weights, UnitAttr:$fp8);
  let results = (outs Graph_Activation:$result);
}

def Graph_LinearWeightGradOp : Graph_ComputeOp<"linear_weight_grad", [
    Projection, SameOperandsElementType]> {
  let summary = "The gradients of a linear op's weights";
  let arguments = (ins Graph_Activation:$input,
                       Variadic<Graph_Activation>:$gradients, UnitAttr:$fp8);
  let results = (outs Variadic<Graph_Sum>:$outputs);
}

def Graph_BiasGradOp : Graph_ComputeOp<"bias_grad", [Projection]> {
  let summary = "The gradient of a bias: the sum over all tokens";
  let arguments = (ins Graph_Activation:$gradient);
  let results = (outs Graph_Vector:$result);
}

def Graph_NormGradOp : Graph_ComputeOp<"norm_grad", [
    AllElementTypesMatch<["input", "gradient", "input_grad"]>]> {
  let summary = "The gradients of a norm's input and weight";
  let description = [{
    A layer norm is `centred`, and an RMS norm is not. `residual` is added to
    the input's gradient.
  }];
  let arguments = (ins Graph_Activation:$input, Graph_Vector:$weight,
                       Graph_Activation:$gradient,
                       Optional<Graph_Activation>:$residual, F64Attr:$epsilon,
                       UnitAttr:$centred);
  let results = (outs Graph_Activation:$input_grad, Graph_Vector:$weight_grad);
}

def Graph_ActivationGradOp : Graph_ComputeOp<"activation_grad", [
    Nonlinearity, Pointwise, SameOperandsAndResultElementType]> {
  let summary = "The gradient of an activation's input";
  let arguments = (ins Graph_Function:$function, Graph_Activation:$input,
                       Graph_Activation:$gradient);
  let results = (outs Graph_Activation:$result);
  let assemblyFormat =
      "$function operands attr-dict `:` functional-type(operands, results)";
}

def Graph_SwiGluGradOp : Graph_ComputeOp<"swiglu_grad", [
    Nonlinearity, Pointwise, SameOperandsAndResultElementType]> {
  let summary = "The gradients of swiglu";
  let arguments = (ins Graph_Activation:$gate, Graph_Activation:$up,
                       Graph_Activation:$gradient);
  let results = (outs Graph_Activation:$gate_grad, Graph_Activation:$up_grad);
}

def Graph_FlashMaskGradOp : Graph_ComputeOp<"flash_mask_grad", [
    AllElementTypesMatch<["query", "key", "value", "output", "gradient",
                          "query_grad", "key_grad", "value_grad"]>,
    DeclareOpInterfaceMethods<SequenceMixingOpInterface, [
        "getHeadResults", "areGroupsSeparate"]>]> {
  let summary = "The gradients of flash_mask";
  let arguments = (ins Graph_Heads:$query, Graph_Heads:$key,
                       Graph_Heads:$value, Graph_Mask:$mask,
                       Graph_Heads:$output, Graph_PerToken:$log_sum_exp,
                       Graph_Heads:$gradient, Graph_AttentionExtras:$extras,
                       F64Attr:$scale, DenseI32ArrayAttr:$kv_heads,
                       OptionalAttr<F64Attr>:$dropout,
                       OptionalAttr<DenseI32ArrayAttr>:$salts,
                       OptionalAttr<F64Attr>:$soft_cap,
                       OptionalAttr<DenseI32ArrayAttr>:$sink_indices);
  let results = (outs Graph_Heads:$query_grad, Graph_Heads:$key_grad,
                      Graph_Heads:$value_grad, Optional<Graph_Vector>:$sinks_grad);
  let extraClassDeclaration = Graph_AttentionExtraGetters;
  let hasVerifier = 1;
}

def Graph_ScatterHeadsOp : Graph_ComputeOp<"scatter_heads", [
    SameOperandsAndResultElementType]> {
  let summary = "The gradient of gather_heads, which sums over a head's copies";
  let arguments = (ins Graph_Heads:$input, DenseI32ArrayAttr:$table,
                       ConfinedAttr<I64Attr, [IntPositive]>:$groups);
  let results = (outs Graph_Heads:$result);
  let hasVerifier = 1;
}

def Graph_LinearCrossEntropyGradOp
    : Graph_ComputeOp<"linear_cross_entropy_grad", [
          AllElementTypesMatch<["hidden", "weight", "hidden_grad"]>]> {
  let summary = "The cross-entropy loss and its gradients, which share their logits";
  let description = [{
    `factor` multiplies the gradients, and not the loss.
  }];
  let arguments = (ins Graph_Activation:$hidden, Graph_Matrix:$weight,
                       Graph_Targets:$targets, Optional<Graph_Vector>:$bias,
                       OptionalAttr<F64Attr>:$soft_cap,
                       OptionalAttr<F64Attr>:$factor);
  let results = (outs Graph_Scalar:$loss, Graph_Scalar:$accuracy,
                      Graph_Activation:$hidden_grad, Graph_Sum:$weight_grad,
                      Optional<Graph_Vector>:$bias_grad);
}

def Graph_SlotLossesGradOp : Graph_ComputeOp<"slot_losses_grad", [
    AllElementTypesMatch<["hidden", "weight", "hidden_grad"]>]> {
  let summary =
      "The gradients of linear_cross_entropy, given the gradient of its `slot_losses`";
  let arguments = (ins Graph_Activation:$hidden, Graph_Matrix:$weight,
                       Graph_Targets:$targets, Graph_Slots:$gradient,
                       Optional<Graph_Vector>:$bias,
                       OptionalAttr<F64Attr>:$soft_cap);
  let results = (outs Graph_Activation:$hidden_grad, Graph_Sum:$weight_grad,
                      Optional<Graph_Vector>:$bias_grad);
}

def Graph_LinearScoreGradOp : Graph_ComputeOp<"linear_score_grad", [
    AllElementTypesMatch<["hidden", "weight", "hidden_grad"]>]> {
  let summary = "The gradients of linear_score";
  let arguments = (ins Graph_Activation:$hidden, Graph_Matrix:$weight,
                       Graph_Targets:$targets, Graph_Slots:$gradient);
  let results = (outs Graph_Activation:$hidden_grad, Graph_Sum:$weight_grad);
}

def Graph_RankingLossGradOp : Graph_ComputeOp<"ranking_loss_grad"> {
  let summary = "The gradient of a ranking loss's scores, times `factor`";
  let arguments = (ins Graph_Slots:$scores, Graph_Rankings:$rankings,
                       Optional<Graph_Slots>:$reference,
                       OptionalAttr<F64Attr>:$factor);
  let results = (outs Graph_Slots:$result);
}

def Graph_SumSquaresOp : Graph_ComputeOp<"sum_squares"> {
  let summary = "The sum of the squares of all elements, for the gradient norm";
  let description = [{
    The tensors are sharded alike.
  }];
  let arguments = (ins Variadic<Graph_Sum>:$inputs);
  let results = (outs Graph_Scalar:$result);
}

def Graph_SqrtOp : Graph_ComputeOp<"sqrt"> {
  let summary = "The square root of a scalar";
  let arguments = (ins Graph_Scalar:$input);
  let results = (outs Graph_Scalar:$result);
}

def Graph_AdamWOp : Graph_VariableUserOp<"adamw", [
    DeclareOpInterfaceMethods<ShardingRuleOpInterface>]> {
  let summary = "Clips a gradient by the global norm and takes an AdamW step";
  let description = [{
    The step is skipped if `norm` or `loss` is not finite.

    The new weights can also be written in the compute precision: either to the
    variable `rounded`, or as the op's result.
  }];
  let arguments = (ins Graph_Sum:$gradient, Graph_Scalar:$norm,
                       Graph_Vector:$settings, Optional<Graph_Scalar>:$loss,
                       FlatSymbolRefAttr:$master,
                       FlatSymbolRefAttr:$first_moment,
                       FlatSymbolRefAttr:$second_moment,
                       OptionalAttr<FlatSymbolRefAttr>:$rounded,
                       UnitAttr:$decay);
  let results = (outs Optional<Graph_Float>:$weights);
  let assemblyFormat =
      "operands attr-dict `:` type(operands) (`->` type($weights)^)?";
  let hasVerifier = 1;
}
