// The passes that make one kernel of several.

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

def FuseHeadsPass : GraphPass<"fuse-heads"> {
  let summary = "Fuse the bias and the norm of Q or K with their RoPE";
  let description = [{
    An `add_bias` or an `rms_norm` of heads, or both, and the RoPE after them
    become one `graph.fused`. `graph-fuse-maps` then lets that kernel pack an
    all-to-all's buffer too. In the backward pass, the inverse RoPE fuses with
    the norm's gradient. A RoPE that turns only part of a head stays alone.

    ```mlir
    %n = graph.rms_norm %q, %w
    %r = graph.rope %n, %table
    ```

    becomes:

    ```mlir
    %r = graph.fused %q, %w, %table over tensor<1x8x4x64xbf16> {
    ^bb0(%a, %b, %t):
      %n = %a * rsqrt(graph.across sum %a * %a / 64 + epsilon) * %b
      yield graph.rotate %n by %t
    }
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
