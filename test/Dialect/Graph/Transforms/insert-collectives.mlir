// RUN: spcc-opt %s --graph-insert-collectives | FileCheck %s

!whole = tensor<8x8xf32>
!rows = tensor<8x8xf32, #graph.sharding<[sp*tp, _]>>
!columns = tensor<8x8xf32, #graph.sharding<[_, tp*sp]>>
!swapped = tensor<8x8xf32, #graph.sharding<[tp*sp, _]>>
!partial = tensor<8x8xf32, #graph.sharding<[sp, _] partial <dp*tp>>>

module attributes {graph.mesh = #graph.mesh<dp = 2, sp = 2, tp = 2>} {
  // CHECK-LABEL: @axes_that_move
  // CHECK: graph.all_to_all %{{.*}} over <tp> from 0 to 1
  // CHECK-NEXT: graph.all_to_all %{{.*}} over <sp> from 0 to 1
  // CHECK-NEXT: }
  graph.program @axes_that_move {
    %x = graph.parameter <"x" [8, 8]> ["a", "b"] : !rows
    %y = graph.reshard %x : !rows to !columns
  }

  // The scatter goes first, which halves what the all-reduce sends.
  // CHECK-LABEL: @partial_sums
  // CHECK: graph.reduce_scatter %{{.*}} over <tp> to 0
  // CHECK-NEXT: graph.all_reduce %{{.*}} over <dp>
  // CHECK-NEXT: }
  graph.program @partial_sums {
    %x = graph.parameter <"x" [8, 8]> ["a", "b"] : !partial
    %y = graph.reshard %x : !partial to !rows
  }

  // CHECK-LABEL: @nothing_to_send
  // CHECK: graph.slice %{{.*}} over <sp> to 0
  // CHECK-NEXT: graph.slice %{{.*}} over <tp> to 0
  // CHECK-NEXT: }
  graph.program @nothing_to_send {
    %x = graph.parameter <"x" [8, 8]> ["a", "b"] : !whole
    %y = graph.reshard %x : !whole to !rows
  }

  // CHECK-LABEL: @axes_in_another_order
  // CHECK: graph.all_gather %{{.*}} over <tp> from 0
  // CHECK-NEXT: graph.all_gather %{{.*}} over <sp> from 0
  // CHECK-NEXT: graph.slice %{{.*}} over <tp> to 0
  // CHECK-NEXT: graph.slice %{{.*}} over <sp> to 0
  // CHECK-NEXT: }
  graph.program @axes_in_another_order {
    %x = graph.parameter <"x" [8, 8]> ["a", "b"] : !rows
    %y = graph.reshard %x : !rows to !swapped
  }
}
