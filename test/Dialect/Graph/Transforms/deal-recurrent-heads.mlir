// RUN: spcc-opt %s --graph-deal-recurrent-heads --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=graph.gather_heads

// CHECK-LABEL: module @a_padding_head
// CHECK: %[[X:.*]] = graph.gather_heads {{.*}} table = array<i32: 0, -1, 1, 2>
// CHECK-NEXT: %[[Y:.*]] = graph.short_conv %[[X]], {{.*}} {filter_heads = array<i32: 0, -1, 1, 2>}
// CHECK-SAME: tensor<3x8x4xf32>) -> tensor<1x24x4x8xf32>
// CHECK-NEXT: %[[BACK:.*]] = graph.gather_heads %[[Y]] {{.*}} table = array<i32: 0, 2, 3>
// CHECK-NEXT: graph.output "y" %[[BACK]]
!x = tensor<1x24x3x8xf32>
!filters = tensor<3x8x4xf32>
!ids = tensor<1x24xi32>
module @a_padding_head attributes {graph.mesh = #graph.mesh<sp = 2>} {
  graph.variable weight @x : !x
  graph.variable weight @f : !filters
  graph.program @p {
    %x = graph.read @x : !x
    %f = graph.read @f : !filters
    %starts = graph.input starts : !ids
    %y = graph.short_conv %x, %starts, %f : (!x, !ids, !filters) -> !x
    graph.output "y" %y : !x
  }
}

// -----

// Both copies of the key head use its one set of filters.
// CHECK-LABEL: module @a_key_head_that_two_ranks_read
// CHECK-COUNT-2: graph.gather_heads {{.*}} table = array<i32: 0, 0>
// CHECK-COUNT-2: graph.map {{.*}} (tensor<1x24x4x1xbf16>) -> tensor<1x24x4x1xf32>
// CHECK: graph.delta_rule
// CHECK-SAME: key_filter_heads = array<i32: 0, 0>, key_heads = array<i32: 0, 0, 1, 1>
// CHECK-SAME: value_filter_heads = array<i32: 0, 1, 2, 3>
!k = tensor<1x24x1x16xbf16>
!v = tensor<1x24x4x8xbf16>
!gate = tensor<1x24x4x1xbf16>
!kf = tensor<1x16x4xbf16>
!vf = tensor<4x8x4xbf16>
!ids = tensor<1x24xi32>
module @a_key_head_that_two_ranks_read attributes {graph.mesh = #graph.mesh<sp = 2>} {
  graph.variable weight @k : !k
  graph.variable weight @v : !v
  graph.variable weight @gate : !gate
  graph.variable weight @kf : !kf
  graph.variable weight @vf : !vf
  graph.program @p {
    %k = graph.read @k : !k
    %v = graph.read @v : !v
    %g = graph.read @gate : !gate
    %kf = graph.read @kf : !kf
    %vf = graph.read @vf : !vf
    %starts = graph.input starts : !ids
    %y = graph.delta_rule %k, %k, %v, %g, %g, %starts, %kf, %kf, %vf {scale = 0.25}
        : (!k, !k, !v, !gate, !gate, !ids, !kf, !kf, !vf) -> !v
  }
}

// -----

!x = tensor<1x24x3x8xf32>
!filters = tensor<3x8x4xf32>
!ids = tensor<1x24xi32>
module attributes {graph.mesh = #graph.mesh<tp = 2>} {
  graph.variable weight @x : !x
  graph.variable weight @f : !filters
  graph.program @p {
    %x = graph.read @x : !x
    %f = graph.read @f : !filters
    %starts = graph.input starts : !ids
    // expected-error @below {{has heads that tp does not divide}}
    %y = graph.short_conv %x, %starts, %f : (!x, !ids, !filters) -> !x
  }
}
