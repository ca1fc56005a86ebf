#ifndef SPCC_PLAN_PASSES_TD
#define SPCC_PLAN_PASSES_TD

include "mlir/Pass/PassBase.td"

def UnrollTilesPass : Pass<"plan-unroll-tiles", "::mlir::ModuleOp"> {
  let summary = "Unroll each plan.tiles";
  let description = [{
    A plan file has no loops, so each tile gets instructions and buffers of its
    own. From one tile to the next, a view's offset grows by its `step`, and an
    instruction's `min_targets` by the tile's size.

    ```mlir
    plan.tiles 2 of 4 {
      %tile = plan.view %all[16] step 16
      plan.launch "copy"(from = %tile) -> (to = %fixed)
    }
    ```

    becomes:

    ```mlir
    %0 = plan.view %all[16]
    plan.launch "copy"(from = %0) -> (to = %fixed)
    %1 = plan.view %all[32]
    plan.launch "copy"(from = %1) -> (to = %fixed)
    ```
  }];
}

def StartSumsPass : Pass<"plan-start-sums", "::mlir::ModuleOp"> {
  let summary = "Let the first GEMM of a sum overwrite it, so that nothing clears it";
  let description = [{
    Where the first use of cleared memory is a GEMM that adds to it, the `zero`
    leaves that part out. If the two are in one program, the GEMM no longer
    accumulates. If `begin_step` cleared it, the GEMM gets `starts_sum`, and
    overwrites in a step's first micro-batch alone.

    ```mlir
    plan.program "begin_step" { plan.launch "zero"() -> (to = %dw) }
    plan.program "micro_batch" {
      plan.launch "matmul"(...) -> (c = %dw) with {accumulate = 1.0}
    }
    ```

    becomes:

    ```mlir
    plan.program "begin_step" {}
    plan.program "micro_batch" {
      plan.launch "matmul"(...) -> (c = %dw) with {accumulate = 1.0, starts_sum = 1.0}
    }
    ```
  }];
}

def SplitMatmulsPass : Pass<"plan-split-matmuls", "::mlir::ModuleOp"> {
  let summary = "Split a GEMM into the chunks of the collective beside it";
  let description = [{
    If a GEMM's input arrives in chunks, or its result is sent in chunks, the
    GEMM is cut into the same rows. One chunk is then sent while another is
    multiplied. Each part moves to just before the collective that sends its
    result. After an all-gather the parts need not move, since the scheduler
    makes each wait for its own chunk alone.

    ```mlir
    plan.launch "matmul"(a = %a, b = %b) -> (c = %c)
    plan.collective reduce_scatter over <tp> %c0 -> ...
    plan.collective reduce_scatter over <tp> %c1 -> ...
    ```

    becomes:

    ```mlir
    plan.launch "matmul"(a = %a0, b = %b) -> (c = %c0)
    plan.collective reduce_scatter over <tp> %c0 -> ...
    plan.launch "matmul"(a = %a1, b = %b) -> (c = %c1)
    plan.collective reduce_scatter over <tp> %c1 -> ...
    ```
  }];
}

def ApplyWinnersPass : Pass<"plan-apply-winners", "::mlir::ModuleOp"> {
  let summary = "Choose the candidates that `sprun measure` found fastest";
  let description = [{
    A GEMM or an attention gets the `algorithm` that the device file's `winners`
    have for it, and a larger workspace if that algorithm needs one.

    Where a fused kernel won, it replaces a GEMM and the SwiGLU, or the gradient
    of SwiGLU, that first reads the product. A product that nothing else reads
    is no longer stored. A GEMM that was cut into chunks gives a fused launch for
    each, in its own place. If gate and up are recomputed after the GEMM of the
    gradient, that GEMM moves down to them. The pass runs before scheduling.

    ```mlir
    plan.launch "matmul"(a = %x, b = %w) -> (c = %both)
    plan.launch "swiglu"(gate = %gate, up = %up) -> (y = %y)
    plan.launch "matmul"(a = %y, b = %down) -> (c = %out)
    ```

    becomes, with `{"matmul_swiglu": 1, "matmul": 2}`:

    ```mlir
    plan.launch "matmul_swiglu"(x = %x, weights = %pair) -> (y = %y)
    plan.launch "matmul"(a = %y, b = %down) -> (c = %out) with {algorithm = 2.0}
    ```
  }];
  let options = [
    Option<"device", "device", "std::string", "\"h100\"",
           "The hardware whose winners are taken, as --device takes it">
  ];
}

def SpreadUpdatePass : Pass<"plan-spread-update", "::mlir::ModuleOp"> {
  let summary =
      "Overlap the optimizer step's collectives with the micro-batches around it";
  let description = [{
    The update has too little compute to hide its collectives. So a gradient is
    reduced in the step's last micro-batch, as soon as that has finished adding
    to it. New weights are gathered in the next step's first micro-batch, in the
    order in which they are used. A collective moves only if both its buffers
    last for the whole job, so this takes no memory.

    ```mlir
    plan.program "micro_batch" { ... }
    plan.program "update" {
      plan.collective reduce_scatter over <dp> %dw -> %sum on compute
      ...
      plan.collective all_gather over <dp> %own -> %w on compute
    }
    ```

    becomes:

    ```mlir
    plan.program "micro_batch" {
      plan.collective all_gather over <dp> %own -> %w on compute in first micro_batch
      ...
      plan.collective reduce_scatter over <dp> %dw -> %sum on compute in last micro_batch
    }
    plan.program "update" { ... }
    ```
  }];
}

def NarrowGradientsPass : Pass<"plan-narrow-gradients", "::mlir::ModuleOp"> {
  let summary = "Send the gradients of matrices in bf16, and sum them in f32";
  let description = [{
    NCCL sums in the type that it sends. So a reduce-scatter becomes a copy to
    bf16, an all-to-all, and a generated kernel that adds the ranks' terms in
    f32. An all-reduce also rounds that sum, all-gathers it and widens it again.
    The gradients of vectors, the loss and the metrics stay in f32.

    Each launch that waits for one of these collectives goes where the cost
    model expects it to have ended. It goes sooner if its result is needed, or
    if the gradients on their way would have over twice the elements of the
    largest. The launches of a sum in the last micro-batch run only in that one.

    ```mlir
    plan.collective reduce_scatter over <dp> %dw -> %own on compute
    plan.launch "matmul"(...)
    ```

    becomes:

    ```mlir
    plan.launch "copy"(from = %dw) -> (to = %sent)
    plan.collective all_to_all over <dp> %sent -> %terms on compute
    plan.launch "matmul"(...)
    plan.launch "generated"(x0 = %terms) -> (y0 = %own)
    ```
  }];
  let options = [
    Option<"leastWindow", "least-window", "int64_t", "1 << 26",
           "Elements that may be on their way at once, however small the gradients">
  ];
}

def FillWaitsPass : Pass<"plan-fill-waits", "::mlir::ModuleOp"> {
  let summary = "Delay weight gradients to where the compute stream would wait";
  let description = [{
    The pass simulates each program with the cost model, and finds where the
    compute stream would wait for a collective. It then delays two kinds of
    work, neither past an op that depends on it:

    - A `deferrable` launch, which is the GEMM of a weight's gradient, moves
      into the wait.
    - A collective that is needed late, such as ZeRO's gather for the next
      layer, lets one that is needed sooner go first. Collectives start in the
      program's order, so this also holds for one on the other stream that
      could not start yet.

    ```mlir
    plan.launch "matmul"(a = %xt, b = %x) -> (c = %dw) {deferrable}
    plan.collective all_reduce over <tp> %y -> %y on compute
    plan.launch "copy"(from = %y) -> (to = %z)
    ```

    becomes:

    ```mlir
    plan.collective all_reduce over <tp> %y -> %y on compute
    plan.launch "matmul"(a = %xt, b = %x) -> (c = %dw) {deferrable}
    plan.launch "copy"(from = %y) -> (to = %z)
    ```
  }];
  let options = [
    Option<"keepsLaunches", "keep-launches", "bool", "false",
           "Only reorder collectives">,
    Option<"device", "device", "std::string", "\"h100\"",
           "The hardware whose costs are assumed, as --device takes it">
  ];
}

def SchedulePass : Pass<"plan-schedule", "::mlir::ModuleOp"> {
  let summary =
      "Move collectives to their own streams, and order the streams with events";
  let description = [{
    Collectives move to the communication stream, or to the network stream if
    their groups span nodes, and keep their order. Transfers are on the copy
    stream. Work on these starts after all the compute before it. The compute
    stream waits as late as it can: at the first op that reads what the work
    writes or writes what it touches, or else at the program's end. A collective
    that needs one on the other stream waits for it directly.

    ```mlir
    plan.collective all_to_all over <sp> %a -> %b on compute
    plan.launch "copy"(from = %a) -> (to = %c)
    plan.launch "copy"(from = %b) -> (to = %c)
    ```

    becomes:

    ```mlir
    %ready = plan.record on compute
    plan.wait %ready on communication
    plan.collective all_to_all over <sp> %a -> %b on communication
    %sent = plan.record on communication
    plan.launch "copy"(from = %a) -> (to = %c)
    plan.wait %sent on compute
    plan.launch "copy"(from = %b) -> (to = %c)
    ```
  }];
  let options = [
    Option<"devicesPerNode", "devices-per-node", "int64_t", "8",
           "Consecutive ranks that share a node">
  ];
}

def MergeUpdatePass : Pass<"plan-merge-update", "::mlir::ModuleOp"> {
  let summary = "Take the gradients' norm and AdamW's step in one launch each";
  let description = [{
    The parameters' gradients are joined into one buffer, and so are their
    master weights, their rounded weights and each of their moments. A parameter
    starts at the same element in all of them, and the vectors come last. The
    launches of `adamw`, of `sum_squares` and of `begin_step`'s `zero` then merge
    wherever their views are neighbours.

    State on the host keeps its own launches of `adamw`. Its gradients are joined
    all the same, so offloading changes no bit of the norm. A ZeRO bucket that a
    collective reduces or gathers in place keeps all its launches. The pass runs
    after scheduling, which is faster on small buffers.
  }];
}

def AllocatePass : Pass<"plan-allocate", "::mlir::ModuleOp"> {
  let summary = "Give every buffer an offset in one arena";
  let description = [{
    The runtime allocates once, so a plan's peak memory is known when it is
    compiled. The buffers that last for the whole job come first. Programs never
    run at the same time, so they share the rest of the arena, and so do buffers
    whose lifetimes do not overlap. A buffer that another stream uses lives
    until the compute stream has waited for that use, and an output's lives to
    the program's end. Offsets are multiples of 256 bytes.

    If one launch reads `%0` and writes `%1`, and the next reads `%1` and writes
    `%2`,

    ```mlir
    %0 = plan.buffer activations 256
    %1 = plan.buffer activations 256
    %2 = plan.buffer activations 256
    ```

    becomes, after 512 bytes that last:

    ```mlir
    %0 = plan.buffer activations 256 at 768
    %1 = plan.buffer activations 256 at 512
    %2 = plan.buffer activations 256 at 768
    ```
  }];
}

#endif // SPCC_PLAN_PASSES_TD
