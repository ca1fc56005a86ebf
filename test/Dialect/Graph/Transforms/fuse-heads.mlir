// RUN: spcc-opt %s --graph-fuse-heads --graph-fuse-rope --graph-fuse-maps | FileCheck %s --implicit-check-not=graph.fused

!q = tensor<2x8x4x16xbf16, #graph.sharding<[_, sp, _, _]>>
!heads = tensor<2x8x4x16xbf16, #graph.sharding<[_, _, sp, _]>>
!table = tensor<2x8x16xf32, #graph.sharding<[_, sp, _]>>
!short = tensor<2x8x8xf32, #graph.sharding<[_, sp, _]>>
!gain = tensor<16xf32>
!dgain = tensor<16xf32, #graph.sharding<[_] partial <sp>>>
!bias = tensor<4x16xf32>

module attributes {graph.mesh = #graph.mesh<sp = 2>} {
  graph.variable weight @q : !q
  graph.variable weight @table : !table
  graph.variable weight @short : !short
  graph.variable weight @gain : !gain
  graph.variable weight @bias : !bias
  graph.variable gradient @dgain : !dgain

  // CHECK-LABEL: @bias_norm_rope_and_packing
  // CHECK: %[[Y:.*]] = graph.fused {{.*}} packs
  // CHECK: arith.addf
  // CHECK: graph.across sum
  // CHECK: graph.rotate %{{.*}} by %arg3{{$}}
  // CHECK: graph.all_to_all %[[Y]] over <sp> from 1 to 2 :
  graph.program @bias_norm_rope_and_packing {
    %q = graph.read @q : !q
    %table = graph.read @table : !table
    %gain = graph.read @gain : !gain
    %bias = graph.read @bias : !bias
    %0 = graph.add_bias %q, %bias : (!q, !bias) -> !q
    %1 = graph.rms_norm %0, %gain {epsilon = 1.0e-6} : (!q, !gain) -> !q
    %2 = graph.rope %1, %table : (!q, !table) -> !q
    %3 = graph.all_to_all %2 over <sp> from 1 to 2 : !q to !heads
  }

  // CHECK-LABEL: @the_backward_pass
  // CHECK: %[[GRADS:.*]]:2 = graph.fused
  // CHECK: graph.rotate {{.*}} {inverse}
  // CHECK: graph.accumulate %[[GRADS]]#1
  graph.program @the_backward_pass {
    %q = graph.read @q : !q
    %table = graph.read @table : !table
    %gain = graph.read @gain : !gain
    %dy = graph.rope %q, %table {inverse} : (!q, !table) -> !q
    %dq, %dgain = graph.norm_grad %q, %gain, %dy {epsilon = 1.0e-6} : (!q, !gain, !q) -> (!q, !dgain)
    graph.accumulate %dgain into @dgain : !dgain
    %sent = graph.all_to_all %dq over <sp> from 1 to 2 : !q to !heads
  }

  // CHECK-LABEL: @what_stays_apart
  // CHECK-COUNT-4: graph.rope
  graph.program @what_stays_apart {
    %q = graph.read @q : !q
    %table = graph.read @table : !table
    %short = graph.read @short : !short
    %gain = graph.read @gain : !gain
    %alone = graph.rope %q, %table : (!q, !table) -> !q
    %0 = graph.rms_norm %q, %gain {epsilon = 1.0e-6} : (!q, !gain) -> !q
    %partial = graph.rope %0, %short : (!q, !short) -> !q
    %1 = graph.rms_norm %q, %gain {epsilon = 0.0} : (!q, !gain) -> !q
    %singular = graph.rope %1, %table : (!q, !table) -> !q
    %2 = graph.rms_norm %q, %gain {epsilon = 1.0e-6} : (!q, !gain) -> !q
    %shared = graph.rope %2, %table : (!q, !table) -> !q
    graph.assign %2 to @q : !q
    graph.assign %alone to @q : !q
    graph.assign %partial to @q : !q
    graph.assign %singular to @q : !q
    graph.assign %shared to @q : !q
  }
}
