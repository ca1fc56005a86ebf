// The passes that check a forward graph, and fit it to a job.

def CheckForwardPass : GraphPass<"check-forward"> {
  let summary = "Check that a forward graph can be trained";
  let description = [{
    A graph that was written by hand can be well typed and still wrong. This
    pass reports such mistakes at their line, before later passes would find
    them with no line to point to. It changes nothing. It refuses:

    - ops and attributes that only the compiler may create
    - a parameter whose type does not fit the shape in its checkpoint
    - an output that is neither a scalar nor one of the per-answer outputs
    - choices that are not a `graph.top_k`'s, and experts that are not parameters
    - a negative epsilon, and a padding index outside its table
    - a loss for another task, and a missing input or output of the task
    - a value of the loss in an op of the model, and a key declared in two ways

    ```mlir
    %w = graph.parameter <"swapped" [4, 6]> ["mlp", "embed"] : tensor<6x4xf32>
    // error: has a type that does not end in the checkpoint's 6 columns
    ```
  }];
  let options = [Option<"task", "task", "std::string", "\"lm\"", "The task, as in spcc's --task">];
}

def AddAdaptersPass : GraphPass<"add-adapters"> {
  let summary = "Freeze the model, and add LoRA adapters to its linear layers";
  let description = [{
    Each linear layer `y = W x` becomes `y = W x + B (alpha/rank A x)`, and only
    A and B are trained. They are named and initialised as PEFT does it. A has
    the axes of the layer's input and B those of its output, so tensor
    parallelism splits them as it splits the layer.

    The task's head gets no adapter. Nor does a weight that is also an embedding
    table, since merging the adapter would change both uses, nor a router. In a
    mixture of experts, the default targets are attention's layers. Adapters of
    the experts themselves become operands of `graph.experts`. A frozen copy of
    an adapted weight, as DPO's reference has, gets a frozen copy of the
    adapter. So the reference stays the model that training started from, and
    shares W with the trained model.

    ```mlir
    %y = graph.linear %x, %w
    ```

    becomes, with `rank=2 alpha=6`:

    ```mlir
    %0 = graph.linear %x, %w
    %1 = graph.linear %x, %a
    %2 = graph.scale %1 {factor = 3.0}
    %3 = graph.linear %2, %b
    %y = graph.add %0, %3
    ```
  }];
  let options = [
    Option<"rank", "rank", "int64_t", "0", "The adapters' rank; 0 changes nothing">,
    Option<"alpha", "alpha", "double", "1", "The adapters' scale times their rank">,
    Option<"trainsHead", "trains-head", "bool", "false",
           "Leave the task's head to be trained in full">,
    Option<"trainsVocabulary", "trains-vocabulary", "bool", "false",
           "Likewise all that has a row for each token">,
    Option<"isRankStabilised", "rank-stabilised", "bool", "false",
           "Divide alpha by the rank's square root, as rsLoRA does">,
    Option<"dropout", "dropout", "double", "0", "The dropout on each adapter's input">,
    ListOption<"targets", "targets", "std::string",
               "The layers to adapt, as PEFT's target_modules; by default all">,
    ListOption<"expertTargets", "expert-targets", "std::string",
               "The experts' matrices to adapt, as PEFT's target_parameters">,
    ListOption<"trainedModules", "trained-modules", "std::string",
               "The modules to train in full, as PEFT's modules_to_save">];
}

def SpecialisePass : GraphPass<"specialise"> {
  let summary = "Give a forward graph a job's shapes, precision and mesh";
  let description = [{
    A forward graph serves any job: its rows and its sequence length are `?`,
    and its numbers are f32. This pass fills in `micro-batch * dp` rows of
    `seq-len` tokens, and records the mesh on the module. With `bf16`,
    activations and matrices become bf16, while norm weights, biases, rotary
    angles and losses stay f32. Each dropout and each attention gets a salt of
    its own, so that their random masks differ.

    ```mlir
    %x = graph.embedding %table, %tokens : (tensor<7x4xf32>, tensor<?x?xi32>) -> tensor<?x?x4xf32>
    ```

    becomes, with `seq-len=8 micro-batch=3 dp=2 bf16`:

    ```mlir
    %x = graph.embedding %table, %tokens : (tensor<7x4xbf16>, tensor<6x8xi32>) -> tensor<6x8x4xbf16>
    ```
  }];
  let options = [
    Option<"seqLen", "seq-len", "int64_t", "1", "Tokens in a row">,
    Option<"microBatch", "micro-batch", "int64_t", "1", "Rows per dp rank">,
    Option<"bf16", "bf16", "bool", "false", "Compute in bf16">,
    Option<"dp", "dp", "int64_t", "1", "Data-parallel degree">,
    Option<"sp", "sp", "int64_t", "1", "Sequence-parallel degree">,
    Option<"tp", "tp", "int64_t", "1", "Tensor-parallel degree">,
    Option<"ep", "ep", "int64_t", "1",
           "Expert-parallel degree; a part of dp or sp that it takes becomes the axis `dp_ep` or `sp_ep`">,
    Option<"nodes", "nodes", "int64_t", "1",
           "The factor of dp that becomes the axis `node`, which ZeRO does not shard over">,
    Option<"bidirectional", "bidirectional", "bool", "false",
           "Each token sees all of its document, as in an encoder">];
}

def CheckMeshPass : GraphPass<"check-mesh"> {
  let summary = "Check that the mesh divides the model and the sequence";
  let description = [{
    `sp * tp` must divide the sequence length, and `tp` must divide the query
    heads and the MLP's width. Later passes rely on that, so this pass is where
    the user is told, together with the degrees that would work. It changes
    nothing. The vocabulary need not divide, since it is padded, and nor need
    the KV heads, which are repeated. `ep` must divide the experts, and `dp * sp`.

    ```mlir
    // With #graph.mesh<tp = 3>:
    %q = graph.parameter <"q" [8, 2]> ["heads", "embed"] : tensor<8x2xf32>
    // error: --mesh: tp=3 does not divide the 8 attention heads of q.
    ```
  }];
  let options = [Option<"ep", "ep", "int64_t", "1", "Expert-parallel degree">];
}

def PrepareRoutingPass : GraphPass<"prepare-routing"> {
  let summary = "Keep padding from the experts, and routers' scores in f32";
  let description = [{
    Each `graph.top_k` gets the input `is_token`. The maps and sums that lead to
    a router's scores and weights become f32, and so do the experts' biases.

    A `graph.router_loss` becomes sums over each row, which are taken where each
    router is, and a `graph.balance_loss` of those sums.

    ```mlir
    %c = graph.top_k %logits : (tensor<1x8x4xbf16>) -> tensor<1x8x2xi32>
    ```

    becomes:

    ```mlir
    %0 = graph.input is_token
    %1 = graph.map %logits : (tensor<1x8x4xbf16>) -> tensor<1x8x4xf32>
    %c = graph.top_k %1, %0
    ```
  }];
}

def DealRecurrentHeadsPass : GraphPass<"deal-recurrent-heads"> {
  let summary = "Give each rank equally many heads of each recurrent op";
  let description = [{
    The heads of `graph.short_conv` and `graph.delta_rule` are spread over the
    `tp * sp` ranks as attention's are. Their filters stay whole, and tables say
    which ones each head uses. The delta rule's gates become f32.

    With 3 heads on `sp = 2`,

    ```mlir
    %y = graph.short_conv %x, %starts, %filters
    ```

    becomes:

    ```mlir
    %0 = graph.gather_heads %x {groups = 1, table = array<i32: 0, -1, 1, 2>}
    %1 = graph.short_conv %0, %starts, %filters {filter_heads = array<i32: 0, -1, 1, 2>}
    %y = graph.gather_heads %1 {groups = 1, table = array<i32: 0, 2, 3>}
    ```
  }];
}

def LowerAttentionPass : GraphPass<"lower-attention"> {
  let summary = "Lower attention to FlashMask, with equally many heads on each rank";
  let description = [{
    Tensor and sequence parallelism both split attention by heads. Each of the
    `tp * sp` ranks gets a run of query heads, and the KV heads that those read.
    `graph.gather_heads` repeats a KV head that several ranks need, and pads a
    rank that has fewer heads than the others. The module's `graph.deal` records
    the layer that is spread the least evenly, for the report.

    With 4 query heads and 1 KV head on `sp = 2`,

    ```mlir
    %y = graph.attention %q, %k, %v, %mask
    ```

    becomes:

    ```mlir
    %k2 = graph.gather_heads %k {groups = 1, table = array<i32: 0, 0>}
    %v2 = graph.gather_heads %v {groups = 1, table = array<i32: 0, 0>}
    %y, %lse = graph.flash_mask %q, %k2, %v2, %mask {kv_heads = array<i32: 0, 0, 1, 1>}
    ```
  }];
}
