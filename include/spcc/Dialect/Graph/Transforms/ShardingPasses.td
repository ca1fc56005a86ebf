// The passes that shard tensors, and turn changes of sharding into collectives.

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
