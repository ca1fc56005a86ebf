// RUN: spcc-opt %s --plan-split-matmuls | FileCheck %s --implicit-check-not='"matmul"'

module attributes {graph.mesh = #graph.mesh<tp = 2>} {
  %0 = plan.buffer activations 64
  %1 = plan.buffer parameters 16
  %2 = plan.buffer activations 64
  %3 = plan.buffer activations 32
  %4 = plan.buffer communication 32
  %a = plan.view %0[0] : memref<8x2xf32>
  %a0 = plan.view %0[0] : memref<4x2xf32>
  %a1 = plan.view %0[32] : memref<4x2xf32>
  %b = plan.view %1[0] : memref<2x2xf32>
  %c = plan.view %2[0] : memref<8x2xf32>
  %c0 = plan.view %2[0] : memref<4x2xf32>
  %c1 = plan.view %2[32] : memref<4x2xf32>
  %quarter = plan.view %3[0] : memref<2x2xf32>
  %half = plan.view %3[0] : memref<4x2xf32>
  %wire = plan.view %4[0] : memref<4x2xf32>

  // A part no longer has whole rows of the micro-batch, so it loses rows_in_m. It keeps the rest.
  // CHECK-LABEL: "after_a_gather"
  // CHECK-NEXT: plan.collective
  // CHECK-NEXT: plan.collective
  // CHECK-NEXT: %[[A0:.*]] = plan.view %0[0] : memref<4x2xf32>
  // CHECK-NEXT: %[[C0:.*]] = plan.view %2[0] : memref<4x2xf32>
  // CHECK-NEXT: plan.launch "matmul"(a = %[[A0]], {{.*}} -> (c = %[[C0]]) with {accumulate = 1.000000e+00 : f64} {deferrable, min_targets = 3
  // CHECK-NEXT: %[[A1:.*]] = plan.view %0[32] : memref<4x2xf32>
  // CHECK-NEXT: %[[C1:.*]] = plan.view %2[32] : memref<4x2xf32>
  // CHECK-NEXT: plan.launch "matmul"(a = %[[A1]], {{.*}} -> (c = %[[C1]])
  plan.program "after_a_gather" {
    plan.collective all_gather over <tp> %quarter -> %a0 on compute
    plan.collective all_gather over <tp> %quarter -> %a1 on compute
    plan.launch "matmul"(a = %a, b = %b) -> (c = %c) with {accumulate = 1.0, rows_in_m = 2.0} {deferrable, min_targets = 3}
  }

  // CHECK-LABEL: "before_a_scatter"
  // CHECK: %[[C0:.*]] = plan.view %2[0] : memref<4x2xf32>
  // CHECK: %[[C1:.*]] = plan.view %2[32] : memref<4x2xf32>
  // CHECK-NEXT: plan.launch "matmul"{{.*}} -> (c = %[[C0]])
  // CHECK-NEXT: plan.collective
  // CHECK-NEXT: plan.launch "matmul"{{.*}} -> (c = %[[C1]])
  // CHECK-NEXT: plan.collective
  plan.program "before_a_scatter" {
    plan.launch "matmul"(a = %a, b = %b) -> (c = %c)
    plan.collective reduce_scatter over <tp> %c0 -> %quarter on compute
    plan.collective reduce_scatter over <tp> %c1 -> %quarter on compute
  }

  // CHECK-LABEL: "before_a_copy_that_packs_for_a_collective"
  // CHECK: plan.launch "matmul"
  // CHECK-NEXT: plan.launch "copy"
  // CHECK-NEXT: plan.launch "matmul"
  // CHECK-NEXT: plan.launch "copy"
  plan.program "before_a_copy_that_packs_for_a_collective" {
    plan.launch "matmul"(a = %a, b = %b) -> (c = %c)
    plan.launch "copy"(from = %c0) -> (to = %wire)
    plan.launch "copy"(from = %c1) -> (to = %wire)
  }

  // CHECK-LABEL: "before_any_other_copy"
  // CHECK-NEXT: plan.launch "matmul"
  plan.program "before_any_other_copy" {
    plan.launch "matmul"(a = %a, b = %b) -> (c = %c)
    plan.launch "copy"(from = %c0) -> (to = %half)
  }

  // CHECK-LABEL: "whole_collectives"
  // CHECK-NEXT: plan.collective
  // CHECK-NEXT: plan.launch "matmul"
  plan.program "whole_collectives" {
    plan.collective all_gather over <tp> %half -> %a on compute
    plan.launch "matmul"(a = %a, b = %b) -> (c = %c)
    plan.collective reduce_scatter over <tp> %c -> %half on compute
  }

  // The chunks are columns of a transposed operand, as in a weight's gradient.
  // CHECK-LABEL: "a_transposed_operand"
  // CHECK: plan.launch "matmul"
  plan.program "a_transposed_operand" {
    %transposed = plan.view %0[0] : memref<2x8xf32, strided<[1, 2]>>
    plan.collective all_gather over <tp> %quarter -> %a0 on compute
    plan.launch "matmul"(a = %transposed, b = %c) -> (c = %b)
  }

  // In FP8, a part takes its rows' scales too.
  // CHECK-LABEL: "in_fp8"
  // CHECK: %[[SCALES:.*]] = plan.view %{{.*}}[16] : memref<4xf32>
  // CHECK-NEXT: plan.launch "fp8_matmul"(a = %{{.*}}, a_scales = %[[SCALES]],
  plan.program "in_fp8" {
    %codes = plan.buffer activations 128
    %all = plan.view %codes[0] : memref<8x16xf8E4M3FN>
    %low = plan.view %codes[0] : memref<4x16xf8E4M3FN>
    %high = plan.view %codes[64] : memref<4x16xf8E4M3FN>
    %own = plan.view %3[0] : memref<2x16xf8E4M3FN>
    %scales = plan.view %4[0] : memref<8xf32>
    plan.collective all_gather over <tp> %own -> %low on compute
    plan.collective all_gather over <tp> %own -> %high on compute
    plan.launch "fp8_matmul"(a = %all, a_scales = %scales, b = %own, b_scales = %scales) -> (c = %c)
  }
}
