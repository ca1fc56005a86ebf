// RUN: spcc-opt %s --plan-merge-update | FileCheck %s --implicit-check-not=plan.launch

// Offloaded state passes through the device a piece at a time, so each piece keeps its launch of adamw.
// The gradients are joined even so, which gives the norm the rounding that it has without offloading.
// CHECK: %[[GRADIENTS:.*]] = plan.buffer gradients 128
// CHECK: "update"
// CHECK-NEXT: plan.view %[[GRADIENTS]][0] : memref<32xf32>
// CHECK-NEXT: plan.launch "sum_squares"
// CHECK-COUNT-2: plan.launch "adamw"
module attributes {graph.mesh = #graph.mesh<dp = 1>} {
  %scalars = plan.buffer activations 64
  %sum = plan.view %scalars[0] : memref<1xf32>
  %settings = plan.view %scalars[32] : memref<8xf32>
  %piece = plan.buffer activations 192
  %w = plan.view %piece[0] : memref<16xf32>
  %m = plan.view %piece[64] : memref<16xf32>
  %v = plan.view %piece[128] : memref<16xf32>
  %g_a_all = plan.buffer gradients 64
  %g_a = plan.view %g_a_all[0] : memref<16xf32>
  %r_a_all = plan.buffer parameters 32
  %r_a = plan.view %r_a_all[0] : memref<16xbf16>
  %g_b_all = plan.buffer gradients 64
  %g_b = plan.view %g_b_all[0] : memref<16xf32>
  %r_b_all = plan.buffer parameters 32
  %r_b = plan.view %r_b_all[0] : memref<16xbf16>
  plan.program "update" {
    plan.launch "sum_squares"(x = %g_a) -> (sum = %sum)
    plan.launch "sum_squares"(x = %g_b) -> (sum = %sum)
    plan.launch "adamw"(gradient = %g_a, norm = %sum, settings = %settings)
        -> (master = %w, first = %m, second = %v, rounded = %r_a) with {decay = 1.0}
    plan.launch "adamw"(gradient = %g_b, norm = %sum, settings = %settings)
        -> (master = %w, first = %m, second = %v, rounded = %r_b) with {decay = 1.0}
  }
}
