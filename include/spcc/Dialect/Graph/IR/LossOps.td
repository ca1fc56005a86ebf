// The ops from which a graph builds a loss of its own, and their gradients.
//
// They work on tensors with a value for each token, of which only the targets'
// count. A column's value is about the token that the column predicts.

def Graph_TargetValues : TensorRankOf<[F32], [3]>;
def Graph_TargetIds : TensorRankOf<[I32], [3]>;

def Graph_FieldOp : Graph_ComputeOp<"field", [KeepsPrecision, UserWritable]> {
  let summary = "What each target's record has under a key";
  let description = [{
    A record gives one number for all its targets, or an entry for each of its
    tokens or answers. Where the result is wider than 1, an entry is a list of up
    to that many numbers, and `padding` fills the rest. A result of i32 holds token
    ids, and is padded with -1.

    A record that lacks the key is refused, unless the field has a `default`, or is
    `optional`, which gives NaN. It is then still refused if the setting that
    `needed_by` names is not 0.

    ```mlir
    %a = graph.field "advantages" %targets : (tensor<?x?x!graph.targets>) -> tensor<?x?x1xf32>
    ```
  }];
  let arguments = (ins StrAttr:$key, Graph_Targets:$targets,
                       OptionalAttr<F64Attr>:$fallback, UnitAttr:$optional,
                       OptionalAttr<F64Attr>:$padding,
                       OptionalAttr<StrAttr>:$needed_by);
  let results = (outs TensorRankOf<[F32, I32], [3]>:$result);
  let assemblyFormat = "$key $targets (`default` $fallback^)? attr-dict `:` "
                       "functional-type(operands, results)";
  let hasVerifier = 1;
}

def Graph_SettingOp : Graph_ComputeOp<"setting", [KeepsPrecision, UserWritable]> {
  let summary = "A number that a run chooses, for each target";
  let description = [{
    ```mlir
    %kl = graph.setting "kl" %targets default 0.0 : (tensor<?x?x!graph.targets>) -> tensor<?x?x1xf32>
    ```
  }];
  let arguments = (ins StrAttr:$key, Graph_Targets:$targets, F64Attr:$fallback);
  let results = (outs Graph_TargetValues:$result);
  let assemblyFormat = "$key $targets `default` $fallback attr-dict `:` "
                       "functional-type(operands, results)";
  let hasVerifier = 1;
}

// A bias, temperatures and ids, in that order, any of which may be left out.
// Their types tell them apart.
def Graph_LogProbExtras : Variadic<AnyTypeOf<[
    TensorRankOf<[F32], [1]>, Graph_TargetValues, Graph_TargetIds]>>;
defvar Graph_LogProbExtraGetters = [{
  ::mlir::Value getBias();
  ::mlir::Value getTemperatures();
  ::mlir::Value getIds();
}];

def Graph_LinearLogProbsOp : Graph_ForwardOp<"linear_log_probs", [
    AllElementTypesMatch<["hidden", "weight"]>, KeepsPrecision,
    OutputLayerOpInterface]> {
  let summary = "The output layer, fused with a log-softmax";
  let description = [{
    Gives the log-probability of each target's label, and the entropy of its
    distribution. Both have gradients, and are 0 where there is no target. The
    logits are computed for a tile of the targets at a time, and again in the
    backward pass. `accuracy` is as for `linear_cross_entropy`.

    After the targets come an optional bias, optional temperatures, and optional
    ids. A logit is capped by `soft_cap`, and then divided by its target's
    temperature. With ids, a fourth result has their log-probabilities, and 0 for
    the id -1. `graph-score-tokens` adds a result with the likeliest tokens.
  }];
  let arguments = (ins Graph_Activation:$hidden, Graph_Matrix:$weight,
                       Graph_Targets:$targets, Graph_LogProbExtras:$extras,
                       OptionalAttr<F64Attr>:$soft_cap);
  let results = (outs Graph_TargetValues:$log_probs, Graph_TargetValues:$entropy,
                      Graph_Scalar:$accuracy,
                      Variadic<TensorRankOf<[F32], [3, 4]>>:$more);
  let extraClassDeclaration = Graph_LogProbExtraGetters # [{
    ::mlir::Value getIdLogProbs();
    ::mlir::Value getLikeliest();
  }];
  let hasVerifier = 1;
}

def Graph_LinearLogProbsGradOp : Graph_ComputeOp<"linear_log_probs_grad", [
    AllElementTypesMatch<["hidden", "weight", "hidden_grad"]>,
    AttrSizedOperandSegments]> {
  let summary = "The gradients of linear_log_probs, given those of its results";
  let arguments = (ins Graph_Activation:$hidden, Graph_Matrix:$weight,
                       Graph_Targets:$targets, Graph_LogProbExtras:$extras,
                       Optional<Graph_TargetValues>:$label_grads,
                       Optional<Graph_TargetValues>:$entropy,
                       Optional<Graph_TargetValues>:$entropy_grads,
                       Optional<Graph_TargetValues>:$id_grads,
                       OptionalAttr<F64Attr>:$soft_cap);
  let results = (outs Graph_Activation:$hidden_grad, Graph_Sum:$weight_grad,
                      Optional<Graph_Vector>:$bias_grad);
  let assemblyFormat = [{
    $hidden `,` $weight `,` $targets (`with` $extras^)? (`labels` $label_grads^)?
    (`entropy` $entropy^ `,` $entropy_grads)? (`ids` $id_grads^)? attr-dict `:`
    functional-type(operands, results)
  }];
  let extraClassDeclaration = Graph_LogProbExtraGetters;
}

def Graph_TargetMeanOp : Graph_ForwardOp<"target_mean"> {
  let summary = "The mean of a value over the targets of an optimizer step";
  let description = [{
    The result is this micro-batch's part of that mean. For preferences, the sum
    over the targets is divided by the step's count of pairs instead.
  }];
  let arguments = (ins Graph_Activation:$input, Graph_Targets:$targets);
  let results = (outs Graph_Scalar:$result);
  let hasVerifier = 1;
}

def Graph_TargetWeightsOp : Graph_ComputeOp<"target_weights"> {
  let summary = "The gradient of target_mean: each target's weight, and 0 elsewhere";
  let arguments = (ins Graph_Targets:$targets);
  let results = (outs Graph_TargetValues:$result);
}

def Graph_SlotSumOp : Graph_ForwardOp<"slot_sum"> {
  let summary = "Sums a value over the targets of each document, or of each answer";
  let arguments = (ins Graph_Activation:$input, Graph_Targets:$targets);
  let results = (outs Graph_Slots:$result);
  let hasVerifier = 1;
}

def Graph_SlotValueOp : Graph_ForwardOp<"slot_value", [KeepsPrecision]> {
  let summary = "Gives each target the value of its document, or of its answer";
  let description = [{
    This and `slot_sum` are each other's gradient.
  }];
  let arguments = (ins Graph_Slots:$input, Graph_Targets:$targets);
  let results = (outs Graph_TargetValues:$result);
  let hasVerifier = 1;
}
