// RUN: spcc-opt %s --graph-differentiate --split-input-file --verify-diagnostics | FileCheck %s

// Each op's gradient rule. A parameter stands in for the activation that a case starts from.

// The input of a residual block gets the sum of both paths' gradients.
// CHECK-LABEL: module @residual_mlp
// CHECK-LABEL: graph.program @micro_batch
// CHECK: %[[X:.*]] = graph.scale
// CHECK: %[[H:.*]]:2 = graph.linear %[[X]], %[[GATE:.*]], %[[UP:.*]] :
// CHECK: %{{.*}}, %[[DY:.*]], %{{.*}} = graph.linear_cross_entropy_grad
// CHECK: %[[DG:.*]], %[[DU:.*]] = graph.swiglu_grad %[[H]]#0, %[[H]]#1, %[[DY]]
// CHECK-NEXT: %[[DX:.*]] = graph.linear_input_grad %[[DG]], %[[DU]], %[[GATE]], %[[UP]]
// CHECK-NEXT: %[[DW:.*]]:2 = graph.linear_weight_grad %[[X]], %[[DG]], %[[DU]]
// CHECK-DAG: graph.accumulate %[[DW]]#0 into @"gradient/gate"
// CHECK-DAG: graph.accumulate %[[DW]]#1 into @"gradient/up"
// CHECK: %[[BOTH:.*]] = graph.add %[[DY]], %[[DX]]
// CHECK-NEXT: graph.scale %[[BOTH]] {factor = 2.0
!x = tensor<1x8x4xf32>
!w = tensor<4x4xf32>
!targets = tensor<1x8x!graph.targets>
module @residual_mlp {
  graph.program @forward {
    %0 = graph.parameter <"x" [32]> ["a", "b", "c"] : !x
    %gate = graph.parameter <"gate" [4, 4]> ["mlp", "embed"] : !w
    %up = graph.parameter <"up" [4, 4]> ["mlp", "embed"] : !w
    %head = graph.parameter <"head" [4, 4]> ["vocab", "embed"] : !w
    %targets = graph.input targets : !targets
    %x = graph.scale %0 {factor = 2.0} : (!x) -> !x
    %h:2 = graph.linear %x, %gate, %up : (!x, !w, !w) -> (!x, !x)
    %y = graph.swiglu %h#0, %h#1 : (!x, !x) -> !x
    %sum = graph.add %x, %y : (!x, !x) -> !x
    %loss:2 = graph.linear_cross_entropy %sum, %head, %targets : (!x, !w, !targets) -> (tensor<f32>, tensor<1x8xf32>)
    graph.output "loss" %loss#0 : tensor<f32>
  }
}

// -----

// The backward pass drops with the same noise and salt. An evaluation drops nothing.
// CHECK-LABEL: module @token_wise_ops
// CHECK-LABEL: graph.program @evaluate
// CHECK-NOT: graph.dropout
// CHECK-LABEL: graph.program @micro_batch
// CHECK: %[[NOISE:.*]] = graph.input noise
// CHECK: %[[BIASED:.*]] = graph.add_bias
// CHECK: %{{.*}}, %[[D0:.*]], %{{.*}}, %[[DHEAD:.*]] = graph.linear_cross_entropy_grad
// CHECK: graph.accumulate %[[DHEAD]] into @"gradient/head_bias"
// CHECK: %[[D1:.*]] = graph.dropout %[[D0]], %[[NOISE]] {dropout = 1.000000e-01 : f64, salt = 7 : i32}
// CHECK-NEXT: %[[D2:.*]] = graph.activation_grad gelu %[[BIASED]], %[[D1]]
// CHECK-NEXT: %[[DBIAS:.*]] = graph.bias_grad %[[D2]]
// CHECK-NEXT: graph.accumulate %[[DBIAS]] into @"gradient/bias"
// CHECK-NEXT: %[[DSHIFT:.*]] = graph.bias_grad %[[D2]]
// CHECK-NEXT: graph.accumulate %[[DSHIFT]] into @"gradient/shift"
// CHECK-NEXT: graph.norm_grad %{{.*}}, %{{.*}}, %[[D2]] {centred,
!x = tensor<1x8x4xf32>
!v = tensor<4xf32>
!targets = tensor<1x8x!graph.targets>
module @token_wise_ops {
  graph.program @forward {
    %x = graph.parameter <"x" [32]> ["a", "b", "c"] : !x
    %gain = graph.parameter <"gain" [4]> ["embed"] : !v
    %shift = graph.parameter <"shift" [4]> ["embed"] : !v
    %bias = graph.parameter <"bias" [4]> ["embed"] : !v
    %head = graph.parameter <"head" [4, 4]> ["vocab", "embed"] : tensor<4x4xf32>
    %head_bias = graph.parameter <"head_bias" [4]> ["vocab"] : !v
    %noise = graph.input noise : tensor<1x8xi32>
    %targets = graph.input targets : !targets
    %0 = graph.layer_norm %x, %gain, %shift {epsilon = 1.0e-6} : (!x, !v, !v) -> !x
    %1 = graph.add_bias %0, %bias : (!x, !v) -> !x
    %2 = graph.activation gelu %1 : (!x) -> !x
    %3 = graph.dropout %2, %noise {dropout = 0.1, salt = 7 : i32} : (!x, tensor<1x8xi32>) -> !x
    %loss:2 = graph.linear_cross_entropy %3, %head, %targets, %head_bias
        : (!x, tensor<4x4xf32>, !targets, !v) -> (tensor<f32>, tensor<1x8xf32>)
    graph.output "loss" %loss#0 : tensor<f32>
  }
}

// -----

// The output projection is frozen, so it has no weight gradient.
// CHECK-LABEL: module @attention_and_a_reward_head
// CHECK-LABEL: graph.program @micro_batch
// CHECK: %[[Y:.*]], %[[LSE:.*]] = graph.flash_mask %
// CHECK: %[[DSCORES:.*]] = graph.ranking_loss_grad
// CHECK-NEXT: %[[DX:.*]], %{{.*}} = graph.linear_score_grad {{.*}}, %[[DSCORES]] :
// CHECK: %[[DY:.*]] = graph.linear_input_grad %[[DX]],
// CHECK-NEXT: %[[DQ:.*]], %[[DK:.*]], %{{.*}} = graph.flash_mask_grad {{.*}}, %[[Y]], %[[LSE]], %[[DY]] {
// CHECK: graph.scatter_heads %[[DK]] {groups = 1 : i64, table = array<i32: 1, 1>}
// CHECK: graph.rope %[[DQ]], %{{.*}} {interleaved, inverse}
!s = tensor<f32>
!x = tensor<1x8x4xf32>
!h = tensor<1x8x2x2xf32>
!slots = tensor<1x8xf32>
!targets = tensor<1x8x!graph.targets>
module @attention_and_a_reward_head {
  graph.program @forward {
    %h = graph.parameter <"h" [32]> ["a", "b", "c", "d"] : !h
    %out = graph.parameter <"out" [4, 4]> ["embed", "heads", "size"] {frozen} : tensor<4x2x2xf32>
    %head = graph.parameter <"head" [1, 4]> ["score", "embed"] : tensor<1x4xf32>
    %positions = graph.input positions : tensor<1x8xi32>
    %mask = graph.input mask : tensor<1x5x8xi32>
    %targets = graph.input targets : !targets
    %rankings = graph.input rankings : tensor<1x4x8xf32>
    %table = graph.rotary_table %positions {frequencies = array<f32: 1.0>} : (tensor<1x8xi32>) -> tensor<1x8x2xf32>
    %q = graph.rope %h, %table {interleaved} : (!h, tensor<1x8x2xf32>) -> !h
    %k = graph.gather_heads %h {groups = 1, table = array<i32: 1, 1>} : (!h) -> !h
    %y:2 = graph.flash_mask %q, %k, %h, %mask {scale = 0.5, kv_heads = array<i32: 0, 1>}
        : (!h, !h, !h, tensor<1x5x8xi32>) -> (!h, tensor<1x2x8xf32>)
    %x = graph.linear %y#0, %out : (!h, tensor<4x2x2xf32>) -> !x
    %scores = graph.linear_score %x, %head, %targets : (!x, tensor<1x4xf32>, !targets) -> !slots
    %loss:4 = graph.ranking_loss %scores, %rankings : (!slots, tensor<1x4x8xf32>) -> (!s, !s, !s, !slots)
    graph.output "loss" %loss#0 : !s
  }
}

// -----

// The gradient of a gathered value is a partial sum, which goes straight to the input's sharding.
// CHECK-LABEL: module @reshard
// CHECK-LABEL: graph.program @micro_batch
// CHECK: %{{.*}}, %[[TERMS:.*]], %{{.*}} = graph.linear_cross_entropy_grad
// CHECK: %[[DY:.*]] = graph.reshard %[[TERMS]] : {{.*}} partial <tp>>> to tensor<1x8x4xf32, #graph.sharding<[_, tp, _]>>
// CHECK-NEXT: graph.scale %[[DY]]
!own = tensor<1x8x4xf32, #graph.sharding<[_, tp, _]>>
!all = tensor<1x8x4xf32>
!w = tensor<6x4xf32, #graph.sharding<[tp, _]>>
!targets = tensor<1x8x!graph.targets>
module @reshard attributes {graph.mesh = #graph.mesh<tp = 2>} {
  graph.program @forward {
    %x = graph.parameter <"x" [32]> ["a", "b", "c"] : !own
    %head = graph.parameter <"head" [6, 4]> ["vocab", "embed"] : !w
    %targets = graph.input targets : !targets
    %y = graph.scale %x {factor = 2.0} : (!own) -> !own
    %all = graph.reshard %y : !own to !all
    %loss:2 = graph.linear_cross_entropy %all, %head, %targets : (!all, !w, !targets) -> (tensor<f32>, tensor<1x8xf32>)
    graph.output "loss" %loss#0 : tensor<f32>
  }
}

// -----

graph.program @forward {
  %x = graph.parameter <"x" [1]> [] : tensor<f32>
  // expected-error @+1 {{has no gradient, but the loss depends on it}}
  %loss = graph.sqrt %x : (tensor<f32>) -> tensor<f32>
  graph.output "loss" %loss : tensor<f32>
}

// -----

graph.program @forward {
  // expected-error @+1 {{cannot be a term of the loss}}
  %x = graph.parameter <"x" [1]> [] : tensor<f32>
  %loss = graph.add %x, %x : (tensor<f32>, tensor<f32>) -> tensor<f32>
  graph.output "loss" %loss : tensor<f32>
}

// -----

!s = tensor<f32>
!slots = tensor<1x8xf32>
graph.program @forward {
  %scores = graph.parameter <"scores" [8]> ["a", "b"] : !slots
  %rankings = graph.input rankings : tensor<1x4x8xf32>
  // expected-error @+1 {{has no gradient through its metrics and rewards}}
  %loss, %accuracy, %margin, %rewards = graph.ranking_loss %scores, %rankings : (!slots, tensor<1x4x8xf32>) -> (!s, !s, !s, !slots)
  graph.output "loss" %accuracy : !s
}

// -----

!h = tensor<1x2x2x2xf32>
!lse = tensor<1x2x2xf32>
!targets = tensor<1x2x!graph.targets>
graph.program @forward {
  %h = graph.parameter <"h" [8]> ["a", "b", "c", "d"] : !h
  %head = graph.parameter <"head" [7, 2]> ["vocab", "embed"] : tensor<7x2xf32>
  %mask = graph.input mask : tensor<1x5x2xi32>
  %targets = graph.input targets : !targets
  // expected-error @+1 {{has no gradient through its softmax statistics}}
  %y, %lse = graph.flash_mask %h, %h, %h, %mask {scale = 0.5, kv_heads = array<i32: 0, 1>}
      : (!h, !h, !h, tensor<1x5x2xi32>) -> (!h, !lse)
  %loss:2 = graph.linear_cross_entropy %lse, %head, %targets : (!lse, tensor<7x2xf32>, !targets) -> (tensor<f32>, tensor<1x2xf32>)
  graph.output "loss" %loss#0 : tensor<f32>
}
