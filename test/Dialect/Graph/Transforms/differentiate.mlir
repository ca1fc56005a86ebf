// RUN: spcc-opt %s --graph-differentiate --split-input-file --verify-diagnostics | FileCheck %s

// A tied weight has one gradient, which both its uses add to, and one set of
// moments. Training computes the loss in its gradient op alone.

// CHECK: graph.variable weight @"weight/table" : tensor<7x4xbf16>
// CHECK-NEXT: graph.variable master @"master/table" : tensor<7x4xf32> {checkpoint
// CHECK-NEXT: graph.variable gradient @"gradient/table" : tensor<7x4xf32>
// CHECK-NEXT: graph.variable moment @"first_moment/table"
// CHECK-NEXT: graph.variable moment @"second_moment/table"
// CHECK-NEXT: graph.variable weight @"weight/norm" : tensor<4xf32> {checkpoint
// CHECK-LABEL: graph.program @evaluate
// CHECK: graph.linear_cross_entropy %
// CHECK-LABEL: graph.program @micro_batch
// CHECK-NOT: graph.linear_cross_entropy %
// CHECK: %[[LOSS:.*]], %{{.*}}, %[[HEAD:.*]] = graph.linear_cross_entropy_grad
// CHECK-DAG: graph.accumulate %[[LOSS]] into @loss
// CHECK-DAG: graph.accumulate %[[HEAD]] into @"gradient/table"
// CHECK: %[[ROWS:.*]] = graph.embedding_grad
// CHECK: graph.accumulate %[[ROWS]] into @"gradient/table"
// CHECK-LABEL: graph.program @update
// CHECK: graph.adamw {{.*}} {decay, {{.*}} master = @"master/table", rounded = @"weight/table"
// CHECK-NEXT: graph.adamw {{.*}} {first_moment = @"first_moment/norm", master = @"weight/norm", second{{.*}}
// CHECK-NEXT: }
!x = tensor<1x8x4xbf16>
graph.program @forward {
  %table = graph.parameter <"table" [7, 4]> ["vocab", "embed"] : tensor<7x4xbf16>
  %norm = graph.parameter <"norm" [4]> ["embed"] : tensor<4xf32>
  %tokens = graph.input tokens : tensor<1x8xi32>
  %targets = graph.input targets : tensor<1x8x!graph.targets>
  %x = graph.embedding %table, %tokens : (tensor<7x4xbf16>, tensor<1x8xi32>) -> !x
  %y = graph.rms_norm %x, %norm {epsilon = 1.0e-6} : (!x, tensor<4xf32>) -> !x
  %loss:2 = graph.linear_cross_entropy %y, %table, %targets
      : (!x, tensor<7x4xbf16>, tensor<1x8x!graph.targets>) -> (tensor<f32>, tensor<1x8xf32>)
  graph.output "loss" %loss#0 : tensor<f32>
}

// -----

// expected-error @+1 {{@forward must have a scalar output named "loss"}}
graph.program @forward {
}

// -----

graph.program @forward {
  %x = graph.parameter <"x" [1]> [] : tensor<f32>
  // expected-error @+1 {{has no gradient, but the loss depends on it}}
  %loss = graph.sqrt %x : (tensor<f32>) -> tensor<f32>
  graph.output "loss" %loss : tensor<f32>
}
