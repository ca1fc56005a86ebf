// Mixtures of experts: routing, the experts themselves, and the router's loss.

def Graph_Scores : TensorRankOf<[F32, BF16], [3]>;
def Graph_Choices : TensorRankOf<[I32], [3]>;
def Graph_PerChoice : TensorRankOf<[F32], [3]>;
def Graph_PerRow : TensorRankOf<[F32], [2]>;

def Graph_TopKOp : Graph_ComputeOp<"top_k", [UserWritable]> {
  let summary = "Chooses each token's experts: the indices of its k highest scores";
  let description = [{
    The best comes first, and of equal scores the lower index wins. With
    `groups`, the scores fall into that many equal groups, and only the
    `top_groups` whose two best scores have the highest sums take part.

    The choices have no gradient, and are never recomputed. A token whose
    `is_token` is 0 gets -1, which is no expert. The compiler adds that operand.
  }];
  let arguments = (ins Graph_Scores:$scores, Optional<Graph_Ids>:$is_token,
                       DefaultValuedAttr<I64Attr, "1">:$groups,
                       DefaultValuedAttr<I64Attr, "1">:$top_groups);
  let results = (outs Graph_Choices:$choices);
  let hasVerifier = 1;
}

def Graph_TakeOp : Graph_ForwardOp<"take", [KeepsPrecision]> {
  let summary = "Each token's values at its choices, and 0 for a choice of -1";
  let arguments = (ins Graph_Scores:$values, Graph_Choices:$choices);
  let results = (outs Graph_PerChoice:$result);
  let hasVerifier = 1;
}

def Graph_TakeGradOp : Graph_ComputeOp<"take_grad"> {
  let summary = "The gradient of take";
  let arguments = (ins Graph_PerChoice:$gradient, Graph_Choices:$choices);
  let results = (outs Graph_PerChoice:$result);
}

defvar Graph_ExpertExtraGetters = [{
  ::mlir::OperandRange getBiases();
  ::mlir::OperandRange getAdapters();
}];

def Graph_ExpertsOp : Graph_ForwardOp<"experts", [
    Costly, AllElementTypesMatch<["input", "gate_up", "down", "result"]>]> {
  let summary = "The weighted sum of the gated MLPs that each token has chosen";
  let description = [{
    `gate_up` is [experts, 2, mlp, embed], with the gate first, and `down` is
    [experts, embed, mlp]. The biases may follow, as [experts, 2, mlp] and
    [experts, embed]. All are parameters.

    After those, the compiler adds LoRA's A and B for either matrix or both, whose
    product times `adapter_scale` adds to it. They keep PEFT's layouts, which
    `adapter_dims` spells: e is the experts, R the rank, H the embedding, m the
    MLP's units, and P gate and up.

    The unit is SwiGLU. With `limit` and `alpha` it is g × sigmoid(alpha × g) ×
    (u + 1), where the gate g is at most `limit`, and u is within ±`limit`.
    With `geglu` it is gelu(g) × u, in GELU's tanh form.

    The axes that split the experts must also split the tokens. The ranks along
    them gather each other's tokens, a tile at a time, and reduce-scatter the
    results. No token is dropped.
  }];
  let arguments = (ins Graph_Scores:$input, Graph_Choices:$choices,
                       Graph_Scores:$weights, Graph_Matrix:$gate_up,
                       Graph_Matrix:$down, Variadic<Graph_Matrix>:$extras,
                       OptionalAttr<StrArrayAttr>:$adapter_dims,
                       OptionalAttr<F64Attr>:$adapter_scale,
                       OptionalAttr<F64Attr>:$limit, OptionalAttr<F64Attr>:$alpha,
                       UnitAttr:$geglu);
  let results = (outs Graph_Scores:$result);
  let hasVerifier = 1;
  let extraClassDeclaration = Graph_ExpertExtraGetters # [{
    /// The matrices, the biases and the adapters.
    ::mlir::OperandRange getParameters() { return getOperands().drop_front(3); }
  }];
}

def Graph_ExpertsGradOp : Graph_ComputeOp<"experts_grad", [
    AllElementTypesMatch<["gradient", "input", "gate_up", "down", "input_grad"]>]> {
  let summary = "The gradients of experts, which it computes again on the way";
  let arguments = (ins Graph_Scores:$gradient, Graph_Scores:$input,
                       Graph_Choices:$choices, Graph_PerChoice:$weights,
                       Graph_Matrix:$gate_up, Graph_Matrix:$down,
                       Variadic<Graph_Matrix>:$extras,
                       OptionalAttr<StrArrayAttr>:$adapter_dims,
                       OptionalAttr<F64Attr>:$adapter_scale,
                       OptionalAttr<F64Attr>:$limit, OptionalAttr<F64Attr>:$alpha,
                       UnitAttr:$geglu);
  let results = (outs Graph_Scores:$input_grad, Graph_PerChoice:$weights_grad,
                      Graph_Sum:$gate_up_grad, Graph_Sum:$down_grad,
                      Variadic<Graph_Sum>:$extra_grads);
  let extraClassDeclaration = Graph_ExpertExtraGetters;
}

def Graph_RouterLossOp : Graph_ComputeOp<"router_loss", [
    SameVariadicOperandSize, UserWritable]> {
  let summary = "The load-balancing loss of a model's routers";
  let description = [{
    For one row it is E × Σ f × p over the E experts, where f is how often a
    token chooses the expert and p is its probability. Both are means over the
    row's tokens and over the routers, as in transformers. A row counts as much
    as it does in the task's loss.

    Training lowers the task's loss plus `factor` times this one.
  }];
  let arguments = (ins Variadic<Graph_Scores>:$probabilities,
                       Variadic<Graph_Choices>:$choices, F64Attr:$factor);
  let results = (outs Graph_Scalar:$loss);
  let hasVerifier = 1;
}

def Graph_SumByRowOp : Graph_DifferentiableOp<"sum_by_row"> {
  let summary = "Sums over each row's tokens";
  let arguments = (ins Graph_PerChoice:$input);
  let results = (outs Graph_PerRow:$result);
}

def Graph_SumByRowGradOp : Graph_ComputeOp<"sum_by_row_grad"> {
  let summary = "The gradient of sum_by_row, which gives each token its row's";
  let arguments = (ins Graph_PerRow:$gradient);
  let results = (outs Graph_PerChoice:$result);
}

def Graph_CountByRowOp : Graph_ComputeOp<"count_by_row"> {
  let summary = "How often each row chose each expert, over all operands";
  let arguments = (ins Variadic<Graph_Choices>:$choices);
  let results = (outs Graph_PerRow:$counts);
}

def Graph_CountByLayerOp : Graph_ComputeOp<"count_by_layer"> {
  let summary = "How often each operand chose each expert, for the metrics";
  let description = [{
    The result is [operands, ranks that share the experts, a rank's experts].
  }];
  let arguments = (ins Variadic<Graph_Choices>:$choices);
  let results = (outs Graph_PerChoice:$counts);
}

def Graph_BalanceLossOp : Graph_DifferentiableOp<"balance_loss", [SideLoss]> {
  let summary = "router_loss, from each row's sums of probabilities and of choices";
  let description = [{
    `k` is the number of a token's choices.
  }];
  let arguments = (ins Graph_PerRow:$probabilities, Graph_PerRow:$counts,
                       Graph_PerRow:$row_weights, I64Attr:$k, F64Attr:$factor);
  let results = (outs Graph_Scalar:$loss);
}

def Graph_BalanceLossGradOp : Graph_ComputeOp<"balance_loss_grad"> {
  let summary = "The gradient of balance_loss's probabilities, times `factor`";
  let arguments = (ins Graph_PerRow:$counts, Graph_PerRow:$row_weights,
                       I64Attr:$k, F64Attr:$factor);
  let results = (outs Graph_PerRow:$result);
}
