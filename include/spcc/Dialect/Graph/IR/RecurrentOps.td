// Layers that mix along the sequence through a state, which starts anew at each
// document. Their filters are small, so every rank has them whole.

def Graph_Filters : TensorRankOf<[F32, BF16], [3]>;
def Graph_FiltersGrad : TensorRankOf<[F32], [3]>;

def Graph_ShortConvOp : Graph_ForwardOp<"short_conv", [
    AllElementTypesMatch<["input", "result"]>,
    DeclareOpInterfaceMethods<SequenceMixingOpInterface>]> {
  let summary = "A causal convolution of each channel on its own";
  let description = [{
    The channels come as [heads, size], and ranks split the heads. `filters` is
    [heads, size, taps], and its last tap is for the token itself. No tap reaches
    back past a token that `starts` marks.

    The compiler adds `filter_heads`, which gives each head's filters, or -1 for
    a padding head.
  }];
  let arguments = (ins Graph_Heads:$input, Graph_Ids:$starts,
                       Graph_Filters:$filters,
                       OptionalAttr<DenseI32ArrayAttr>:$filter_heads);
  let results = (outs Graph_Heads:$result);
  let hasVerifier = 1;
}

def Graph_ShortConvGradOp : Graph_ComputeOp<"short_conv_grad", [
    AllElementTypesMatch<["input", "gradient", "input_grad"]>,
    DeclareOpInterfaceMethods<SequenceMixingOpInterface, ["getHeadResults"]>]> {
  let summary = "The gradients of short_conv";
  let arguments = (ins Graph_Heads:$input, Graph_Ids:$starts,
                       Graph_Filters:$filters, Graph_Heads:$gradient,
                       OptionalAttr<DenseI32ArrayAttr>:$filter_heads);
  let results = (outs Graph_Heads:$input_grad, Graph_FiltersGrad:$filters_grad);
}

defvar Graph_DeltaRuleOperands = (ins
    Graph_Heads:$query, Graph_Heads:$key, Graph_Heads:$value,
    Graph_Heads:$decay, Graph_Heads:$strength, Graph_Ids:$starts,
    Graph_Filters:$query_filters, Graph_Filters:$key_filters,
    Graph_Filters:$value_filters);
defvar Graph_DeltaRuleAttributes = (ins F64Attr:$scale,
    OptionalAttr<DenseI32ArrayAttr>:$key_heads,
    OptionalAttr<DenseI32ArrayAttr>:$key_filter_heads,
    OptionalAttr<DenseI32ArrayAttr>:$value_filter_heads);

def Graph_DeltaRuleOp : Graph_ForwardOp<"delta_rule", [
    AllElementTypesMatch<["query", "key", "value", "result"]>, Costly,
    DeclareOpInterfaceMethods<SequenceMixingOpInterface>]> {
  let summary = "Gated DeltaNet's recurrence, with its convolutions";
  let description = [{
    Queries, keys and values each go through a `short_conv` and SiLU, and the
    queries and keys are then scaled to unit length. Those steps are inside the
    op so that the heads cross between ranks only once. Consecutive value heads
    share a head of queries and keys.

    Each value head has a state S of [key size, value size], which is zero before
    a token that `starts` marks. For each token in turn:

    ```
    S = exp(decay) × S
    S = S + strength × k (v − Sᵀ k)ᵀ
    result = scale × Sᵀ q
    ```

    `decay` and `strength` are [rows, seq, value heads, 1], and `decay` is at
    most 0.

    The compiler adds the tables. `key_heads` gives each value head's key head,
    and the others give each head's filters. A padding head has -1.
  }];
  let arguments = !con(Graph_DeltaRuleOperands, Graph_DeltaRuleAttributes);
  let results = (outs Graph_Heads:$result);
  let hasVerifier = 1;
}

def Graph_DeltaRuleGradOp : Graph_ComputeOp<"delta_rule_grad", [
    AllElementTypesMatch<["query", "key", "value", "gradient", "query_grad",
                          "key_grad", "value_grad"]>,
    DeclareOpInterfaceMethods<SequenceMixingOpInterface, ["getHeadResults"]>]> {
  let summary = "The gradients of delta_rule, whose states it computes again";
  let arguments = !con(Graph_DeltaRuleOperands, (ins Graph_Heads:$gradient),
                       Graph_DeltaRuleAttributes);
  let results = (outs Graph_Heads:$query_grad, Graph_Heads:$key_grad,
                      Graph_Heads:$value_grad, Graph_Heads:$decay_grad,
                      Graph_Heads:$strength_grad,
                      Graph_FiltersGrad:$query_filters_grad,
                      Graph_FiltersGrad:$key_filters_grad,
                      Graph_FiltersGrad:$value_filters_grad);
}
