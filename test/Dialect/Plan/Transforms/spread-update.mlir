// RUN: spcc-opt %s --plan-spread-update | FileCheck %s

module attributes {graph.mesh = #graph.mesh<dp = 2, sp = 1, tp = 1>} {
  %weights = plan.buffer parameters 64
  %gradients = plan.buffer gradients 96
  %x = plan.buffer activations 32

  // CHECK-LABEL: plan.program "micro_batch"
  // CHECK: plan.view %0[0] : memref<8xf32>
  // CHECK-NEXT: plan.collective all_gather {{.*}} in first pass
  // CHECK: plan.view %0[32] : memref<8xf32>
  // CHECK-NEXT: plan.collective all_gather {{.*}} in first pass
  // CHECK: plan.launch "forward_1"
  // CHECK-NEXT: plan.launch "forward_2"
  // CHECK-NEXT: plan.launch "backward_2"
  // CHECK-NOT: plan.launch
  // CHECK: plan.collective all_reduce {{.*}} in last pass
  // CHECK-NEXT: plan.launch "backward_1"
  // CHECK-NEXT: plan.launch "tied_to_1"
  // CHECK-NOT: plan.launch
  // CHECK: plan.collective reduce_scatter {{.*}} in last pass
  // CHECK-NOT: plan.collective
  plan.program "micro_batch" {
    %w1 = plan.view %weights[0] : memref<8xf32>
    %w2 = plan.view %weights[32] : memref<8xf32>
    %dw1 = plan.view %gradients[0] : memref<8xf32>
    %dw2 = plan.view %gradients[32] : memref<8xf32>
    %y = plan.view %x[0] : memref<8xf32>
    plan.launch "forward_1"(w = %w1) -> (y = %y)
    plan.launch "forward_2"(w = %w2) -> (y = %y)
    plan.launch "backward_2"(y = %y) -> (dw = %dw2)
    plan.launch "backward_1"(y = %y) -> (dw = %dw1)
    plan.launch "tied_to_1"(y = %y) -> (dw = %dw1)
  }

  // What the update itself computes is summed there.
  // CHECK-LABEL: plan.program "update"
  // CHECK-NOT: plan.collective
  // CHECK: plan.launch "sum_squares"
  // CHECK-NEXT: plan.collective all_reduce {{.*}} on compute{{$}}
  // CHECK-NEXT: plan.launch "adamw"
  // CHECK-NOT: plan.collective
  plan.program "update" {
    %w1 = plan.view %weights[0] : memref<8xf32>
    %w2 = plan.view %weights[32] : memref<8xf32>
    %own1 = plan.view %weights[0] : memref<4xf32>
    %own2 = plan.view %weights[32] : memref<4xf32>
    %dw1 = plan.view %gradients[0] : memref<8xf32>
    %sum1 = plan.view %gradients[0] : memref<4xf32>
    %dw2 = plan.view %gradients[32] : memref<8xf32>
    %norm = plan.view %gradients[64] : memref<1xf32>
    plan.collective reduce_scatter over <dp> %dw1 -> %sum1 on compute
    plan.collective all_reduce over <dp> %dw2 -> %dw2 on compute
    plan.launch "sum_squares"(x = %sum1) -> (sum = %norm)
    plan.collective all_reduce over <dp> %norm -> %norm on compute
    plan.launch "adamw"(norm = %norm) -> (first = %own1, second = %own2)
    plan.collective all_gather over <dp> %own2 -> %w2 on compute
    plan.collective all_gather over <dp> %own1 -> %w1 on compute
  }
}
