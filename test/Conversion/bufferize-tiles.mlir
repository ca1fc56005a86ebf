// RUN: spcc-opt %s --graph-bufferize=loss-tile=3 | FileCheck %s

!s = tensor<f32>
!x = tensor<1x8x4xf32>
!long = tensor<1x11x4xf32>
!wide = tensor<1x11x6xf32>
!targets = tensor<1x8x!graph.targets>
!head = tensor<7x4xf32, #graph.sharding<[tp, _]>>
!terms = tensor<1x8x4xf32, #graph.sharding<[_, _, _] partial <tp>>>

// Of a vocabulary of 7, the first rank has 4 rows from 0 on, and the second 3 from 4 on.
// CHECK: plan.input "target_labels" {{.*}} {limit = 7
// CHECK: plan.constant %{{.*}} = array<i32: 0, 4, 4, 3>
module attributes {graph.mesh = #graph.mesh<tp = 2>} {
  graph.variable weight @x : !x
  graph.variable weight @long : !long
  graph.variable weight @head : !head
  graph.variable weight @up : tensor<6x4xf32>
  graph.variable weight @down : tensor<4x6xf32>

  // Eight targets are two full tiles and one of two. The ranks gather two numbers for a target.
  // CHECK-LABEL: "loss"
  // CHECK: plan.tiles 2 of 3 {
  // CHECK: plan.view %{{.*}}[0] step 12 : memref<3xi32>
  // CHECK: plan.launch "gather"{{.*}} {min_targets = 1 :
  // CHECK: memref<3x4xf32, strided<[64, 1]>>
  // CHECK-NEXT: plan.launch "matmul"
  // CHECK: plan.launch "softmax_statistics"
  // CHECK: memref<2x3x2xf32>
  // CHECK-NEXT: plan.collective all_gather over <tp> {{.*}} {min_targets = 1 :
  // CHECK: plan.launch "cross_entropy"
  // CHECK-NEXT: {{^ *}}}
  // CHECK: plan.view %{{.*}}[24] : memref<2xi32>
  // CHECK: plan.launch "cross_entropy"{{.*}} {min_targets = 7 :
  // CHECK-NEXT: {{^ *}}}
  graph.program @loss {
    %x = graph.read @x : !x
    %head = graph.read @head : !head
    %targets = graph.input targets : !targets
    %loss:2 = graph.linear_cross_entropy %x, %head, %targets : (!x, !head, !targets) -> (!s, tensor<1x8xf32>)
  }

  // CHECK-LABEL: "gradients_from_the_same_logits"
  // CHECK: plan.launch "cross_entropy"
  // CHECK: plan.launch "cross_entropy_grad"
  // CHECK: plan.launch "matmul"{{.*}} with {accumulate = 1.0
  // CHECK: plan.launch "matmul"{{.*}} with {accumulate = 0.0
  // CHECK: plan.launch "scatter_add"
  // CHECK-NEXT: {{^ *}}}
  graph.program @gradients_from_the_same_logits {
    %x = graph.read @x : !x
    %head = graph.read @head : !head
    %targets = graph.input targets : !targets
    %loss, %accuracy, %dx, %dhead = graph.linear_cross_entropy_grad %x, %head, %targets : (!x, !head, !targets) -> (!s, !s, !terms, !head)
    graph.output "dhead" %dhead : !head
  }

  // CHECK-LABEL: "no_gradient_for_a_frozen_head"
  // CHECK: plan.launch "cross_entropy_grad"
  // CHECK-NOT: accumulate = 1.0
  graph.program @no_gradient_for_a_frozen_head {
    %x = graph.read @x : !x
    %head = graph.read @head : !head
    %targets = graph.input targets : !targets
    %loss, %accuracy, %dx, %dhead = graph.linear_cross_entropy_grad %x, %head, %targets : (!x, !head, !targets) -> (!s, !s, !terms, !head)
  }

  // The result exists for all 11 tokens, and the wide value for 3. The first tile stands alone,
  // since it would also clear any new accumulator.
  // CHECK-LABEL: "mlp"
  // CHECK-NEXT: %[[Y:.*]] = plan.buffer activations 176
  // CHECK-NEXT: plan.buffer activations 72
  // CHECK: plan.view %[[Y]][0] : memref<3x4xf32>
  // CHECK: plan.tiles 2 of 3 {
  // CHECK-NEXT: plan.buffer activations 72
  // CHECK: plan.view %[[Y]][48] step 48 : memref<3x4xf32>
  // CHECK-NEXT: plan.launch "matmul"
  // CHECK-NEXT: {{^ *}}}
  // CHECK-NEXT: plan.buffer activations 48
  // CHECK: plan.view %[[Y]][144] : memref<2x4xf32>
  // CHECK: plan.view %[[Y]][0] : memref<1x11x4xf32>
  // CHECK-NEXT: plan.output "y"
  graph.program @mlp {
    %x = graph.read @long : !long
    %up = graph.read @up : tensor<6x4xf32>
    %down = graph.read @down : tensor<4x6xf32>
    %y = graph.tiles of 3 {
      %h = graph.linear %x, %up : (!long, tensor<6x4xf32>) -> !wide
      %0 = graph.linear %h, %down : (!wide, tensor<4x6xf32>) -> !long
      graph.yield %0 : !long
    } : !long
    graph.output "y" %y : !long
  }
}
