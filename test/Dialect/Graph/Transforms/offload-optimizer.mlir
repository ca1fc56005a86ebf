// RUN: spcc-opt %s --graph-differentiate --graph-offload-optimizer | FileCheck %s
// RUN: spcc-opt %s --graph-differentiate --graph-offload-optimizer --graph-to-plan | FileCheck %s --check-prefix=PLAN

// A vector's state is too small to move.
// CHECK: graph.variable weight @"weight/table"
// CHECK-NOT: on_host
// CHECK-NEXT: graph.variable master @"master/table" {{.*}}on_host}
// CHECK-NEXT: graph.variable gradient @"gradient/table" : tensor<7x4xf32>{{$}}
// CHECK-NEXT: graph.variable moment @"first_moment/table" : tensor<7x4xf32> {on_host}
// CHECK-NEXT: graph.variable moment @"second_moment/table" : tensor<7x4xf32> {on_host}
// CHECK-NOT: on_host

// PLAN-COUNT-3: plan.buffer optimizer 112 at {{[0-9]+}} {on_host}
// PLAN-LABEL: plan.program "update"
// PLAN-COUNT-3: plan.transfer %{{.*}} from
// PLAN: plan.launch "adamw"
// PLAN-COUNT-3: plan.transfer %{{.*}} to
// PLAN: plan.launch "adamw"
// PLAN-NOT: plan.transfer
!x = tensor<1x8x4xbf16>
!table = tensor<7x4xbf16>
!targets = tensor<1x8x!graph.targets>
graph.program @forward {
  %ids = graph.input tokens : tensor<1x8xi32>
  %targets = graph.input targets : !targets
  %table = graph.parameter <"table" [7, 4]> ["vocab", "embed"] : !table
  %norm = graph.parameter <"norm" [4]> ["embed"] : tensor<4xf32>
  %x = graph.embedding %table, %ids : (!table, tensor<1x8xi32>) -> !x
  %y = graph.rms_norm %x, %norm {epsilon = 1.0e-5} : (!x, tensor<4xf32>) -> !x
  %loss, %slots = graph.linear_cross_entropy %y, %table, %targets : (!x, !table, !targets) -> (tensor<f32>, tensor<1x8xf32>)
  graph.output "loss" %loss : tensor<f32>
}
