// RUN: spcc-opt %s --graph-bufferize=loss-tile=8 --split-input-file | FileCheck %s

// CHECK-LABEL: module @fields_and_settings_are_inputs
// CHECK-DAG: plan.input "field/needed" {{.*}} of tensor<1x8x1xf32>{{$}}
// CHECK-DAG: plan.input "field/listed" {{.*}} of tensor<1x8x3xf32> {fallback = 2.000000e+00 : f64, padding = -1.000000e+00 : f64}
// CHECK-DAG: plan.input "field/maybe" {{.*}} {fallback = 0x7FF8000000000000 : f64, needed_by = "kl"}
// CHECK-DAG: plan.input "setting/kl" {{.*}} {fallback = 5.000000e-01 : f64}
!t = tensor<1x8x!graph.targets>
!v = tensor<1x8x1xf32>
module @fields_and_settings_are_inputs {
  graph.program @p {
    %t = graph.input targets : !t
    %needed = graph.field "needed" %t : (!t) -> !v
    %listed = graph.field "listed" %t default 2.0 {padding = -1.0} : (!t) -> tensor<1x8x3xf32>
    %maybe = graph.field "maybe" %t {optional, needed_by = "kl"} : (!t) -> !v
    %kl = graph.setting "kl" %t default 0.5 : (!t) -> !v
  }
}

// -----

// CHECK-LABEL: module @sums_over_the_list_of_targets
// CHECK: plan.launch "weighted_sum"
// CHECK: plan.launch "scale"
// CHECK: plan.launch "scatter_add"
// CHECK: plan.launch "gather"
// CHECK: plan.launch "scatter_add"
// CHECK: plan.launch "gather"
// CHECK: plan.launch "scatter_add"
!t = tensor<1x8x!graph.targets>
!v = tensor<1x8x1xf32>
module @sums_over_the_list_of_targets {
  graph.program @p {
    %t = graph.input targets : !t
    %a = graph.field "a" %t : (!t) -> !v
    %mean = graph.target_mean %a, %t : (!v, !t) -> tensor<f32>
    %half = graph.scale %mean {factor = 0.5} : (tensor<f32>) -> tensor<f32>
    %weights = graph.target_weights %t : (!t) -> !v
    %sums = graph.slot_sum %a, %t : (!v, !t) -> tensor<1x8xf32>
    %each = graph.slot_value %sums, %t : (tensor<1x8xf32>, !t) -> !v
  }
}

// -----

// CHECK-LABEL: module @unused_results_cost_nothing
// CHECK: plan.launch "softmax_statistics"
// CHECK-NOT: entropies
// CHECK-NOT: count_correct
// CHECK: plan.launch "log_probs"
// CHECK-NOT: entropy
// CHECK: plan.output "own"
!x = tensor<1x8x4xf32>
!w = tensor<7x4xf32>
!t = tensor<1x8x!graph.targets>
!v = tensor<1x8x1xf32>
module @unused_results_cost_nothing {
  graph.variable weight @x : !x
  graph.variable weight @w : !w
  graph.program @p {
    %x = graph.read @x : !x
    %w = graph.read @w : !w
    %t = graph.input targets : !t
    %r:3 = graph.linear_log_probs %x, %w, %t : (!x, !w, !t) -> (!v, !v, tensor<f32>)
    graph.output "own" %r#0 : !v
  }
}

// -----

// The ranks exchange statistics, entropies and the ids' log-probabilities, but not their likeliest tokens.
// CHECK-LABEL: module @slices_of_the_vocabulary
// CHECK-DAG: plan.input "field/ids" {{.*}} {limit = 7 : i64}
// CHECK-DAG: plan.input "top_k" {{.*}} of tensor<1xi32>
// CHECK: plan.launch "softmax_statistics"{{.*}} temperatures = {{.*}} entropies = {{.*}}min_targets = 1
// CHECK-COUNT-2: plan.collective all_gather over {{.*}}tp
// CHECK: plan.launch "log_probs"{{.*}} entropy =
// CHECK: plan.launch "likeliest_tokens"
// CHECK-NOT: plan.collective
// CHECK: plan.launch "pick_log_probs"
// CHECK: plan.collective all_reduce over {{.*}}tp
// CHECK: plan.launch "scatter_add"
// CHECK: plan.launch "softmax_statistics"
// CHECK: plan.launch "log_probs_grad"{{.*}} temperatures = {{.*}} label_grads = {{.*}} entropy_grads = {{.*}} id_grads =
// CHECK-COUNT-2: plan.launch "matmul"
!x = tensor<1x8x4xf32>
!w = tensor<7x4xf32, #graph.sharding<[tp, _]>>
!t = tensor<1x8x!graph.targets>
!v = tensor<1x8x1xf32>
!ids = tensor<1x8x3xi32>
!picked = tensor<1x8x3xf32>
!likeliest = tensor<1x8x2x4xf32, #graph.sharding<[_, _, tp, _]>>
!partial = tensor<1x8x4xf32, #graph.sharding<[_, _, _] partial <tp>>>
module @slices_of_the_vocabulary attributes {graph.mesh = #graph.mesh<tp = 2>} {
  graph.variable weight @x : !x
  graph.variable weight @w : !w
  graph.variable gradient @dw : !w
  graph.program @p {
    %x = graph.read @x : !x
    %w = graph.read @w : !w
    %t = graph.input targets : !t
    %heat = graph.setting "heat" %t default 1.0 : (!t) -> !v
    %ids = graph.field "ids" %t : (!t) -> !ids
    %own, %entropy, %accuracy, %more:2 = graph.linear_log_probs %x, %w, %t, %heat, %ids
        : (!x, !w, !t, !v, !ids) -> (!v, !v, tensor<f32>, !picked, !likeliest)
    %dx, %dw = graph.linear_log_probs_grad %x, %w, %t with %heat, %ids labels %own entropy %entropy, %own ids %more#0
        : (!x, !w, !t, !v, !ids, !v, !v, !v, !picked) -> (!partial, !w)
    graph.accumulate %dw into @dw : !w
  }
}
