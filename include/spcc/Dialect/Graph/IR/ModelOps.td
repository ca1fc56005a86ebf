// The ops of a forward graph.

def Graph_EmbeddingOp : Graph_ForwardOp<"embedding", [
    AllElementTypesMatch<["table", "result"]>]> {
  let summary = "Looks up a table's row for each token, position or token type";
  let description = [{
    The row at `padding_index` gets no gradient from this op.
  }];
  let arguments = (ins Graph_Matrix:$table, Graph_Ids:$tokens,
                       OptionalAttr<I64Attr>:$padding_index);
  let results = (outs Graph_Activation:$result);
}

def Graph_LinearOp : Graph_ForwardOp<"linear", [
    Costly, Projection, SameOperandsAndResultElementType]> {
  let summary =
      "Linear layers with one input: [rows, seq, in...] times [out..., in...] weights";
  let description = [{
    There is a result for each weight, and all of them come from one GEMM.
    `graph-mark-fp8` sets `fp8` on the ops that are to compute in FP8, and their
    gradients inherit it.
  }];
  let arguments = (ins Graph_Activation:$input,
                       Variadic<Graph_Matrix>:$weights, UnitAttr:$fp8);
  let results = (outs Variadic<Graph_Activation>:$outputs);
}

def Graph_AddOp : Graph_ForwardOp<"add", [Pointwise, SameOperandsAndResultElementType]> {
  let summary = "Adds two tensors of one shape";
  let arguments = (ins Graph_Float:$lhs, Graph_Float:$rhs);
  let results = (outs Graph_Float:$result);
}

def Graph_AddBiasOp : Graph_ForwardOp<"add_bias", [
    Pointwise, AllElementTypesMatch<["input", "result"]>]> {
  let summary = "Adds a bias to each token's features";
  let arguments = (ins Graph_Activation:$input, Graph_Vector:$bias);
  let results = (outs Graph_Activation:$result);
}

def Graph_RmsNormOp : Graph_ForwardOp<"rms_norm", [
    AllElementTypesMatch<["input", "result"]>]> {
  let summary = "Root-mean-square norm over the last dimension";
  let arguments = (ins Graph_Activation:$input, Graph_Vector:$weight,
                       F64Attr:$epsilon);
  let results = (outs Graph_Activation:$result);
}

def Graph_LayerNormOp : Graph_ForwardOp<"layer_norm", [
    AllElementTypesMatch<["input", "result"]>]> {
  let summary = "Layer norm of [rows, seq, embed]";
  let arguments = (ins Graph_Activation:$input, Graph_Vector:$weight,
                       Graph_Vector:$bias, F64Attr:$epsilon);
  let results = (outs Graph_Activation:$result);
}

def Graph_AddNormOp : Graph_ComputeOp<"add_norm", [
    AllElementTypesMatch<["lhs", "rhs", "sum", "result"]>]> {
  let summary = "A residual sum, fused with the norm after it";
  let description = [{
    The norm is a layer norm if there is a `bias`, and otherwise an RMS norm.
  }];
  let arguments = (ins Graph_Activation:$lhs, Graph_Activation:$rhs,
                       Graph_Vector:$weight, Optional<Graph_Vector>:$bias,
                       F64Attr:$epsilon);
  let results = (outs Graph_Activation:$sum, Graph_Activation:$result);
}

def Graph_ActivationOp : Graph_ForwardOp<"activation", [
    Nonlinearity, Pointwise, SameOperandsAndResultElementType]> {
  let summary = "Applies an activation function to each element";
  let arguments = (ins Graph_Function:$function, Graph_Activation:$input);
  let results = (outs Graph_Activation:$result);
  let assemblyFormat =
      "$function operands attr-dict `:` functional-type(operands, results)";
}

def Graph_ScaleOp : Graph_ForwardOp<"scale", [
    Pointwise, SameOperandsAndResultElementType]> {
  let summary = "Multiplies by a constant";
  let description = [{
    With `rounds_factor`, specialisation rounds the factor to the compute
    precision.
  }];
  let arguments = (ins AnyTypeOf<[Graph_Activation, Graph_Scalar]>:$input,
                       F64Attr:$factor, UnitAttr:$rounds_factor);
  let results = (outs Graph_Float:$result);
}

def Graph_DropoutOp : Graph_ForwardOp<"dropout", [
    AllElementTypesMatch<["input", "result"]>, Pointwise, Salted,
    DeclareOpInterfaceMethods<DropoutOpInterface>]> {
  let summary =
      "Zeroes each element with probability `dropout`, and scales up the others";
  let description = [{
    The mask is computed from each token's `noise`, the op's `salt` and the
    feature's index. So it is never stored, and is the same on any mesh.
  }];
  let arguments = (ins Graph_Activation:$input, Graph_Ids:$noise,
                       F64Attr:$dropout, DefaultValuedAttr<I32Attr, "0">:$salt);
  let results = (outs Graph_Activation:$result);
  let hasVerifier = 1;
}

def Graph_RotaryTableOp : Graph_ComputeOp<"rotary_table", [
    KeepsPrecision, UserWritable]> {
  let summary = "The table that RoPE rotates by";
  let description = [{
    For each token, it has the cosines of position times each frequency, and
    then the sines. `gain` multiplies both. For LongRoPE, the tokens that
    `is_long` marks take `long_frequencies`.
  }];
  let arguments = (ins Graph_Ids:$positions, Optional<Graph_Ids>:$is_long,
                       DenseF32ArrayAttr:$frequencies,
                       OptionalAttr<DenseF32ArrayAttr>:$long_frequencies,
                       OptionalAttr<F64Attr>:$gain);
  let results = (outs Graph_PerToken:$result);
  let hasVerifier = 1;
}

def Graph_RopeOp : Graph_ForwardOp<"rope", [
    AllElementTypesMatch<["input", "result"]>]> {
  let summary = "Applies rotary position embeddings (RoPE) to each head";
  let description = [{
    With a table of n frequencies, element i of a head pairs with element
    i + n, and any elements from 2n on stay as they are. The table is a
    constant: it gets no gradient.

    With `interleaved`, as in DeepSeek, the last 2n elements of a head turn
    instead, and each pairs with its neighbour.
  }];
  let arguments = (ins Graph_Heads:$input, Graph_PerToken:$table,
                       UnitAttr:$inverse, UnitAttr:$interleaved);
  let results = (outs Graph_Heads:$result);
  let hasVerifier = 1;
}

def Graph_SwiGluOp : Graph_ForwardOp<"swiglu", [
    Nonlinearity, Pointwise, SameOperandsAndResultElementType]> {
  let summary = "The gated activation SwiGLU: silu(gate) * up";
  let arguments = (ins Graph_Activation:$gate, Graph_Activation:$up);
  let results = (outs Graph_Activation:$result);
}

// Attention's noise and then its sinks, either of which may be left out. Their
// types tell them apart.
def Graph_AttentionExtras
    : Variadic<AnyTypeOf<[Graph_Ids, TensorRankOf<[F32], [1]>]>>;
defvar Graph_AttentionExtraGetters = [{
  ::mlir::Value getNoise();
  ::mlir::Value getSinks();
}];

def Graph_AttentionOp : Graph_ComputeOp<"attention", [
    AllElementTypesMatch<["query", "key", "value", "result"]>, Salted,
    UserWritable, DeclareOpInterfaceMethods<SequenceMixingOpInterface>]> {
  let summary = "Masked attention on [rows, seq, heads, size] tensors";
  let description = [{
    Consecutive query heads share a KV head. A query that sees no key gives
    zero. `noise` and `dropout` go together, and drop softmax weights. A
    `soft_cap` c takes each scaled score s to c × tanh(s / c). The heads of
    `value`, and so of the result, may be narrower than those of `query`.

    After the mask come the optional `noise`, and then the optional `sinks`: a
    score for each query head, which joins each softmax and has no value.
  }];
  let arguments = (ins Graph_Heads:$query, Graph_Heads:$key,
                       Graph_Heads:$value, Graph_Mask:$mask,
                       Graph_AttentionExtras:$extras, F64Attr:$scale,
                       OptionalAttr<F64Attr>:$dropout,
                       OptionalAttr<F64Attr>:$soft_cap,
                       DefaultValuedAttr<I32Attr, "0">:$salt);
  let results = (outs Graph_Heads:$result);
  let extraClassDeclaration = Graph_AttentionExtraGetters;
  let hasVerifier = 1;
}

def Graph_FlashMaskOp : Graph_DifferentiableOp<"flash_mask", [
    AllElementTypesMatch<["query", "key", "value", "result"]>, Costly,
    DeclareOpInterfaceMethods<DropoutOpInterface>,
    DeclareOpInterfaceMethods<SequenceMixingOpInterface, [
        "getHeadResults", "areGroupsSeparate", "canGroupsShareOperands"]>]> {
  let summary = "Attention as the FlashMask kernel computes it";
  let description = [{
    The second result is the log-sum-exp of each query's scores, which the
    backward pass needs. `kv_heads` gives each query head's KV head, or -1 for a
    padding head. With `noise` and `dropout`, `salts` has a salt for each query
    head. With `sinks`, which every rank has whole, `sink_indices` gives each
    query head's sink, and the log-sum-exp includes it.
  }];
  let arguments = (ins Graph_Heads:$query, Graph_Heads:$key,
                       Graph_Heads:$value, Graph_Mask:$mask,
                       Graph_AttentionExtras:$extras, F64Attr:$scale,
                       DenseI32ArrayAttr:$kv_heads, OptionalAttr<F64Attr>:$dropout,
                       OptionalAttr<DenseI32ArrayAttr>:$salts,
                       OptionalAttr<F64Attr>:$soft_cap,
                       OptionalAttr<DenseI32ArrayAttr>:$sink_indices);
  let results = (outs Graph_Heads:$result, Graph_PerToken:$log_sum_exp);
  let extraClassDeclaration = Graph_AttentionExtraGetters;
  let hasVerifier = 1;
}

def Graph_GatherHeadsOp : Graph_ForwardOp<"gather_heads", [
    SameOperandsAndResultElementType]> {
  let summary = "Repeats, drops and pads attention heads";
  let description = [{
    The heads fall into `groups` equal groups. In each, result head i is input
    head `table[i]`, or zero where that is -1.
  }];
  let arguments = (ins Graph_Heads:$input, DenseI32ArrayAttr:$table,
                       ConfinedAttr<I64Attr, [IntPositive]>:$groups);
  let results = (outs Graph_Heads:$result);
  let hasVerifier = 1;
}

def Graph_LinearCrossEntropyOp : Graph_ForwardOp<"linear_cross_entropy", [
    AllElementTypesMatch<["hidden", "weight"]>, OutputLayerOpInterface]> {
  let summary = "The output layer, fused with the cross-entropy loss";
  let description = [{
    The logits are computed for a tile of the targets at a time, and are never
    stored whole. `loss` is the weighted sum over all targets, in which a
    record's `weights` multiply those of its targets. A `soft_cap` c takes each
    logit x to c × tanh(x / c).

    A slot collects the targets of one answer, or of one document, in a row.
    `slot_losses` has the unweighted sum for each slot, which DPO compares.

    An optional third result, the accuracy, is the sum of the weights of the
    targets whose label has the largest logit. `graph-score-tokens` adds two more:
    each target's log-probability, and the likeliest tokens.
  }];
  let arguments = (ins Graph_Activation:$hidden, Graph_Matrix:$weight,
                       Graph_Targets:$targets, Optional<Graph_Vector>:$bias,
                       OptionalAttr<F64Attr>:$soft_cap);
  let results = (outs Graph_Scalar:$loss, Graph_PerToken:$slot_losses,
                      Variadic<TensorRankOf<[F32], [0, 3, 4]>>:$more);
  let extraClassDeclaration = [{
    ::mlir::Value getAccuracy();
    ::mlir::Value getLogProbs();
    ::mlir::Value getLikeliest();
  }];
  let hasVerifier = 1;
}

def Graph_LinearScoreOp : Graph_ForwardOp<"linear_score", [
    AllElementTypesMatch<["hidden", "weight"]>]> {
  let summary =
      "A reward model's head: scores each target's token with a [1, embed] weight";
  let description = [{
    The result has the sum for each slot of each row. A slot collects the
    targets of one answer.
  }];
  let arguments = (ins Graph_Activation:$hidden, Graph_Matrix:$weight,
                       Graph_Targets:$targets);
  let results = (outs Graph_Slots:$scores);
  let hasVerifier = 1;
}

def Graph_RankingLossOp : Graph_ForwardOp<"ranking_loss"> {
  let summary =
      "The pairwise loss of reward models and DPO: -log sigmoid(better - worse)";
  let description = [{
    Each slot is one answer, and `rankings` says which answers to one prompt are
    better than which. An answer's reward is its scale times its score. With
    `reference`, as in DPO, both operands are cross-entropy losses, and the
    reward is the scale times the reference's loss less the policy's. The
    reference gets no gradient. The scalars are weighted sums over pairs.
    `pair_rewards` is nothing, or the better answer's reward and the worse one's.
  }];
  let arguments = (ins Graph_Slots:$scores, Graph_Rankings:$rankings,
                       Optional<Graph_Slots>:$reference);
  let results = (outs Graph_Scalar:$loss, Graph_Scalar:$accuracy,
                      Graph_Scalar:$margin, Graph_Slots:$rewards,
                      Variadic<Graph_Scalar>:$pair_rewards);
}
