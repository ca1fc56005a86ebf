// Linear layers in FP8. Their weights stay in bf16, and each GEMM rounds them.

def Graph_ToFp8Op : Graph_ComputeOp<"to_fp8"> {
  let summary = "Rounds activations to E4M3, with a scale for each token";
  let description = [{
    A token's scale is the least power of two that brings its features in all
    `inputs` within 448. Ranks that split the features each have their own, so
    the last extent of `scales` counts those ranks.
  }];
  let arguments = (ins Variadic<Graph_Activation>:$inputs);
  let results = (outs Variadic<Graph_Codes>:$codes, Graph_Scales:$scales);
}

def Graph_Fp8LinearOp : Graph_ComputeOp<"fp8_linear", [Projection]> {
  let summary = "A linear op whose input is in FP8";
  let arguments = (ins Graph_Codes:$input, Graph_Scales:$scales,
                       Variadic<Graph_Matrix>:$weights);
  let results = (outs Variadic<Graph_Activation>:$outputs);
}

def Graph_Fp8InputGradOp
    : Graph_ComputeOp<"fp8_input_grad", [Projection, SameVariadicOperandSize]> {
  let summary = "A linear_input_grad whose gradients are in FP8";
  let arguments = (ins Variadic<Graph_Codes>:$gradients, Graph_Scales:$scales,
                       Variadic<Graph_Matrix>:$weights);
  let results = (outs Graph_Activation:$result);
}

def Graph_Fp8WeightGradOp : Graph_ComputeOp<"fp8_weight_grad", [Projection]> {
  let summary = "A linear_weight_grad whose operands are in FP8";
  let arguments = (ins Graph_Codes:$input, Graph_Scales:$input_scales,
                       Variadic<Graph_Codes>:$gradients,
                       Graph_Scales:$gradient_scales);
  let results = (outs Variadic<Graph_Sum>:$outputs);
}
