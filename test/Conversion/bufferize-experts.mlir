// RUN: spcc-opt %s --graph-bufferize=expert-tile=6 --split-input-file | FileCheck %s
// RUN: spcc-opt %s --graph-bufferize="expert-tile=6 gathers-ahead" --split-input-file \
// RUN:   | FileCheck %s --check-prefix=AHEAD
// RUN: not spcc-opt %s --graph-bufferize=expert-tile=0 --split-input-file 2>&1 | FileCheck %s --check-prefix=EMPTY

// EMPTY: error: a tile of the experts has at least one token

// A rank has 4 tokens and 2 experts. It gives 2 tokens to each of two tiles, whose 4 tokens
// choose 3 experts each. So at most 8 rows fall on the rank, and 6 if routing is even.
!x = tensor<1x8x4xf32, #graph.sharding<[_, sp, _]>>
!w = tensor<1x8x3xf32, #graph.sharding<[_, sp, _]>>
!c = tensor<1x8x3xi32, #graph.sharding<[_, sp, _]>>
!u = tensor<4x2x5x4xf32, #graph.sharding<[sp, _, _, _]>>
!d = tensor<4x4x5xf32, #graph.sharding<[sp, _, _]>>
module attributes {graph.mesh = #graph.mesh<sp = 2>} {
  graph.variable weight @x : !x
  graph.variable weight @u : !u
  graph.variable weight @d : !d

  // CHECK: plan.constant {{.*}} = array<i32: 0, 2, 2, 2>
  // CHECK-LABEL: plan.program "forward"
  // CHECK: plan.launch "top_k"
  // CHECK: plan.launch "take"
  // CHECK-COUNT-3: plan.collective all_gather over <sp>
  // CHECK: plan.launch "sort_by_expert"
  // CHECK: plan.buffer experts 128
  // CHECK: plan.launch "dispatch"{{.*}}expected_rows = 6.0
  // CHECK: : memref<2x4x10xf32, strided<[40, 1, 4]>>
  // CHECK: plan.launch "grouped_matmul"
  // CHECK: plan.launch "grouped_glu"
  // CHECK: plan.launch "grouped_matmul"
  // CHECK: plan.launch "combine"
  // CHECK: plan.collective reduce_scatter over <sp>
  // CHECK-COUNT-3: plan.collective all_gather over <sp>
  // CHECK: plan.collective reduce_scatter over <sp>
  // CHECK-NOT: plan.collective

  // AHEAD-LABEL: plan.program "forward"
  // AHEAD-NOT: sort_by_expert
  // AHEAD-COUNT-6: plan.collective all_gather
  // AHEAD-COUNT-2: plan.launch "sort_by_expert"
  graph.program @forward {
    %x = graph.read @x : !x
    %u = graph.read @u : !u
    %d = graph.read @d : !d
    %c = graph.top_k %x : (!x) -> !c
    %w = graph.take %x, %c : (!x, !c) -> !w
    %y = graph.experts %x, %c, %w, %u, %d : (!x, !c, !w, !u, !d) -> !x
    graph.output "y" %y : !x
  }
}

// -----

!x = tensor<1x4x4xf32>
!c = tensor<1x4x4xi32>
!u = tensor<4x2x5x4xf32>
!d = tensor<4x4x5xf32>
graph.variable weight @x : !x
graph.variable weight @u : !u
graph.variable weight @d : !d
graph.variable gradient @du : !u
graph.variable gradient @dd : !d

// The backward pass computes the tile again. One rank sends nothing.
// CHECK-LABEL: plan.program "trained"
// CHECK-NOT: plan.collective
// CHECK: plan.launch "grouped_glu"{{.*}} geglu = 1.0
// CHECK: plan.launch "combine_grad"
// CHECK: plan.launch "grouped_weight_grad"
// CHECK: plan.launch "grouped_glu_grad"{{.*}} geglu = 1.0
// CHECK: plan.launch "grouped_weight_grad"
// CHECK: plan.launch "combine"
// CHECK-NOT: plan.launch
graph.program @trained {
  %x = graph.read @x : !x
  %u = graph.read @u : !u
  %d = graph.read @d : !d
  %c = graph.top_k %x : (!x) -> !c
  %g:4 = graph.experts_grad %x, %x, %c, %x, %u, %d {geglu} : (!x, !x, !c, !x, !u, !d) -> (!x, !x, !u, !d)
  graph.accumulate %g#2 into @du : !u
  graph.accumulate %g#3 into @dd : !d
  graph.output "dx" %g#0 : !x
  graph.output "dw" %g#1 : !x
}

// CHECK-LABEL: plan.program "frozen"
// CHECK-NOT: {{grouped_weight_grad|combine_grad|"zero"}}
// CHECK: plan.launch "combine"
graph.program @frozen {
  %x = graph.read @x : !x
  %u = graph.read @u : !u
  %d = graph.read @d : !d
  %c = graph.top_k %x : (!x) -> !c
  %g:4 = graph.experts_grad %x, %x, %c, %x, %u, %d : (!x, !x, !c, !x, !u, !d) -> (!x, !x, !u, !d)
  graph.output "dx" %g#0 : !x
}
