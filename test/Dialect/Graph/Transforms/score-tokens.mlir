// RUN: spcc-opt %s --graph-score-tokens=top-k=3 --split-input-file | FileCheck %s
// RUN: not spcc-opt %s --graph-score-tokens=top-k=257 --split-input-file 2>&1 | FileCheck %s --check-prefix=LIMIT

// LIMIT: error: top-k is from 1 to 256

// CHECK-LABEL: module @the_cross_entropy_gains_two_results
// CHECK: %[[LOSS:.*]], %{{.*}}, %[[MORE:.*]]:3 = graph.linear_cross_entropy
// CHECK-NEXT: graph.output "tokens/log_probs" %[[MORE]]#1 : tensor<1x8x1xf32>
// CHECK-NEXT: graph.output "tokens/likeliest" %[[MORE]]#2 : tensor<1x8x1x6xf32>
// CHECK-NEXT: graph.output "loss" %[[LOSS]]
!x = tensor<1x8x4xf32>
!w = tensor<7x4xf32>
!t = tensor<1x8x!graph.targets>
!s = tensor<f32>
module @the_cross_entropy_gains_two_results {
  graph.program @evaluate {
    %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
    %tokens = graph.input tokens : tensor<1x8xi32>
    %t = graph.input targets : !t
    %x = graph.embedding %w, %tokens : (!w, tensor<1x8xi32>) -> !x
    %nll, %slots, %accuracy = graph.linear_cross_entropy %x, %w, %t : (!x, !w, !t) -> (!s, tensor<1x8xf32>, !s)
    graph.output "loss" %nll : !s
  }
}

// -----

// CHECK-LABEL: module @only_the_last_layer_is_scored
// CHECK: graph.linear_cross_entropy
// CHECK-NEXT: %[[OWN:.*]], %{{.*}}, %{{.*}}, %[[MORE:.*]] = graph.linear_log_probs
// CHECK-NEXT: graph.output "tokens/log_probs" %[[OWN]]
// CHECK-NEXT: graph.output "tokens/likeliest" %[[MORE]]
!x = tensor<1x8x4xf32>
!w = tensor<7x4xf32>
!t = tensor<1x8x!graph.targets>
!v = tensor<1x8x1xf32>
!s = tensor<f32>
module @only_the_last_layer_is_scored {
  graph.program @evaluate {
    %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
    %tokens = graph.input tokens : tensor<1x8xi32>
    %t = graph.input targets : !t
    %x = graph.embedding %w, %tokens : (!w, tensor<1x8xi32>) -> !x
    %nll, %slots, %accuracy = graph.linear_cross_entropy %x, %w, %t : (!x, !w, !t) -> (!s, tensor<1x8xf32>, !s)
    %r:3 = graph.linear_log_probs %x, %w, %t : (!x, !w, !t) -> (!v, !v, !s)
  }
}

// -----

// CHECK-LABEL: module @each_slice_of_the_vocabulary_has_its_own
// CHECK: graph.output "tokens/likeliest" {{.*}} : tensor<1x8x2x6xf32, #graph.sharding<[_, _, tp, _]>>
!x = tensor<1x8x4xf32>
!t = tensor<1x8x!graph.targets>
!v = tensor<1x8x1xf32>
!s = tensor<f32>
module @each_slice_of_the_vocabulary_has_its_own attributes {graph.mesh = #graph.mesh<tp = 2>} {
  graph.program @evaluate {
    %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : tensor<7x4xf32, #graph.sharding<[tp, _]>>
    %t = graph.input targets : !t
    %x = graph.field "x" %t : (!t) -> !x
    %r:3 = graph.linear_log_probs %x, %w, %t : (!x, tensor<7x4xf32, #graph.sharding<[tp, _]>>, !t) -> (!v, !v, !s)
  }
}

// -----

// CHECK-LABEL: module @training_is_left_alone
// CHECK-NOT: graph.output
!x = tensor<1x8x4xf32>
!w = tensor<7x4xf32>
!t = tensor<1x8x!graph.targets>
!v = tensor<1x8x1xf32>
!s = tensor<f32>
module @training_is_left_alone {
  graph.program @micro_batch {
    %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
    %tokens = graph.input tokens : tensor<1x8xi32>
    %t = graph.input targets : !t
    %x = graph.embedding %w, %tokens : (!w, tensor<1x8xi32>) -> !x
    %r:3 = graph.linear_log_probs %x, %w, %t : (!x, !w, !t) -> (!v, !v, !s)
  }
}
