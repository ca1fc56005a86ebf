// RUN: spcc-opt %s --graph-recompute=what=none --split-input-file | FileCheck %s --check-prefixes=CHECK,NONE,KEPT-MLP
// RUN: spcc-opt %s --graph-recompute=what=cheap --split-input-file | FileCheck %s --check-prefixes=CHECK,CHEAP
// RUN: spcc-opt %s --graph-recompute=what=layer --split-input-file | FileCheck %s --check-prefixes=CHECK,LAYER
// RUN: spcc-opt %s --graph-recompute="what=layer kept-attention=1" --split-input-file | FileCheck %s --check-prefixes=CHECK,ATTENTION
// RUN: spcc-opt %s --graph-recompute=offload --split-input-file | FileCheck %s --check-prefixes=CHECK,OFFLOAD
// RUN: spcc-opt %s --graph-recompute=mlp --split-input-file | FileCheck %s --check-prefixes=CHECK,MLP

// The ops after the last layer are the backward pass. Here they are outputs, which name the values
// that it needs.

// CHECK-LABEL: module @two_layers
// CHECK: %[[X0:.*]]:2 = graph.layer outer {

// With nothing to compute again, the backward pass is still in layers, for graph-prefetch.
// NONE: graph.layer backward {
// NONE-NEXT: graph.output "q2"
// NONE-NEXT: graph.output "a2"
// NONE-NEXT: graph.output "x1"
// NONE: graph.layer backward {
// NONE-NEXT: graph.output "q1"
// NONE-NEXT: graph.output "a1"
// NONE-NEXT: graph.output "x0"

// Attention is kept, and the scale is computed again from the layer's input.
// CHEAP: graph.layer backward {
// CHEAP-NEXT: %[[Q2:.*]] = graph.scale {{.*}} {factor = 2.0
// CHEAP-NEXT: graph.output "q2" %[[Q2]]
// CHEAP-NEXT: graph.output "a2"
// CHEAP: graph.layer backward {
// CHEAP-NEXT: %[[Q1:.*]] = graph.scale %[[X0]]#1 {factor = 1.0
// CHEAP-NEXT: graph.output "q1" %[[Q1]]
// CHEAP-NEXT: graph.output "a1"

// A layer's input is always kept. Each copy stands just before its first use, and serves the rest.
// LAYER: graph.layer backward {
// LAYER-NEXT: %[[Q2:.*]] = graph.scale {{.*}} {factor = 2.0
// LAYER-NEXT: graph.output "q2" %[[Q2]]
// LAYER-NEXT: %[[A2:.*]], %{{.*}} = graph.flash_mask %[[Q2]],
// LAYER-NEXT: graph.output "a2" %[[A2]]
// LAYER-NEXT: graph.output "x1"
// LAYER: graph.layer backward {
// LAYER-NEXT: %[[Q1:.*]] = graph.scale %[[X0]]#1 {factor = 1.0
// LAYER-NEXT: graph.output "q1" %[[Q1]]
// LAYER-NEXT: %[[A1:.*]], %{{.*}} = graph.flash_mask %[[Q1]],
// LAYER-NEXT: graph.output "a1" %[[A1]]
// LAYER-NEXT: graph.output "x0" %[[X0]]#1

// ATTENTION: graph.output "q2"
// ATTENTION-NEXT: graph.output "a2"
// ATTENTION: graph.output "q1"
// ATTENTION-NEXT: graph.flash_mask

// The last layer's input would be fetched at once, so it stays on the device.
// OFFLOAD: %[[FIRST:.*]]:4 = graph.layer {
// OFFLOAD-NEXT: graph.scale %[[X0]]#1
// OFFLOAD-NEXT: graph.offload %[[X0]]#1
// OFFLOAD-NOT: graph.offload
// OFFLOAD: graph.output "x1" %[[FIRST]]#3
// OFFLOAD: graph.layer backward {
// OFFLOAD-NEXT: graph.output "q1"
// OFFLOAD-NEXT: graph.output "a1"
// OFFLOAD-NEXT: %[[BACK:.*]] = graph.fetch %[[FIRST]]#1
// OFFLOAD-NEXT: graph.output "x0" %[[BACK]]
!h = tensor<1x8x2x2xf32>
!mask = tensor<1x5x8xi32>
module @two_layers {
  graph.variable weight @w : !h
  graph.program @micro_batch {
    %mask, %x0 = graph.layer outer {
      %m = graph.input mask : !mask
      %w = graph.read @w : !h
      %x = graph.add %w, %w : (!h, !h) -> !h
      graph.yield %m, %x : !mask, !h
    } : !mask, !h
    %q1, %a1, %x1 = graph.layer {
      %q = graph.scale %x0 {factor = 1.0} : (!h) -> !h
      %a, %lse = graph.flash_mask %q, %q, %q, %mask {scale = 0.5, kv_heads = array<i32: 0, 1>}
          : (!h, !h, !h, !mask) -> (!h, tensor<1x2x8xf32>)
      %x = graph.add %x0, %a : (!h, !h) -> !h
      graph.yield %q, %a, %x : !h, !h, !h
    } : !h, !h, !h
    %q2, %a2 = graph.layer {
      %q = graph.scale %x1 {factor = 2.0} : (!h) -> !h
      %a, %lse = graph.flash_mask %q, %q, %q, %mask {scale = 0.5, kv_heads = array<i32: 0, 1>}
          : (!h, !h, !h, !mask) -> (!h, tensor<1x2x8xf32>)
      graph.yield %q, %a : !h, !h
    } : !h, !h
    graph.output "q2" %q2 : !h
    graph.output "a2" %a2 : !h
    graph.output "x1" %x1 : !h
    graph.output "q1" %q1 : !h
    graph.output "a1" %a1 : !h
    graph.output "x0" %x0 : !h
  }
}

// -----

// Gathered weights are never kept. An outer layer's activations always are.
// CHECK-LABEL: module @gathered_weights
// CHECK: %[[KEPT:.*]]:2 = graph.layer outer {
// CHECK: graph.layer outer backward {
// CHECK: graph.output "y" %[[KEPT]]#1
// CHECK: %[[BUCKET:.*]] = graph.reshard %[[KEPT]]#0
// CHECK-NEXT: %[[W:.*]] = graph.unpack %[[BUCKET]]
// CHECK-NEXT: graph.output "w" %[[W]]
!own = tensor<1x32xf32, #graph.sharding<[_, dp]>>
!w = tensor<7x4xf32>
!x = tensor<1x8x4xf32>
module @gathered_weights attributes {graph.mesh = #graph.mesh<dp = 2>} {
  graph.variable weight @bucket : !own
  graph.program @micro_batch {
    %table, %y = graph.layer outer {
      %own = graph.read @bucket : !own
      %all = graph.reshard %own : !own to tensor<1x32xf32>
      %w = graph.unpack %all {offsets = array<i64: 0>} : (tensor<1x32xf32>) -> !w
      %tokens = graph.input tokens : tensor<1x8xi32>
      %x = graph.embedding %w, %tokens : (!w, tensor<1x8xi32>) -> !x
      graph.yield %w, %x : !w, !x
    } : !w, !x
    graph.output "y" %y : !x
    graph.output "w" %table : !w
  }
}

// -----

// A gather is cheap for the memory that it saves. A scatter saves none, so its result is kept.
// CHECK-LABEL: module @reshards
// CHEAP: %[[OWN:.*]] = graph.layer {
// CHEAP: graph.layer backward {
// CHEAP-NEXT: %[[ALL:.*]] = graph.reshard %[[OWN]]
// CHEAP-NEXT: graph.output "all" %[[ALL]]
!terms = tensor<1x8x4xf32, #graph.sharding<[_, _, _] partial <tp>>>
!own = tensor<1x8x4xf32, #graph.sharding<[_, tp, _]>>
!all = tensor<1x8x4xf32>
module @reshards attributes {graph.mesh = #graph.mesh<tp = 2>} {
  graph.variable weight @w : !terms
  graph.program @micro_batch {
    %y = graph.layer {
      %w = graph.read @w : !terms
      %terms = graph.add %w, %w : (!terms, !terms) -> !terms
      %own = graph.reshard %terms : !terms to !own
      %all = graph.reshard %own : !own to !all
      graph.yield %all : !all
    } : !all
    graph.output "all" %y : !all
  }
}

// -----

// CHECK-LABEL: module @mlp
// KEPT-MLP: graph.layer backward {
// KEPT-MLP-NEXT: graph.linear_weight_grad

// MLP: graph.layer backward {
// MLP-NEXT: %[[H:.*]] = graph.linear %
// MLP-NEXT: %[[A:.*]] = graph.activation relu %[[H]]
// MLP-NEXT: graph.linear_weight_grad %[[A]],
!x = tensor<1x8x4xf32>
!w = tensor<4x4xf32>
module @mlp {
  graph.variable weight @x : !x
  graph.variable weight @w : !w
  graph.program @micro_batch {
    %inner, %dy = graph.layer {
      %x = graph.read @x : !x
      %w = graph.read @w : !w
      %h = graph.linear %x, %w : (!x, !w) -> !x
      %a = graph.activation relu %h : (!x) -> !x
      %y = graph.linear %a, %w : (!x, !w) -> !x
      graph.yield %a, %y : !x, !x
    } : !x, !x
    %dw = graph.linear_weight_grad %inner, %dy : (!x, !x) -> !w
    graph.output "dw" %dw : !w
  }
}

// -----

// Keys that several layers read are not offloaded: the last of those would fetch them first.
// CHECK-LABEL: module @read_by_several_layers
// OFFLOAD-NOT: graph.offload
// CHECK: graph.output "keys"
!x = tensor<1x8x4xf32>
module @read_by_several_layers {
  graph.variable weight @w : !x
  graph.program @micro_batch {
    %keys = graph.layer {
      %w = graph.read @w : !x
      %k = graph.scale %w {factor = 2.0} : (!x) -> !x
      graph.yield %k : !x
    } : !x
    graph.layer {
      %y = graph.scale %keys {factor = 3.0} : (!x) -> !x
      graph.output "second" %y : !x
    }
    graph.layer {
      %y = graph.scale %keys {factor = 4.0} : (!x) -> !x
      graph.output "third" %y : !x
    }
    graph.output "keys" %keys : !x
  }
}

// -----

// CHECK-LABEL: module @no_layers
// CHECK-NOT: graph.layer
module @no_layers {
  graph.program @micro_batch {
    %tokens = graph.input tokens : tensor<1x8xi32>
  }
}
