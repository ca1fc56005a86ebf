// RUN: spcc-opt %s --split-input-file --verify-diagnostics --graph-differentiate | FileCheck %s

!x = tensor<1x8x4xf32>
!half = tensor<1x8x2xf32>
!w = tensor<4xf32>
!table = tensor<16x4xf32>
!ids = tensor<1x8xi32>
!targets = tensor<1x8x!graph.targets>

// CHECK-LABEL: graph.program @micro_batch
// CHECK: graph.linear_cross_entropy_grad

// The gradient of a concat is a split. That of a split has zeros for an unused part.
// CHECK-NEXT: graph.accumulate
// CHECK: graph.split
// CHECK: %[[ZEROS:.*]] = graph.map : () -> tensor<1x8x2xf32>
// CHECK: %[[DY:.*]] = graph.concat %{{.*}}, %[[ZEROS]]

// Each operand has a map, which takes only what it needs. The positions have none.
// CHECK: graph.map %{{[^,]*}}, %[[DY]] : (tensor<4xf32>, tensor<1x8x4xf32>)
// CHECK: %[[TERMS:.*]] = graph.map %{{[^,]*}}, %[[DY]] : (tensor<1x8x4xf32>, tensor<1x8x4xf32>)
// CHECK: %[[DW:.*]] = graph.sum %[[TERMS]] : (tensor<1x8x4xf32>) -> tensor<4xf32>

// 1 + w passes its gradient on.
// CHECK-NEXT: graph.accumulate %[[DW]]
// CHECK-NEXT: graph.embedding_grad
graph.program @forward {
  %tokens = graph.input tokens : !ids
  %positions = graph.input positions : !ids
  %targets = graph.input targets : !targets
  %table = graph.parameter <"table" [16, 4]> ["vocab", "embed"] : !table
  %w = graph.parameter <"w" [4]> ["embed"] : !w
  %x = graph.embedding %table, %tokens : (!table, !ids) -> !x
  %gain = graph.map %w : (!w) -> !w {
  ^bb0(%a: f32):
    %one = arith.constant 1.0 : f32
    %r = arith.addf %one, %a : f32
    graph.yield %r : f32
  }
  %y = graph.map %x, %gain, %positions : (!x, !w, !ids) -> !x {
  ^bb0(%a: f32, %g: f32, %p: f32):
    %r = math.fma %a, %g, %p : f32
    graph.yield %r : f32
  }
  %low, %high = graph.split %y : (!x) -> (!half, !half)
  %z = graph.concat %low, %low : (!half, !half) -> !x
  %loss, %slots = graph.linear_cross_entropy %z, %table, %targets : (!x, !table, !targets) -> (tensor<f32>, tensor<1x8xf32>)
  graph.output "loss" %loss : tensor<f32>
}

// -----

!x = tensor<1x8x4xf32>
!heads = tensor<1x8x1x4xf32>
!table = tensor<16x4xf32>
!targets = tensor<1x8x!graph.targets>

graph.program @forward {
  %tokens = graph.input tokens : tensor<1x8xi32>
  %targets = graph.input targets : !targets
  %table = graph.parameter <"table" [16, 4]> ["vocab", "embed"] : !table
  %x = graph.embedding %table, %tokens : (!table, tensor<1x8xi32>) -> !x
  %heads = graph.regroup %x : (!x) -> !heads
  // expected-error @+1 {{has no gradient through its table}}
  %turned = graph.rope %heads, %x : (!heads, !x) -> !heads
  %y = graph.regroup %turned : (!heads) -> !x
  %loss, %slots = graph.linear_cross_entropy %y, %table, %targets : (!x, !table, !targets) -> (tensor<f32>, tensor<1x8xf32>)
  graph.output "loss" %loss : tensor<f32>
}
