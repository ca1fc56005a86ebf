#ifndef SPCC_GRAPH_PASSES_TD
#define SPCC_GRAPH_PASSES_TD

include "mlir/Pass/PassBase.td"

class GraphPass<string name> : Pass<"graph-" # name, "::mlir::ModuleOp"> {
  let dependentDialects = ["::spcc::graph::GraphDialect"];
}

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

def DataParallelPass : GraphPass<"data-parallel"> {
  let summary = "Annotate data parallelism: split the batch's rows over dp";
  let description = [{
    Every input is split along its rows, over `node` if the mesh has that axis
    and then over `dp`. The pass says nothing of gradients. That they must be
    summed over the ranks follows from the sharding rules of the ops that sum
    over rows.

    ```mlir
    %tokens = graph.input tokens
    ```

    becomes:

    ```mlir
    %0 = graph.input tokens
    %tokens = graph.shard %0 dp on 0
    ```
  }];
}

def TensorParallelPass : GraphPass<"tensor-parallel"> {
  let summary = "Annotate tensor parallelism: split heads, MLP and vocabulary over tp";
  let description = [{
    A parameter is split along its dimension named `heads`, `kv_heads`, `mlp` or
    `vocab`, and attention runs on a rank's own heads. An op that sums over a
    split dimension gives a partial sum. That is scattered along the sequence,
    so that the ranks do not all repeat the norms and residual sums after it.

    KV weights stay whole if `tp` does not divide their heads. With a weight
    that is whole, such as those or a table of positions, each rank works on its
    own tokens.

    ```mlir
    %h = graph.linear %x, %up      // %up has the axes ["mlp", "embed"]
    %y = graph.linear %h, %down    // %down has ["embed", "mlp"]
    ```

    becomes:

    ```mlir
    %0 = graph.shard %up tp on 0
    %1 = graph.shard %down tp on 1
    %h = graph.linear %x, %0
    %2 = graph.linear %h, %1
    %y = graph.shard %2 tp on 1
    ```
  }];
}

def ExpertParallelPass : GraphPass<"expert-parallel"> {
  let summary = "Annotate expert parallelism: split the experts over ranks of dp and sp";
  let description = [{
    The `ep` ranks are the fastest of `sp`, and then of `dp`. Those axes still
    split the tokens, so the ranks send each other their tokens, and an expert's
    gradient is a partial sum only over the axes that are left. ZeRO shards the
    experts' state over those too.

    ```mlir
    %y = graph.experts %x, %choices, %weights, %gate_up, %down
    ```

    becomes, with `ep=4` and `#graph.mesh<dp = 2, dp_ep = 2, sp = 2>`:

    ```mlir
    %0 = graph.shard %gate_up dp_ep*sp on 0
    %1 = graph.shard %down dp_ep*sp on 0
    %y = graph.experts %x, %choices, %weights, %0, %1
    ```
  }];
  let options = [Option<"ep", "ep", "int64_t", "1", "Expert-parallel degree">];
}

def UlyssesPass : GraphPass<"ulysses"> {
  let summary = "Annotate Ulysses sequence parallelism: split the sequence over sp";
  let description = [{
    Each `sp` rank takes a run of each row's tokens. Attention needs whole rows,
    so `sp` moves to the heads before it and back to the sequence after it. Each
    move later becomes an all-to-all. The mask, dropout's noise and the rankings
    stay whole on every rank.

    ```mlir
    %y, %lse = graph.flash_mask %q, %k, %v, %mask
    ```

    becomes:

    ```mlir
    %0 = graph.shard %q sp on 2
    %1 = graph.shard %k sp on 2
    %2 = graph.shard %v sp on 2
    %3, %lse = graph.flash_mask %0, %1, %2, %mask
    %y = graph.shard %3 sp on 1
    ```
  }];
}

def PropagatePass : GraphPass<"propagate"> {
  let summary = "Propagate shardings from the annotations to every tensor";
  let description = [{
    One sweep, in program order, gives each op's results the sharding that its
    rule derives from its operands. An operand that the op cannot take as it is
    gets a `graph.reshard`, which all its users share. Where a weight and an
    activation want the same axis on different dimensions, the activation is
    resharded. A request on an input or a parameter just changes its type, since
    the runtime gives each rank its block.

    Afterwards no `graph.shard` is left, and shardings change only at reshards.
    With each value's sharding as a comment,

    ```mlir
    %table = graph.shard %0 tp on 0
    %x = graph.embedding %table, %tokens
    %y = graph.shard %x tp on 1
    ```

    becomes:

    ```mlir
    %x = graph.embedding %table, %tokens    // [_, _, _] partial <tp>
    %y = graph.reshard %x                   // [_, tp, _]
    ```
  }];
}

def MergeLinearsPass : GraphPass<"merge-linears"> {
  let summary = "Merge linear ops that have the same input into one GEMM";
  let description = [{
    The projections of Q, K and V, or of an MLP's gate and up, become one op.
    Their weights join a `group`, so that they are stored as one matrix. The
    pass runs before differentiation, so the gradients' GEMMs are merged too.
    Weights are merged only if they are sharded alike, have the same number of
    dimensions, are all trained or all frozen, and have no other use. LoRA's
    matrices are merged only with each other.

    ```mlir
    %q = graph.linear %x, %wq
    %k = graph.linear %x, %wk
    ```

    becomes:

    ```mlir
    %q, %k = graph.linear %x, %wq, %wk
    ```
  }];
}

def MarkLayersPass : GraphPass<"mark-layers"> {
  let summary = "Group the forward pass's ops into layers";
  let description = [{
    ZeRO, recomputation and prefetching work a layer at a time. The pass finds
    the layers from the data flow, so a graph need not declare them. A program
    can be cut wherever a single activation is live, as the residual stream is
    between blocks. A layer starts at the last such point before an attention,
    and the last layer ends with the last residual sum. The embedding and the
    head become `outer` layers.

    Some models also hand values past whole layers: keys and values that later
    layers reuse, or an embedding for each layer. Those do not prevent a cut.

    ```mlir
    %x0 = graph.embedding %table, %tokens
    %q = graph.linear %x0, %in
    %a = graph.attention %q, %q, %q, %mask
    %y = graph.linear %a, %out
    %x1 = graph.add %x0, %y
    ...
    ```

    becomes:

    ```mlir
    %x0 = graph.layer outer {
      %0 = graph.embedding %table, %tokens
      graph.yield %0
    }
    %x1 = graph.layer {
      %q = graph.linear %x0, %in
      %a = graph.attention %q, %q, %q, %mask
      %y = graph.linear %a, %out
      %0 = graph.add %x0, %y
      graph.yield %0
    }
    graph.layer outer { ... }
    ```
  }];
}

def QuantisePass : GraphPass<"quantise"> {
  let summary = "Hold frozen linear layers in NF4, and widen them a layer at a time (QLoRA)";
  let description = [{
    A layer's frozen matrices become a bucket of records, each a scale and 4-bit
    codes. The runtime quantises the weights as it loads them. Embeddings and the
    task's head stay as they are.

    A record has 64 elements, which is bitsandbytes' block. Where `tp` cuts a
    block, records are shorter and repeat its scale, so the values are the same
    on any mesh.

    ```mlir
    %w = graph.parameter <"w" [16, 8]> {frozen}
    ```

    becomes:

    ```mlir
    %0 = graph.parameter <"bucket/nf4/0" [1, 18]> {frozen}   // i32
    %1 = graph.widen %0 {span = 64}                          // [1, 128]
    %w = graph.unpack %1 {offsets = array<i64: 0>}
    ```
  }];
  let options = [Option<"shards", "shards", "bool", "false",
                        "Split the records over dp and sp, as ZeRO 3 does">];
}

def ZeroPass : GraphPass<"zero"> {
  let summary = "Shard optimizer state, gradients and weights over dp and sp (ZeRO)";
  let description = [{
    A layer's parameters are flattened into buckets, which the ranks can cut
    evenly whatever the parameters' shapes are. Matrices and vectors, trained
    and frozen weights, and weights that `tp` splits and does not, go to
    separate buckets. `dp` and `sp` then split a bucket's columns:

    | stage | what is split |
    |---|---|
    | 1 | the master weights and Adam's moments |
    | 2 | also the gradient |
    | 3 | also the weights, which are gathered where they are used |

    Differentiation sees a bucket as one parameter, so its reduce-scatter and
    its gathers follow from those shardings.

    ```mlir
    %a = graph.parameter <"a" [4, 4]>
    %b = graph.parameter <"b" [4, 4]>
    ```

    becomes, at stage 3 on four ranks:

    ```mlir
    %0 = graph.parameter <"bucket/0" [1, 512]>    // [_, dp*sp]
    %1 = graph.reshard %0                         // whole
    %a, %b = graph.unpack %1 {offsets = array<i64: 0, 128>}
    ```
  }];
  let options = [Option<"stage", "stage", "int64_t", "0", "ZeRO's stage, or 0 for none">];
}

def DifferentiatePass : GraphPass<"differentiate"> {
  let summary = "Build the backward pass and the optimizer step";
  let description = [{
    Reverse-mode differentiation replaces `@forward` with the programs that the
    runtime calls, and its parameters with variables.

    | program | what it does |
    |---|---|
    | `@evaluate` | the forward pass, without dropout |
    | `@micro_batch` | the forward and backward pass, which add to the gradients and the metrics |
    | `@update` | sums those over the ranks, clips by the global norm, and takes an AdamW step |
    | `@begin_step` | clears the gradients and the metrics |
    | `@load_weights` | rounds the master weights to the compute precision |
    | `@reset_optimizer` | clears the moments |
    | `@freeze_weights` | copies the weights to a frozen reference, if there is one |

    Each new op is sharded by its own rule. A gradient is accumulated as a
    partial sum, so the ranks add theirs up once a step, and not once a
    micro-batch.

    ```mlir
    graph.program @forward {
      %w = graph.parameter <"w" [7, 4]>
      %loss, %slots = graph.linear_cross_entropy %x, %w, %targets
      graph.output "loss" %loss
    }
    ```

    becomes, among the other programs:

    ```mlir
    graph.program @micro_batch {
      %w = graph.read @"weight/w"
      %loss, %accuracy, %dx, %dw = graph.linear_cross_entropy_grad %x, %w, %targets
      graph.accumulate %loss into @loss
      graph.accumulate %dw into @"gradient/w"
    }
    ```
  }];
}

def ScoreTokensPass : GraphPass<"score-tokens"> {
  let summary = "Make an evaluation output each target's log-probability";
  let description = [{
    The last output layer of `@evaluate` gets results for `sprun eval
    --token-scores`. For each slice of the vocabulary, the likeliest tokens have
    `top-k` log-probabilities, and then their ids. A run says how many of those
    it wants, and the runtime merges the slices.

    ```mlir
    %loss, %slots = graph.linear_cross_entropy %x, %w, %targets
    ```

    becomes, with `top-k=8` and two slices:

    ```mlir
    %loss, %slots, %more:2 = graph.linear_cross_entropy %x, %w, %targets
    graph.output "tokens/log_probs" %more#0 : tensor<1x16x1xf32>
    graph.output "tokens/likeliest" %more#1 : tensor<1x16x2x16xf32, #graph.sharding<[_, _, tp, _]>>
    ```
  }];
  let options = [Option<"topK", "top-k", "int64_t", "64", "As spcc's --max-top-k">];
}

def OffloadOptimizerPass : GraphPass<"offload-optimizer"> {
  let summary = "Keep master weights and Adam's moments in the host's memory";
  let description = [{
    Marks those variables of every matrix as `on_host`. Bufferization then takes
    them through the device in pieces, on the copy stream, so the update computes
    the same bits. An f32 weight is its own master, and stays on the device.

    ```mlir
    graph.variable moment @"first_moment/w" : tensor<7x4xf32> {on_host}
    ```
  }];
}

def RecomputePass : GraphPass<"recompute"> {
  let summary = "Recompute activations in the backward pass (activation checkpointing)";
  let description = [{
    The backward pass gets copies of the forward ops whose results are not kept.
    Each copy stands just before the first op that needs it, so that its results
    live no longer than they must. The copies give the same bits. The pass also
    groups the backward pass into layers.

    | `what` | kept inside a layer |
    |---|---|
    | `none` | everything |
    | `cheap` | the results of GEMMs, of attention, and of reshards that are not gathers |
    | `layer` | nothing |

    A layer's input is always kept, on the device or with `offload` on the host,
    and so are an outer layer's activations. Weights that ZeRO 3 gathered are
    never kept, and are gathered again.

    ```mlir
    %q = graph.layer {
      %0 = graph.scale %x {factor = 2.0}
      ...
    }
    ... = use %q
    ```

    becomes, with `what=cheap` or `what=layer`:

    ```mlir
    graph.layer { ... }
    graph.layer backward {
      %q = graph.scale %x {factor = 2.0}
      ... = use %q
    }
    ```
  }];
  let options = [
    Option<"what", "what", "std::string", "\"none\"",
           "What is recomputed: none, cheap or layer">,
    Option<"keptAttention", "kept-attention", "int64_t", "0",
           "How many of the last layers keep attention's output">,
    Option<"mlp", "mlp", "bool", "false", "Also recompute each MLP's inner activations">,
    Option<"offload", "offload", "bool", "false",
           "Keep each layer's input on the host">];
}

def PrefetchPass : GraphPass<"prefetch"> {
  let summary = "Overlap a layer's communication with the layer before or after it";
  let description = [{
    Each gather of ZeRO 3's weights, and each fetch of an offloaded activation,
    moves to before the previous layer, which then hides it. Nothing moves
    before the first layer, which is too short for that. Adding a
    reduce-scattered gradient to its accumulator waits for the collective, so
    that addition moves to after the next layer.

    ```mlir
    graph.layer { ... }
    graph.layer {
      %own = graph.read @c
      %all = graph.reshard %own
      ...
    }
    ```

    becomes:

    ```mlir
    %own = graph.read @c
    %all = graph.reshard %own
    graph.layer { ... }
    graph.layer { ... }
    ```
  }];
}

def InlineLayersPass : GraphPass<"inline-layers"> {
  let summary = "Replace each layer with its ops";
  let description = [{
    The passes after this one work across the boundaries of layers. For example,
    one layer's residual sum is fused into the next one's norm.

    ```mlir
    %y = graph.layer {
      %0 = graph.scale %x {factor = 2.0}
      graph.yield %0
    }
    ```

    becomes:

    ```mlir
    %y = graph.scale %x {factor = 2.0}
    ```
  }];
}

def TileMlpPass : GraphPass<"tile-mlp"> {
  let summary = "Run each MLP on a tile of the tokens at a time";
  let description = [{
    An MLP's inner activations are several times as wide as the residual stream.
    The pass moves its ops into a `graph.tiles`, so that only one tile of those
    activations exists at a time. In the backward pass, the recomputed forward
    ops share the tiles with the gradient ops. An MLP stays whole if another op
    uses one of its inner activations, or if it needs something that is computed
    from its own result.

    ```mlir
    %g, %u = graph.linear %x, %gate, %up
    %a = graph.swiglu %g, %u
    %y = graph.linear %a, %down
    ```

    becomes, with `tokens=2`:

    ```mlir
    %y = graph.tiles of 2 {
      %g, %u = graph.linear %x, %gate, %up
      %a = graph.swiglu %g, %u
      %0 = graph.linear %a, %down
      graph.yield %0
    }
    ```
  }];
  let options = [Option<"tokens", "tokens", "int64_t", "0", "Tokens in a tile, or 0 for no tiling">];
}

def InsertCollectivesPass : GraphPass<"insert-collectives"> {
  let summary = "Turn each reshard into collectives and local slices";
  let description = [{
    The axes on a dimension form a stack: a collective takes the fastest off, or
    puts new ones on. A reshard becomes the steps from one set of stacks to the
    other. The steps that put an axis on a dimension come first, so that the
    later ones send less.

    | an axis goes from | to | by |
    |---|---|---|
    | a partial sum | a dimension | `graph.reduce_scatter` |
    | a dimension | another dimension | `graph.all_to_all` |
    | unused | a dimension | `graph.slice` |
    | a partial sum | unused | `graph.all_reduce` |
    | a dimension | unused | `graph.all_gather` |

    ```mlir
    %y = graph.reshard %x    // from [sp, _] partial <dp*tp> to [sp*tp, _]
    ```

    becomes:

    ```mlir
    %0 = graph.reduce_scatter %x over <tp> to 0
    %y = graph.all_reduce %0 over <dp>
    ```
  }];
}

def CombineAllToAllsPass : GraphPass<"combine-all-to-alls"> {
  let summary = "Send tensors that are needed together in one all-to-all";
  let description = [{
    One large collective is faster than several small ones. Each all-to-all is
    delayed until an op needs its result. It is then combined with every other
    delayed one that has the same axes, dimensions and element type, and whose
    operands exist by then. So Q, K and V are sent together.

    ```mlir
    %0 = graph.all_to_all %q over <sp> from 1 to 2
    %1 = graph.all_to_all %k over <sp> from 1 to 2
    ```

    becomes:

    ```mlir
    %0, %1 = graph.all_to_all %q, %k over <sp> from 1 to 2
    ```
  }];
}

def FuseResidualsPass : GraphPass<"fuse-residuals"> {
  let summary = "Fuse residual sums into norms and their gradients";
  let description = [{
    A sum and a norm are both limited by memory bandwidth, and one kernel for
    the two reads the activation once less. In the forward pass, the sum must
    stand just before the norm, or both its terms would stay live for longer. In
    the backward pass, the other term must exist before the norm's gradient.

    ```mlir
    %sum = graph.add %a, %b
    %y = graph.rms_norm %sum, %w
    ...
    %0, %dw = graph.norm_grad %x, %w, %dy
    %dx = graph.add %around, %0
    ```

    becomes:

    ```mlir
    %sum, %y = graph.add_norm %a, %b, %w
    ...
    %dx, %dw = graph.norm_grad %x, %w, %dy, %around
    ```
  }];
}

def FuseRopePass : GraphPass<"fuse-rope"> {
  let summary = "Fuse RoPE into the all-to-all beside it";
  let description = [{
    An all-to-all copies its tensors to and from the buffers that it sends. That
    copy can apply RoPE on the way, which saves a launch. The pass fuses a RoPE
    before an all-to-all that splits the heads, as in the forward pass, and one
    after an all-to-all that joins them, as in the backward pass.

    ```mlir
    %r = graph.rope %q, %table
    %0, %1 = graph.all_to_all %r, %v over <sp> from 1 to 2
    ```

    becomes:

    ```mlir
    %0, %1 = graph.all_to_all %q, %v over <sp> from 1 to 2
        rotating(%table) {turns = array<i32: 1, 0>}
    ```
  }];
}

def FuseRoundingPass : GraphPass<"fuse-rounding"> {
  let summary = "Fuse the rounding of new weights into AdamW";
  let description = [{
    Under ZeRO 1 and 2, a rank rounds its part of the new master weights to the
    compute precision before the parts are gathered. AdamW can write the rounded
    part as it updates, which saves reading the master weights again.

    ```mlir
    graph.adamw %gradient, %norm, %settings {master = @master}
    %new = graph.read @master
    %w = graph.round %new
    ```

    becomes:

    ```mlir
    %w = graph.adamw %gradient, %norm, %settings {master = @master}
    ```
  }];
}

def FuseMapsPass : GraphPass<"fuse-maps"> {
  let summary = "Group maps and reductions into the kernels that will be generated";
  let description = [{
    Consecutive maps and reductions over the same rows become one `graph.fused`,
    with any `add`, `add_bias`, `bias_grad` or `scale` among them. A value that
    only they use is never stored. It is still rounded to its type, so the bits
    do not depend on the grouping. Beside an all-to-all, the kernel also takes
    the place of the copy to or from that op's buffer.

    ```mlir
    %squares = graph.map %x { ^bb0(%a): yield %a * %a }
    %total = graph.sum %squares
    %y = graph.map %x, %total { ^bb0(%a, %t): yield %a * rsqrt(%t) }
    ```

    becomes:

    ```mlir
    %y = graph.fused %x over tensor<1x8x64xf32> {
    ^bb0(%a):
      %t = graph.across sum %a * %a
      yield %a * rsqrt(%t)
    }
    ```
  }];
}

def InterleaveTokensPass : GraphPass<"interleave-tokens"> {
  let summary =
      "Interleave the tp ranks' tokens, so that collectives can be cut into chunks";
  let description = [{
    To overlap with a GEMM, a reduce-scatter or an all-gather over `tp` is cut
    into chunks. If each rank held one run of the tokens, a chunk would be
    spread over the whole sequence, and need copying. With interleaved tokens,
    each rank has a share of every chunk, and a chunk is consecutive rows of a
    matrix on both sides of the collective.

    Token-wise ops give the same result in any order of the tokens, so only
    types change. A program stays as it is if such a tensor would meet one whose
    order is fixed, such as dropout's noise or an output.

    ```mlir
    %x = graph.reduce_scatter %terms over <tp> to 1    // [_, tp, _]
    %y = graph.scale %x {factor = 2.0}                 // [_, tp, _]
    %all = graph.all_gather %y over <tp> from 1
    ```

    becomes, with `chunks=4` and six tokens on a rank:

    ```mlir
    %x = graph.reduce_scatter %terms over <tp> to 1    // [_, tp, _] interleaved 3
    %y = graph.scale %x {factor = 2.0}                 // [_, tp, _] interleaved 3
    %all = graph.all_gather %y over <tp> from 1
    ```
  }];
  let options = [Option<"chunks", "chunks", "int64_t", "1",
                        "The most chunks that a collective is cut into">];
}

def ChunkAllToAllsPass : GraphPass<"chunk-all-to-alls"> {
  let summary = "Cut Ulysses's all-to-alls into chunks that overlap with compute";
  let description = [{
    Attention and the all-to-alls around it move into a `graph.head_groups`, so
    that one group of heads is sent while another is computed. If a rank has one
    row, the incoming all-to-all of Q, K and V is cut by tokens instead. It then
    overlaps with their GEMM, even on a rank that has a single KV head.

    Groups may share a KV head only in the forward pass, and with one row. In
    the backward pass, each would have a term of that head's gradient.

    ```mlir
    %q, %k, %v = graph.all_to_all %0, %1, %2 over <sp> from 1 to 2
    %a, %lse = graph.flash_mask %q, %k, %v, %mask
    %y = graph.all_to_all %a over <sp> from 2 to 1
    ```

    becomes, with several rows and two heads on a rank:

    ```mlir
    %y = graph.head_groups 2 {
      %q, %k, %v = graph.all_to_all %0, %1, %2 over <sp> from 1 to 2
      %a, %lse = graph.flash_mask %q, %k, %v, %mask
      %3 = graph.all_to_all %a over <sp> from 2 to 1
      graph.yield %3
    }
    ```
  }];
  let options = [Option<"chunks", "chunks", "int64_t", "1",
                        "The most chunks that a collective is cut into">];
}

#endif // SPCC_GRAPH_PASSES_TD
