// RUN: spcc-opt %s --plan-fill-waits | FileCheck %s

// dp crosses two nodes of H100s, where its all-reduces take 3 ms, and the GEMM takes 0.8 ms.
module attributes {graph.mesh = #graph.mesh<dp = 2, tp = 8>} {
  %0 = plan.buffer gradients 268435456
  %1 = plan.buffer activations 134217728
  %2 = plan.buffer activations 134217728
  %3 = plan.buffer parameters 33554432
  %dw = plan.view %0[0] : memref<8192x4096xf32>
  %dv = plan.view %0[134217728] : memref<8192x4096xf32>
  %x = plan.view %1[0] : memref<16384x4096xbf16>
  %y = plan.view %2[0] : memref<16384x4096xbf16>
  %w = plan.view %3[0] : memref<4096x4096xbf16>

  // The first has started, and has a stream of its own. The second cannot start yet, and nor could
  // any collective after it.
  // CHECK-LABEL: "only_one_that_has_not_started_gives_way"
  // CHECK-NEXT: plan.collective all_reduce over <dp>
  // CHECK-NEXT: plan.collective all_reduce over <tp>
  // CHECK-NEXT: plan.collective all_reduce over <dp>
  plan.program "only_one_that_has_not_started_gives_way" {
    plan.collective all_reduce over <dp> %dw -> %dw on compute
    plan.collective all_reduce over <dp> %dv -> %dv on compute
    plan.collective all_reduce over <tp> %y -> %y on compute
    plan.launch "copy"(from = %y) -> (to = %x)
  }

  // CHECK-LABEL: "a_sum_over_both_axes_gives_way_as_one"
  // CHECK-NEXT: plan.collective all_reduce over <dp>
  // CHECK-NEXT: plan.collective all_reduce over <tp>
  // CHECK-NEXT: plan.collective all_reduce over <dp> %[[SECOND:[0-9]+]]
  // CHECK-NEXT: plan.collective all_reduce over <tp> %[[SECOND]]
  plan.program "a_sum_over_both_axes_gives_way_as_one" {
    plan.collective all_reduce over <dp> %dw -> %dw on compute
    plan.collective all_reduce over <dp> %dv -> %dv on compute
    plan.collective all_reduce over <tp> %dv -> %dv on compute
    plan.collective all_reduce over <tp> %y -> %y on compute
    plan.launch "copy"(from = %y) -> (to = %x)
  }

  // On one stream it stays beside the GEMM all the same: behind the urgent all-reduce, none of it
  // would be hidden.
  // CHECK-LABEL: "a_slow_collective_keeps_a_large_gap"
  // CHECK-NEXT: plan.collective all_reduce over <dp>
  // CHECK-NEXT: plan.launch "matmul"
  // CHECK-NEXT: plan.collective all_reduce over <dp>
  plan.program "a_slow_collective_keeps_a_large_gap" {
    plan.collective all_reduce over <dp> %dw -> %dw on compute
    plan.launch "matmul"(a = %x, b = %w) -> (c = %y)
    plan.collective all_reduce over <dp> %y -> %y on compute
    plan.launch "copy"(from = %y) -> (to = %x)
  }
}
