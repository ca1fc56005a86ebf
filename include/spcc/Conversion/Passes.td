#ifndef SPCC_CONVERSION_PASSES_TD
#define SPCC_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def BufferizePass : Pass<"graph-bufferize", "::mlir::ModuleOp"> {
  let summary = "Lower ops on global tensors to one rank's buffers and kernel launches";
  let description = [{
    Shapes become one rank's, values become views of buffers, and ops become
    launches, collectives and transfers. Nothing of the graph is left.

    The pass avoids copies by choosing where each value lies. An element-wise op
    overwrites an operand that nothing else needs. The results of one GEMM are
    columns of one buffer, and a weight's gradient is added straight to its
    accumulator. The loss takes `loss-tile` targets at a time, so the logits of
    a whole micro-batch never exist. Experts take `expert-tile` tokens at a time,
    in buffers that hold every choice that could fall on the rank.

    ```mlir
    %g, %u = graph.linear %x, %gate, %up    // 8 tokens, and two 4x4 weights
    ```

    becomes:

    ```mlir
    %h = plan.buffer activations 256
    %a = plan.view %x[0] : memref<8x4xf32>
    %b = plan.view %weights[0] : memref<4x8xf32, strided<[1, 4]>>
    %c = plan.view %h[0] : memref<8x8xf32>
    plan.launch "matmul"(a = %a, b = %b) -> (c = %c)
    ```
  }];
  let dependentDialects = ["::spcc::plan::PlanDialect"];
  let options = [
    Option<"lossTile", "loss-tile", "int64_t", "1024",
           "Targets whose logits exist at one time">,
    Option<"target", "target", "std::string", "\"cpu\"",
           "The device, whose kernels decide the sizes of workspaces">,
    Option<"expertTile", "expert-tile", "int64_t", "8192",
           "Tokens that a rank's experts take at one time, from all ranks together">,
    Option<"gathersAhead", "gathers-ahead", "bool", "false",
           "Gather the experts' next tile while they work on this one">];
}

def KernelsToLoopsPass : Pass<"plan-kernels-to-loops", "::mlir::ModuleOp"> {
  let summary = "Replace a plan with the loops of its generated kernels";
  let description = [{
    This shows what `spcc` hands to LLVM once it has chosen a plan. Each
    `plan.kernel` becomes a function of loops on vectors, in which `tanh`, `exp`
    and the like are plain arithmetic. A value that is the same along a row is
    computed once. A reduction takes a loop over the row, and on a GPU then
    shuffles between threads.

    ```mlir
    plan.kernel 0 over [8, 1, 64] reads [memref<8x1x64xf32>] writes [memref<8x1x64xf32>] {
    ^bb0(%x: f32):
      %y = arith.mulf %x, %x : f32
      plan.yield %y
    }
    ```

    becomes:

    ```mlir
    llvm.func @generated_0(%addresses, %begin, %end) {
      scf.for %row = %begin to %end {
        scf.for %chunk = 0 to 4 {
          %x = llvm.load %from : vector<16xf32>
          %y = arith.mulf %x, %x : vector<16xf32>
          llvm.store %y, %to
        }
      }
    }
    ```
  }];
  let dependentDialects = ["::mlir::LLVM::LLVMDialect", "::mlir::scf::SCFDialect"];
  let options = [
    Option<"instructionSet", "instruction-set", "std::string", "\"avx2\"",
           "sse2, avx2, avx512, sm_80 or sm_90">];
}

#endif // SPCC_CONVERSION_PASSES_TD
