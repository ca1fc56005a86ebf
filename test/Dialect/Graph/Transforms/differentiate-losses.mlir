// RUN: spcc-opt %s --graph-differentiate --split-input-file --verify-diagnostics | FileCheck %s

// CHECK-LABEL: module @a_mean_has_the_targets_weights_as_its_gradient
// CHECK: graph.program @micro_batch
// CHECK: %[[WEIGHTS:.*]] = graph.target_weights
// CHECK: graph.linear_log_probs_grad {{.*}} labels %[[WEIGHTS]] :
!x = tensor<1x8x4xf32>
!w = tensor<7x4xf32>
!t = tensor<1x8x!graph.targets>
!v = tensor<1x8x1xf32>
!s = tensor<f32>
module @a_mean_has_the_targets_weights_as_its_gradient {
  graph.program @forward {
    %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
    %tokens = graph.input tokens : tensor<1x8xi32>
    %t = graph.input targets : !t
    %x = graph.embedding %w, %tokens : (!w, tensor<1x8xi32>) -> !x
    %r:3 = graph.linear_log_probs %x, %w, %t : (!x, !w, !t) -> (!v, !v, !s)
    %loss = graph.target_mean %r#0, %t : (!v, !t) -> !s
    graph.output "loss" %loss : !s
  }
}

// -----

// CHECK-LABEL: module @the_entropy_and_the_ids_have_gradients
// CHECK: graph.program @micro_batch
// CHECK: %{{.*}}, %[[ENTROPY:.*]], %{{.*}}, %{{.*}} = graph.linear_log_probs
// CHECK: %[[OF_IDS:.*]] = graph.target_weights
// CHECK: %[[OF_ENTROPY:.*]] = graph.map
// CHECK: arith.constant 5.000000e-01
// CHECK: graph.linear_log_probs_grad {{.*}} with %{{[0-9]+}}, %{{[0-9]+}} entropy %[[ENTROPY]], %[[OF_ENTROPY]] ids %[[OF_IDS]] :
!x = tensor<1x8x4xf32>
!w = tensor<7x4xf32>
!t = tensor<1x8x!graph.targets>
!v = tensor<1x8x1xf32>
!s = tensor<f32>
module @the_entropy_and_the_ids_have_gradients {
  graph.program @forward {
    %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
    %tokens = graph.input tokens : tensor<1x8xi32>
    %t = graph.input targets : !t
    %x = graph.embedding %w, %tokens : (!w, tensor<1x8xi32>) -> !x
    %heat = graph.setting "heat" %t default 1.0 : (!t) -> !v
    %ids = graph.field "ids" %t : (!t) -> tensor<1x8x1xi32>
    %r:4 = graph.linear_log_probs %x, %w, %t, %heat, %ids : (!x, !w, !t, !v, tensor<1x8x1xi32>) -> (!v, !v, !s, !v)
    %a = graph.target_mean %r#1, %t : (!v, !t) -> !s
    %b = graph.target_mean %r#3, %t : (!v, !t) -> !s
    %half = graph.scale %a {factor = 0.5} : (!s) -> !s
    %loss = graph.add %half, %b : (!s, !s) -> !s
    graph.output "loss" %loss : !s
  }
}

// -----

// CHECK-LABEL: module @sums_and_values_of_slots_are_each_others_gradient
// CHECK: graph.program @micro_batch
// CHECK: %[[WEIGHTS:.*]] = graph.target_weights
// CHECK: %[[SUMS:.*]] = graph.slot_sum %[[WEIGHTS]],
// CHECK: %[[EACH:.*]] = graph.slot_value %[[SUMS]],
// CHECK: graph.linear_log_probs_grad {{.*}} labels %[[EACH]] :
!x = tensor<1x8x4xf32>
!w = tensor<7x4xf32>
!t = tensor<1x8x!graph.targets>
!v = tensor<1x8x1xf32>
!s = tensor<f32>
module @sums_and_values_of_slots_are_each_others_gradient {
  graph.program @forward {
    %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
    %tokens = graph.input tokens : tensor<1x8xi32>
    %t = graph.input targets : !t
    %x = graph.embedding %w, %tokens : (!w, tensor<1x8xi32>) -> !x
    %r:3 = graph.linear_log_probs %x, %w, %t : (!x, !w, !t) -> (!v, !v, !s)
    %sums = graph.slot_sum %r#0, %t : (!v, !t) -> tensor<1x8xf32>
    %each = graph.slot_value %sums, %t : (tensor<1x8xf32>, !t) -> !v
    %loss = graph.target_mean %each, %t : (!v, !t) -> !s
    graph.output "loss" %loss : !s
  }
}

// -----

// CHECK-LABEL: module @a_scalars_factors_add_up
// CHECK: graph.program @micro_batch
// CHECK: graph.linear_cross_entropy_grad {{.*}} {factor = 3.000000e+00 : f64}
!x = tensor<1x8x4xf32>
!w = tensor<7x4xf32>
!t = tensor<1x8x!graph.targets>
!s = tensor<f32>
module @a_scalars_factors_add_up {
  graph.program @forward {
    %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
    %tokens = graph.input tokens : tensor<1x8xi32>
    %t = graph.input targets : !t
    %x = graph.embedding %w, %tokens : (!w, tensor<1x8xi32>) -> !x
    %nll, %slots, %accuracy = graph.linear_cross_entropy %x, %w, %t : (!x, !w, !t) -> (!s, tensor<1x8xf32>, !s)
    %twice = graph.add %nll, %nll : (!s, !s) -> !s
    %loss = graph.scale %twice {factor = 1.5} : (!s) -> !s
    graph.output "loss" %loss : !s
  }
}

// -----

!x = tensor<1x8x4xf32>
!w = tensor<7x4xf32>
!t = tensor<1x8x!graph.targets>
!v = tensor<1x8x1xf32>
!s = tensor<f32>
graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
  %tokens = graph.input tokens : tensor<1x8xi32>
  %t = graph.input targets : !t
  %x = graph.embedding %w, %tokens : (!w, tensor<1x8xi32>) -> !x
  %r:3 = graph.linear_log_probs %x, %w, %t : (!x, !w, !t) -> (!v, !v, !s)
  %fixed = graph.stop_gradient %r#0 : (!v) -> !v
  // expected-error @+1 {{the loss depends on no parameter, so nothing gets a gradient}}
  %loss = graph.target_mean %fixed, %t : (!v, !t) -> !s
  graph.output "loss" %loss : !s
}

// -----

!x = tensor<1x8x4xf32>
!w = tensor<7x4xf32>
!t = tensor<1x8x!graph.targets>
!v = tensor<1x8x1xf32>
!s = tensor<f32>
graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
  %tokens = graph.input tokens : tensor<1x8xi32>
  %t = graph.input targets : !t
  %x = graph.embedding %w, %tokens : (!w, tensor<1x8xi32>) -> !x
  // expected-error @+1 {{has no gradient through its accuracy}}
  %r:3 = graph.linear_log_probs %x, %w, %t : (!x, !w, !t) -> (!v, !v, !s)
  graph.output "loss" %r#2 : !s
}

// -----

!x = tensor<1x8x4xf32>
!w = tensor<7x4xf32>
!t = tensor<1x8x!graph.targets>
!s = tensor<f32>
graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
  %tokens = graph.input tokens : tensor<1x8xi32>
  %t = graph.input targets : !t
  %x = graph.embedding %w, %tokens : (!w, tensor<1x8xi32>) -> !x
  // expected-error @+1 {{has no gradient through its accuracy}}
  %nll, %slots, %accuracy = graph.linear_cross_entropy %x, %w, %t : (!x, !w, !t) -> (!s, tensor<1x8xf32>, !s)
  %loss = graph.add %nll, %accuracy : (!s, !s) -> !s
  graph.output "loss" %loss : !s
}

// -----

!x = tensor<1x8x4xf32>
!w = tensor<7x4xf32>
!t = tensor<1x8x!graph.targets>
!v = tensor<1x8x1xf32>
!s = tensor<f32>
graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
  %tokens = graph.input tokens : tensor<1x8xi32>
  %t = graph.input targets : !t
  %x = graph.embedding %w, %tokens : (!w, tensor<1x8xi32>) -> !x
  %heat = graph.max %x : (!x) -> !v
  // expected-error @+1 {{has no gradient through its temperatures}}
  %r:3 = graph.linear_log_probs %x, %w, %t, %heat : (!x, !w, !t, !v) -> (!v, !v, !s)
  %loss = graph.target_mean %r#0, %t : (!v, !t) -> !s
  graph.output "loss" %loss : !s
}

// -----

!x = tensor<1x8x4xf32>
!w = tensor<7x4xf32>
!t = tensor<1x8x!graph.targets>
!s = tensor<f32>
graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
  %tokens = graph.input tokens : tensor<1x8xi32>
  %t = graph.input targets : !t
  %x = graph.embedding %w, %tokens : (!w, tensor<1x8xi32>) -> !x
  %nll, %slots, %accuracy = graph.linear_cross_entropy %x, %w, %t : (!x, !w, !t) -> (!s, tensor<1x8xf32>, !s)
  %rows = graph.sum_by_row %x : (!x) -> tensor<1x4xf32>
  %shares = graph.input row_weights : tensor<1x1xf32>
  // expected-error @+1 {{a router's loss cannot be a term of the loss: training adds it anyway, times its factor}}
  %balance = graph.balance_loss %rows, %rows, %shares {k = 1, factor = 0.1} : (tensor<1x4xf32>, tensor<1x4xf32>, tensor<1x1xf32>) -> !s
  %loss = graph.add %nll, %balance : (!s, !s) -> !s
  graph.output "loss" %loss : !s
}
