// The passes that add the backward pass, and choose the precision of its GEMMs.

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

def MarkFp8Pass : GraphPass<"mark-fp8"> {
  let summary = "Choose the linear ops that will compute in FP8";
  let description = [{
    The layers' linear ops get the attribute `fp8`. Routers, LoRA's adapters and
    a task's head do not. Nor does an op of which a rank's block has an extent
    that is no multiple of 16, which cuBLASLt would refuse. The pass warns of
    such ops, and of experts, and fails if it marks nothing.
  }];
}

def UseFp8Pass : GraphPass<"use-fp8"> {
  let summary = "Compute the marked linear ops and their gradients in FP8";
  let description = [{
    Each activation and each gradient is rounded once, for all its GEMMs. If
    only they read it, that happens where it is made. `graph-fuse-maps` can then
    fuse the two, and the backward pass keeps the codes and not the value.

    ```mlir
    %y = graph.linear %x, %w {fp8}
    %dw = graph.linear_weight_grad %x, %dy {fp8}
    ```

    becomes:

    ```mlir
    %x8, %xs = graph.to_fp8 %x
    %y = graph.fp8_linear %x8, %xs, %w
    %dy8, %dys = graph.to_fp8 %dy
    %dw = graph.fp8_weight_grad %x8, %xs, %dy8, %dys
    ```
  }];
}
