// RUN: spcc-opt %s --graph-to-plan | FileCheck %s

!partial = tensor<8x8xf32, #graph.sharding<[_, _] partial <dp>>>
!half = tensor<8x8xf32, #graph.sharding<[dp, _]>>
!quarter = tensor<8x8xf32, #graph.sharding<[dp*sp, _]>>

module attributes {graph.mesh = #graph.mesh<dp = 2, sp = 2, tp = 1>} {
  graph.variable gradient @sum : !partial

  // A rank's half stays in the variable. A view shifts by one set of axes, so the
  // half is copied before the rank's quarter is picked from it.
  // CHECK: %[[SUM:.*]] = plan.buffer gradients 256
  // CHECK: %[[OWN:.*]] = plan.view %[[SUM]][0 + <dp> * 128] : memref<1x4x8xf32>
  // CHECK-NEXT: plan.collective reduce_scatter over <dp> %{{.*}} -> %[[OWN]]
  // CHECK-NEXT: %[[HALF:.*]] = plan.buffer activations 128
  // CHECK-NEXT: %[[FROM:.*]] = plan.view %[[SUM]][0 + <dp> * 128] : memref<4x8xf32>
  // CHECK-NEXT: %[[TO:.*]] = plan.view %[[HALF]][0]
  // CHECK-NEXT: plan.launch "copy"(from = %[[FROM]]) -> (to = %[[TO]])
  // CHECK: %[[QUARTER:.*]] = plan.view %[[HALF]][0 + <sp> * 64] : memref<2x8xf32>
  // CHECK: plan.launch "copy"(from = %[[QUARTER]])
  graph.program @sliced_after {
    %terms = graph.read consume @sum : !partial
    %half = graph.reduce_scatter %terms over <dp> to 0 : !partial to !half
    %quarter = graph.slice %half over <sp> to 0 : !half to !quarter
  }
}
