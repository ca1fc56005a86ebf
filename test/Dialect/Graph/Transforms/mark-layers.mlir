// RUN: spcc-opt %s --graph-mark-layers --split-input-file | FileCheck %s --implicit-check-not=graph.layer

// Each layer starts where only the residual stream is live. The last one ends at the last
// residual sum, so the final scale belongs to the head.
// CHECK-LABEL: module @two_blocks
// CHECK: graph.layer outer {
// CHECK: %[[X:.*]] = graph.embedding
// CHECK-NEXT: graph.yield {{.*}}%[[X]]
// CHECK: %[[FIRST:.*]] = graph.layer {
// CHECK-NEXT: graph.linear
// CHECK-NEXT: graph.attention
// CHECK-NEXT: graph.linear
// CHECK-NEXT: %[[SUM:.*]] = graph.add
// CHECK-NEXT: graph.yield %[[SUM]] :
// CHECK: %[[SECOND:.*]] = graph.layer {
// CHECK-NEXT: graph.linear %[[FIRST]],
// CHECK-NEXT: graph.attention
// CHECK-NEXT: graph.linear
// CHECK-NEXT: graph.add %[[FIRST]],
// CHECK-NEXT: graph.yield
// CHECK: graph.layer outer {
// CHECK-NEXT: graph.scale %[[SECOND]]
// CHECK-NEXT: graph.output
!x = tensor<1x8x4xf32>
!heads = tensor<1x8x2x2xf32>
!in = tensor<2x2x4xf32>
!out = tensor<4x2x2xf32>
!mask = tensor<1x5x8xi32>
module @two_blocks {
  graph.program @forward {
    %table = graph.parameter <"table" [7, 4]> ["vocab", "embed"] : tensor<7x4xf32>
    %in = graph.parameter <"in" [4, 4]> ["heads", "size", "embed"] : !in
    %out = graph.parameter <"out" [4, 4]> ["embed", "heads", "size"] : !out
    %tokens = graph.input tokens : tensor<1x8xi32>
    %mask = graph.input mask : !mask
    %x0 = graph.embedding %table, %tokens : (tensor<7x4xf32>, tensor<1x8xi32>) -> !x

    %q1 = graph.linear %x0, %in : (!x, !in) -> !heads
    %a1 = graph.attention %q1, %q1, %q1, %mask {scale = 0.5} : (!heads, !heads, !heads, !mask) -> !heads
    %y1 = graph.linear %a1, %out : (!heads, !out) -> !x
    %x1 = graph.add %x0, %y1 : (!x, !x) -> !x

    %q2 = graph.linear %x1, %in : (!x, !in) -> !heads
    %a2 = graph.attention %q2, %q2, %q2, %mask {scale = 0.5} : (!heads, !heads, !heads, !mask) -> !heads
    %y2 = graph.linear %a2, %out : (!heads, !out) -> !x
    %x2 = graph.add %x1, %y2 : (!x, !x) -> !x

    %y = graph.scale %x2 {factor = 2.0} : (!x) -> !x
    graph.output "y" %y : !x
  }
}

// -----

// With no attention and no sum, the one cut is after the last activation.
// CHECK-LABEL: module @no_attention
// CHECK: graph.layer outer {
// CHECK: graph.embedding
// CHECK-NEXT: graph.scale
// CHECK-NEXT: graph.yield
// CHECK: graph.layer outer {
// CHECK-NEXT: graph.output
!x = tensor<1x8x4xf32>
module @no_attention {
  graph.program @forward {
    %table = graph.parameter <"table" [7, 4]> ["vocab", "embed"] : tensor<7x4xf32>
    %tokens = graph.input tokens : tensor<1x8xi32>
    %x = graph.embedding %table, %tokens : (tensor<7x4xf32>, tensor<1x8xi32>) -> !x
    %y = graph.scale %x {factor = 2.0} : (!x) -> !x
    graph.output "y" %y : !x
  }
}

// -----

// A rotary table depends on no weight, so it is no activation.
// CHECK-LABEL: module @no_activation
module @no_activation {
  graph.program @forward {
    %positions = graph.input positions : tensor<1x8xi32>
    %table = graph.rotary_table %positions {frequencies = array<f32: 1.0>} : (tensor<1x8xi32>) -> tensor<1x8x2xf32>
    graph.output "table" %table : tensor<1x8x2xf32>
  }
}

// -----

// CHECK-LABEL: module @already_marked
// CHECK: graph.layer {
!x = tensor<1x8x4xf32>
module @already_marked {
  graph.program @forward {
    graph.layer {
      %table = graph.parameter <"table" [7, 4]> ["vocab", "embed"] : tensor<7x4xf32>
      %tokens = graph.input tokens : tensor<1x8xi32>
      %x = graph.embedding %table, %tokens : (tensor<7x4xf32>, tensor<1x8xi32>) -> !x
      graph.output "x" %x : !x
    }
  }
}

// -----

// The second layer reuses the first one's keys and values.
// CHECK-LABEL: module @shared_keys
// CHECK: graph.layer outer {
// CHECK: %[[FIRST:.*]]:2 = graph.layer {
// CHECK-NEXT: %[[KEYS:.*]] = graph.linear
// CHECK: %[[SUM:.*]] = graph.add
// CHECK-NEXT: graph.yield %[[KEYS]], %[[SUM]] :
// CHECK: graph.layer {
// CHECK-NEXT: %[[Q:.*]] = graph.linear %[[FIRST]]#1,
// CHECK-NEXT: graph.attention %[[Q]], %[[FIRST]]#0, %[[FIRST]]#0,
// CHECK: graph.layer outer {
!x = tensor<1x8x4xf32>
!heads = tensor<1x8x2x2xf32>
!in = tensor<2x2x4xf32>
!out = tensor<4x2x2xf32>
!mask = tensor<1x5x8xi32>
module @shared_keys {
  graph.program @forward {
    %table = graph.parameter <"table" [7, 4]> ["vocab", "embed"] : tensor<7x4xf32>
    %in = graph.parameter <"in" [4, 4]> ["heads", "size", "embed"] : !in
    %out = graph.parameter <"out" [4, 4]> ["embed", "heads", "size"] : !out
    %tokens = graph.input tokens : tensor<1x8xi32>
    %mask = graph.input mask : !mask
    %x0 = graph.embedding %table, %tokens : (tensor<7x4xf32>, tensor<1x8xi32>) -> !x

    %q1 = graph.linear %x0, %in : (!x, !in) -> !heads
    %a1 = graph.attention %q1, %q1, %q1, %mask {scale = 0.5} : (!heads, !heads, !heads, !mask) -> !heads
    %y1 = graph.linear %a1, %out : (!heads, !out) -> !x
    %x1 = graph.add %x0, %y1 : (!x, !x) -> !x

    %q2 = graph.linear %x1, %in : (!x, !in) -> !heads
    %a2 = graph.attention %q2, %q1, %q1, %mask {scale = 0.5} : (!heads, !heads, !heads, !mask) -> !heads
    %y2 = graph.linear %a2, %out : (!heads, !out) -> !x
    %x2 = graph.add %x1, %y2 : (!x, !x) -> !x
    graph.output "y" %x2 : !x
  }
}

// -----

// The inputs that are made for each layer belong to the embedding, and not to the first layer.
// CHECK-LABEL: module @an_input_for_each_layer
// CHECK: graph.layer outer {
// CHECK: graph.scale
// CHECK-NEXT: graph.scale
// CHECK-NEXT: graph.yield
// CHECK: %[[FIRST:.*]] = graph.layer {
// CHECK-NEXT: graph.linear
// CHECK-NEXT: graph.attention
// CHECK: graph.layer {
// CHECK-NEXT: graph.linear %[[FIRST]],
// CHECK: graph.layer outer {
!x = tensor<1x8x4xf32>
!heads = tensor<1x8x2x2xf32>
!in = tensor<2x2x4xf32>
!out = tensor<4x2x2xf32>
!mask = tensor<1x5x8xi32>
module @an_input_for_each_layer {
  graph.program @forward {
    %table = graph.parameter <"table" [7, 4]> ["vocab", "embed"] : tensor<7x4xf32>
    %in = graph.parameter <"in" [4, 4]> ["heads", "size", "embed"] : !in
    %out = graph.parameter <"out" [4, 4]> ["embed", "heads", "size"] : !out
    %tokens = graph.input tokens : tensor<1x8xi32>
    %mask = graph.input mask : !mask
    %x0 = graph.embedding %table, %tokens : (tensor<7x4xf32>, tensor<1x8xi32>) -> !x
    %e1 = graph.scale %x0 {factor = 2.0} : (!x) -> !x
    %e2 = graph.scale %x0 {factor = 3.0} : (!x) -> !x

    %q1 = graph.linear %x0, %in : (!x, !in) -> !heads
    %a1 = graph.attention %q1, %q1, %q1, %mask {scale = 0.5} : (!heads, !heads, !heads, !mask) -> !heads
    %y1 = graph.linear %a1, %out : (!heads, !out) -> !x
    %z1 = graph.add %y1, %e1 : (!x, !x) -> !x
    %x1 = graph.add %x0, %z1 : (!x, !x) -> !x

    %q2 = graph.linear %x1, %in : (!x, !in) -> !heads
    %a2 = graph.attention %q2, %q2, %q2, %mask {scale = 0.5} : (!heads, !heads, !heads, !mask) -> !heads
    %y2 = graph.linear %a2, %out : (!heads, !out) -> !x
    %z2 = graph.add %y2, %e2 : (!x, !x) -> !x
    %x2 = graph.add %x1, %z2 : (!x, !x) -> !x
    graph.output "y" %x2 : !x
  }
}

// -----

// The residual stream passes both attentions of this block, which is still one layer.
// CHECK-LABEL: module @two_attentions_in_a_block
// CHECK: graph.layer outer {
// CHECK: graph.layer {
// CHECK-NEXT: graph.scale
// CHECK: graph.add
// CHECK: graph.layer outer {
!x = tensor<1x8x4xf32>
!heads = tensor<1x8x2x2xf32>
!in = tensor<2x2x4xf32>
!out = tensor<4x2x2xf32>
!mask = tensor<1x5x8xi32>
module @two_attentions_in_a_block {
  graph.program @forward {
    %table = graph.parameter <"table" [7, 4]> ["vocab", "embed"] : tensor<7x4xf32>
    %in = graph.parameter <"in" [4, 4]> ["heads", "size", "embed"] : !in
    %out = graph.parameter <"out" [4, 4]> ["embed", "heads", "size"] : !out
    %tokens = graph.input tokens : tensor<1x8xi32>
    %mask = graph.input mask : !mask
    %x0 = graph.embedding %table, %tokens : (tensor<7x4xf32>, tensor<1x8xi32>) -> !x

    %normed = graph.scale %x0 {factor = 2.0} : (!x) -> !x
    %q1 = graph.linear %normed, %in : (!x, !in) -> !heads
    %a1 = graph.attention %q1, %q1, %q1, %mask {scale = 0.5} : (!heads, !heads, !heads, !mask) -> !heads
    %q2 = graph.linear %normed, %in : (!x, !in) -> !heads
    %a2 = graph.attention %q2, %a1, %a1, %mask {scale = 0.5} : (!heads, !heads, !heads, !mask) -> !heads
    %y = graph.linear %a2, %out : (!heads, !out) -> !x
    %x1 = graph.add %x0, %y : (!x, !x) -> !x
    graph.output "y" %x1 : !x
  }
}
