// RUN: spcc-opt %s --graph-lower-attention --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s --implicit-check-not=graph.gather_heads --implicit-check-not=graph.attention

// CHECK-LABEL: module @heads_that_divide
// CHECK-SAME: #graph.deal<heads = 4, kv_heads = 2, ranks = 2, slots = 2, kv_slots = 1>
// CHECK: %[[Y:.*]], %{{.*}} = graph.flash_mask {{.*}} {kv_heads = array<i32: 0, 0, 1, 1>, scale = 5.000000e-01
// CHECK-SAME: -> (tensor<1x24x4x2xf32>, tensor<1x4x24xf32>)
// CHECK-NEXT: graph.output "y" %[[Y]]
!q = tensor<1x24x4x2xf32>
!kv = tensor<1x24x2x2xf32>
!mask = tensor<1x5x24xi32>
module @heads_that_divide attributes {graph.mesh = #graph.mesh<sp = 2>} {
  graph.variable weight @q : !q
  graph.variable weight @kv : !kv
  graph.program @p {
    %q = graph.read @q : !q
    %kv = graph.read @kv : !kv
    %mask = graph.input mask : !mask
    %y = graph.attention %q, %kv, %kv, %mask {scale = 0.5} : (!q, !kv, !kv, !mask) -> !q
    graph.output "y" %y : !q
  }
}

// -----

// CHECK-LABEL: module @a_kv_head_that_two_ranks_read
// CHECK: %[[K:.*]] = graph.gather_heads {{.*}} {groups = 1 : i64, table = array<i32: 0, 0>}
// CHECK-NEXT: %[[V:.*]] = graph.gather_heads {{.*}} {groups = 1 : i64, table = array<i32: 0, 0>}
// CHECK-NEXT: graph.flash_mask %{{.*}}, %[[K]], %[[V]], {{.*}} {kv_heads = array<i32: 0, 0, 1, 1>
!q = tensor<1x24x4x2xf32>
!kv = tensor<1x24x1x2xf32>
!mask = tensor<1x5x24xi32>
module @a_kv_head_that_two_ranks_read attributes {graph.mesh = #graph.mesh<sp = 2>} {
  graph.variable weight @q : !q
  graph.variable weight @kv : !kv
  graph.program @p {
    %q = graph.read @q : !q
    %kv = graph.read @kv : !kv
    %mask = graph.input mask : !mask
    %y = graph.attention %q, %kv, %kv, %mask {scale = 0.5} : (!q, !kv, !kv, !mask) -> !q
    graph.output "y" %y : !q
  }
}

// -----

// Each tp rank repeats its own KV head, so the table describes one rank's group.
// CHECK-LABEL: module @repeated_within_each_tp_rank
// CHECK-COUNT-2: graph.gather_heads {{.*}} {groups = 2 : i64, table = array<i32: 0, 0, 0, 0>}
// CHECK-NEXT: graph.flash_mask {{.*}} {kv_heads = array<i32: 0, 1, 2, 3, 4, 5, 6, 7>
!q = tensor<1x24x8x2xf32>
!kv = tensor<1x24x2x2xf32>
!mask = tensor<1x5x24xi32>
module @repeated_within_each_tp_rank attributes {graph.mesh = #graph.mesh<sp = 4, tp = 2>} {
  graph.variable weight @q : !q
  graph.variable weight @kv : !kv
  graph.program @p {
    %q = graph.read @q : !q
    %kv = graph.read @kv : !kv
    %mask = graph.input mask : !mask
    %y = graph.attention %q, %kv, %kv, %mask {scale = 0.5} : (!q, !kv, !kv, !mask) -> !q
    graph.output "y" %y : !q
  }
}

// -----

// CHECK-LABEL: module @more_tp_ranks_than_kv_heads
// CHECK-COUNT-2: graph.gather_heads {{.*}} {groups = 1 : i64, table = array<i32: 0, 0, 1, 1>}
!q = tensor<1x24x8x2xf32>
!kv = tensor<1x24x2x2xf32>
!mask = tensor<1x5x24xi32>
module @more_tp_ranks_than_kv_heads attributes {graph.mesh = #graph.mesh<tp = 4>} {
  graph.variable weight @q : !q
  graph.variable weight @kv : !kv
  graph.program @p {
    %q = graph.read @q : !q
    %kv = graph.read @kv : !kv
    %mask = graph.input mask : !mask
    %y = graph.attention %q, %kv, %kv, %mask {scale = 0.5} : (!q, !kv, !kv, !mask) -> !q
    graph.output "y" %y : !q
  }
}

// -----

// The ranks have 2, 3 and 3 heads, and the middle one reads both KV heads.
// CHECK-LABEL: module @padding
// CHECK-SAME: #graph.deal<heads = 8, kv_heads = 2, ranks = 3, slots = 3, kv_slots = 2>
// CHECK: graph.gather_heads {{.*}} table = array<i32: 0, 1, -1, 2, 3, 4, 5, 6, 7>
// CHECK-COUNT-2: graph.gather_heads {{.*}} table = array<i32: 0, -1, 0, 1, 1, -1>
// CHECK-NEXT: graph.flash_mask {{.*}} {kv_heads = array<i32: 0, 0, -1, 2, 2, 3, 4, 4, 4>
// CHECK-NEXT: %[[Y:.*]] = graph.gather_heads {{.*}} table = array<i32: 0, 1, 3, 4, 5, 6, 7, 8>
// CHECK-NEXT: graph.output "y" %[[Y]]
!q = tensor<1x24x8x2xf32>
!kv = tensor<1x24x2x2xf32>
!mask = tensor<1x5x24xi32>
module @padding attributes {graph.mesh = #graph.mesh<sp = 3>} {
  graph.variable weight @q : !q
  graph.variable weight @kv : !kv
  graph.program @p {
    %q = graph.read @q : !q
    %kv = graph.read @kv : !kv
    %mask = graph.input mask : !mask
    %y = graph.attention %q, %kv, %kv, %mask {scale = 0.5} : (!q, !kv, !kv, !mask) -> !q
    graph.output "y" %y : !q
  }
}

// -----

// A head's salt does not depend on where the head is: the first op's three heads have the salts
// of the second's first three, around a padding head. The module records the less even layer.
// CHECK-LABEL: module @dropout
// CHECK-SAME: #graph.deal<heads = 3,
// CHECK-COUNT-3: graph.gather_heads {{.*}} table = array<i32: 0, -1, 1, 2>
// CHECK-NEXT: graph.flash_mask {{.*}} {dropout = 1.000000e-01 {{.*}} salts = array<i32: [[A:[-0-9]+]], {{[-0-9]+}}, [[B:[-0-9]+]], [[C:[-0-9]+]]>
// CHECK-NEXT: graph.gather_heads
// CHECK-NEXT: graph.flash_mask {{.*}} salts = array<i32: [[A]], [[B]], [[C]], {{[-0-9]+}}>
!three = tensor<1x8x3x2xf32>
!four = tensor<1x8x4x2xf32>
!mask = tensor<1x5x8xi32>
!noise = tensor<1x8xi32>
module @dropout attributes {graph.mesh = #graph.mesh<sp = 2>} {
  graph.variable weight @three : !three
  graph.variable weight @four : !four
  graph.program @p {
    %a = graph.read @three : !three
    %b = graph.read @four : !four
    %mask = graph.input mask : !mask
    %noise = graph.input noise : !noise
    %0 = graph.attention %a, %a, %a, %mask, %noise {scale = 0.5, dropout = 0.1, salt = 7 : i32}
        : (!three, !three, !three, !mask, !noise) -> !three
    %1 = graph.attention %b, %b, %b, %mask, %noise {scale = 0.5, dropout = 0.1, salt = 7 : i32}
        : (!four, !four, !four, !mask, !noise) -> !four
  }
}

// -----

!q = tensor<1x8x3x2xf32>
module attributes {graph.mesh = #graph.mesh<tp = 2>} {
  graph.variable weight @q : !q
  graph.program @p {
    %q = graph.read @q : !q
    %mask = graph.input mask : tensor<1x5x8xi32>
    // expected-error @+1 {{has heads that tp does not divide}}
    %y = graph.attention %q, %q, %q, %mask {scale = 0.5} : (!q, !q, !q, tensor<1x5x8xi32>) -> !q
  }
}

// -----

// CHECK-LABEL: module @narrower_values
// CHECK-COUNT-3: graph.gather_heads
// CHECK-NEXT: graph.flash_mask {{.*}} -> (tensor<1x8x4x2xf32>, tensor<1x4x8xf32>)
// CHECK-NEXT: graph.gather_heads {{.*}} -> tensor<1x8x3x2xf32>
!keys = tensor<1x8x3x6xf32>
!values = tensor<1x8x3x2xf32>
!mask = tensor<1x5x8xi32>
module @narrower_values attributes {graph.mesh = #graph.mesh<sp = 2>} {
  graph.variable weight @keys : !keys
  graph.variable weight @values : !values
  graph.program @p {
    %k = graph.read @keys : !keys
    %v = graph.read @values : !values
    %mask = graph.input mask : !mask
    %y = graph.attention %k, %k, %v, %mask {scale = 0.5} : (!keys, !keys, !values, !mask) -> !values
  }
}
