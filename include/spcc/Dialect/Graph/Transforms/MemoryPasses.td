// The passes that save memory.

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
                        "Split the records over dp and sp, as ZeRO 3 does">,
                 Option<"keptGathered", "keep-gathered", "int64_t", "0",
                        "The first layers, whose records are not split">];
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

    With `keep-gathered`, the first layers that have parameters are at stage 2.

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
  let options = [Option<"stage", "stage", "int64_t", "0", "ZeRO's stage, or 0 for none">,
                 Option<"keptGathered", "keep-gathered", "int64_t", "0",
                        "At stage 3, the first layers, which keep whole weights">];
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
