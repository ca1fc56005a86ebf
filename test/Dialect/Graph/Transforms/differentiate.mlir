// RUN: spcc-opt %s --graph-differentiate --split-input-file --verify-diagnostics | FileCheck %s

// A tied weight has one gradient, which both its uses add to, and one set of moments. An f32
// weight is its own master, and only a matrix decays. Training computes the loss in its gradient
// op alone.
// CHECK-LABEL: module @programs_and_variables
// CHECK-NEXT: graph.variable weight @"weight/table" : tensor<7x4xbf16>
// CHECK-NEXT: graph.variable master @"master/table" : tensor<7x4xf32> {checkpoint
// CHECK-NEXT: graph.variable gradient @"gradient/table" : tensor<7x4xf32>
// CHECK-NEXT: graph.variable moment @"first_moment/table"
// CHECK-NEXT: graph.variable moment @"second_moment/table"
// CHECK-NEXT: graph.variable weight @"weight/norm" : tensor<4xf32> {checkpoint
// CHECK-LABEL: graph.program @evaluate
// CHECK: graph.linear_cross_entropy %
// CHECK-LABEL: graph.program @micro_batch
// CHECK-NOT: graph.linear_cross_entropy %
// CHECK: %[[LOSS:[a-z]*]], %{{.*}}, %[[HEAD:.*]] = graph.linear_cross_entropy_grad
// CHECK-DAG: graph.accumulate %[[LOSS]] into @loss
// CHECK-DAG: graph.accumulate %[[HEAD]] into @"gradient/table"
// CHECK: %[[ROWS:.*]] = graph.embedding_grad
// CHECK: graph.accumulate %[[ROWS]] into @"gradient/table"
// CHECK-LABEL: graph.program @load_weights
// CHECK-NEXT: %[[MASTER:.*]] = graph.read @"master/table"
// CHECK-NEXT: graph.assign %[[MASTER]] to @"weight/table"
// CHECK-NEXT: {{^ *}}}
// CHECK-LABEL: graph.program @reset_optimizer
// CHECK-COUNT-4: graph.clear @"{{first|second}}_moment/
// CHECK-LABEL: graph.program @begin_step
// CHECK-NEXT: graph.clear @loss
// CHECK-NEXT: graph.clear @"gradient/table"
// CHECK-NEXT: graph.clear @"gradient/norm"
// CHECK-LABEL: graph.program @update
// CHECK: %[[SQUARES:.*]] = graph.sum_squares
// CHECK-NEXT: %[[NORM:.*]] = graph.sqrt %[[SQUARES]]
// CHECK: graph.adamw %{{.*}}, %[[NORM]], {{.*}} {decay, {{.*}} master = @"master/table", rounded = @"weight/table"
// CHECK-NEXT: graph.adamw {{.*}} {first_moment = @"first_moment/norm", master = @"weight/norm", second
// CHECK-NEXT: {{^ *}}}
!x = tensor<1x8x4xbf16>
!table = tensor<7x4xbf16>
!targets = tensor<1x8x!graph.targets>
module @programs_and_variables {
  graph.program @forward {
    %table = graph.parameter <"table" [7, 4]> ["vocab", "embed"] : !table
    %norm = graph.parameter <"norm" [4]> ["embed"] : tensor<4xf32>
    %tokens = graph.input tokens : tensor<1x8xi32>
    %targets = graph.input targets : !targets
    %x = graph.embedding %table, %tokens : (!table, tensor<1x8xi32>) -> !x
    %y = graph.rms_norm %x, %norm {epsilon = 1.0e-6} : (!x, tensor<4xf32>) -> !x
    %loss:2 = graph.linear_cross_entropy %y, %table, %targets : (!x, !table, !targets) -> (tensor<f32>, tensor<1x8xf32>)
    graph.output "loss" %loss#0 : tensor<f32>
  }
}

// -----

// The gradient stays a partial sum through every micro-batch, and the update sums it once.
// CHECK-LABEL: module @data_parallel
// CHECK: graph.variable gradient @"gradient/w" : tensor<7x4xf32, #graph.sharding<[_, _] partial <dp>>>
// CHECK-LABEL: graph.program @evaluate
// CHECK: %[[LOSS:.*]] = graph.reshard {{.*}} to tensor<f32>{{$}}
// CHECK-NEXT: graph.output "loss" %[[LOSS]]
// CHECK-LABEL: graph.program @micro_batch
// CHECK-NOT: graph.reshard
// CHECK-LABEL: graph.program @update
// CHECK: %[[TERMS:.*]] = graph.read consume @"gradient/w"
// CHECK-NEXT: %[[SUM:.*]] = graph.reshard %[[TERMS]] {{.*}} to tensor<7x4xf32>{{$}}
// CHECK: graph.adamw %[[SUM]],
!x = tensor<2x8x4xf32, #graph.sharding<[dp, _, _]>>
!targets = tensor<2x8x!graph.targets, #graph.sharding<[dp, _]>>
!loss = tensor<f32, #graph.sharding<[] partial <dp>>>
!slots = tensor<2x8xf32, #graph.sharding<[dp, _]>>
module @data_parallel attributes {graph.mesh = #graph.mesh<dp = 2>} {
  graph.program @forward {
    %x = graph.parameter <"x" [64]> ["a", "b", "c"] {frozen} : !x
    %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : tensor<7x4xf32>
    %targets = graph.input targets : !targets
    %loss:2 = graph.linear_cross_entropy %x, %w, %targets : (!x, tensor<7x4xf32>, !targets) -> (!loss, !slots)
    graph.output "loss" %loss#0 : !loss
  }
}

// -----

// Under ZeRO 2, each micro-batch scatters the bucket's gradient, and the update gathers the new
// weights once they are rounded.
// CHECK-LABEL: module @bucket
// CHECK-NEXT: graph.variable weight @"weight/bucket" : tensor<1x32xbf16>{{$}}
// CHECK-NEXT: graph.variable master @"master/bucket" : tensor<1x32xf32, #graph.sharding<[_, dp]>>
// CHECK-NEXT: graph.variable gradient @"gradient/bucket" : tensor<1x32xf32, #graph.sharding<[_, dp]>>
// CHECK-LABEL: graph.program @micro_batch
// CHECK: %[[TERMS:.*]] = graph.pack %{{.*}} {offsets = array<i64: 4>}{{.*}} partial <dp>>>{{$}}
// CHECK-NEXT: %[[OWN:.*]] = graph.reshard %[[TERMS]]
// CHECK-NEXT: graph.accumulate %[[OWN]] into @"gradient/bucket"
// CHECK-LABEL: graph.program @update
// CHECK: graph.adamw
// CHECK-NEXT: %[[NEW:.*]] = graph.read @"master/bucket"
// CHECK-NEXT: %[[ROUNDED:.*]] = graph.round %[[NEW]]
// CHECK-NEXT: %[[ALL:.*]] = graph.reshard %[[ROUNDED]]
// CHECK-NEXT: graph.assign %[[ALL]] to @"weight/bucket"
!x = tensor<2x8x4xbf16, #graph.sharding<[dp, _, _]>>
!w = tensor<7x4xbf16>
!targets = tensor<2x8x!graph.targets, #graph.sharding<[dp, _]>>
!loss = tensor<f32, #graph.sharding<[] partial <dp>>>
!slots = tensor<2x8xf32, #graph.sharding<[dp, _]>>
module @bucket attributes {graph.mesh = #graph.mesh<dp = 2>} {
  graph.program @forward {
    %x = graph.parameter <"x" [64]> ["a", "b", "c"] {frozen} : !x
    %bucket = graph.parameter <"bucket" [1, 32]> ["blocks", "elements"]
        {members = [#graph.member<<"w" [7, 4]> : !w at 4>], state = #graph.axes<dp>, scatters} : tensor<1x32xbf16>
    %w = graph.unpack %bucket {offsets = array<i64: 4>} : (tensor<1x32xbf16>) -> !w
    %targets = graph.input targets : !targets
    %loss:2 = graph.linear_cross_entropy %x, %w, %targets : (!x, !w, !targets) -> (!loss, !slots)
    graph.output "loss" %loss#0 : !loss
  }
}

// -----

// A frozen parameter has weights and no other state. "x" comes from the checkpoint, and the frozen
// "w" is a copy of the trained one. Metrics are summed over the step, as the loss is.
// CHECK-LABEL: module @frozen_parameters
// CHECK: graph.variable moment @"second_moment/w"
// CHECK-NEXT: graph.variable weight @"frozen/x" : tensor<1x8x4xf32> {checkpoint = {{.*}}, frozen}
// CHECK-NEXT: graph.variable weight @"frozen/w" : tensor<7x4xf32>{{$}}
// CHECK-NEXT: graph.variable gradient @loss
// CHECK-NEXT: graph.variable gradient @"total/margin"
// CHECK-NEXT: graph.program @evaluate
// CHECK-LABEL: graph.program @micro_batch
// CHECK: %[[W:.*]] = graph.read @"weight/w"
// CHECK: %[[DSLOTS:.*]] = graph.ranking_loss_grad
// CHECK-NEXT: graph.slot_losses_grad %{{.*}}, %[[W]], %{{.*}}, %[[DSLOTS]] :
// CHECK-NEXT: graph.accumulate %{{.*}} into @"gradient/w"
// CHECK-NEXT: {{^ *}}}
// CHECK-LABEL: graph.program @freeze_weights
// CHECK-NEXT: %[[W:.*]] = graph.read @"weight/w"
// CHECK-NEXT: graph.assign %[[W]] to @"frozen/w"
!s = tensor<f32>
!x = tensor<1x8x4xf32>
!w = tensor<7x4xf32>
!slots = tensor<1x8xf32>
!targets = tensor<1x8x!graph.targets>
module @frozen_parameters {
  graph.program @forward {
    %x = graph.parameter <"x" [32]> ["a", "b", "c"] {frozen} : !x
    %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
    %copy = graph.parameter <"w" [7, 4]> ["vocab", "embed"] {frozen} : !w
    %targets = graph.input targets : !targets
    %rankings = graph.input rankings : tensor<1x4x8xf32>
    %policy:2 = graph.linear_cross_entropy %x, %w, %targets : (!x, !w, !targets) -> (!s, !slots)
    %reference:2 = graph.linear_cross_entropy %x, %copy, %targets : (!x, !w, !targets) -> (!s, !slots)
    %loss:4 = graph.ranking_loss %policy#1, %rankings, %reference#1 : (!slots, tensor<1x4x8xf32>, !slots) -> (!s, !s, !s, !slots)
    graph.output "loss" %loss#0 : !s
    graph.output "margin" %loss#2 : !s
  }
}

// -----

// expected-error @+1 {{@forward must have a scalar output named "loss"}}
graph.program @forward {
}

// -----

!x = tensor<1x8x4xf32>
!targets = tensor<1x8x!graph.targets>
// expected-error @+1 {{@forward has no parameter to train}}
graph.program @forward {
  %x = graph.parameter <"x" [32]> ["a", "b", "c"] {frozen} : !x
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] {frozen} : tensor<7x4xf32>
  %targets = graph.input targets : !targets
  %loss:2 = graph.linear_cross_entropy %x, %w, %targets : (!x, tensor<7x4xf32>, !targets) -> (tensor<f32>, tensor<1x8xf32>)
  graph.output "loss" %loss#0 : tensor<f32>
}

// -----

!x = tensor<1x8x4xf32>
!targets = tensor<1x8x!graph.targets>
graph.program @forward {
  %x = graph.parameter <"x" [32]> ["a", "b", "c"] : !x
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : tensor<7x4xf32>
  // expected-error @+1 {{must have the type and axes of the other parameter of its name}}
  %copy = graph.parameter <"w" [7, 4]> ["vocab", "a", "b"] {frozen} : tensor<7x2x2xf32>
  %targets = graph.input targets : !targets
  %loss:2 = graph.linear_cross_entropy %x, %w, %targets : (!x, tensor<7x4xf32>, !targets) -> (tensor<f32>, tensor<1x8xf32>)
  graph.output "loss" %loss#0 : tensor<f32>
}

// -----

graph.program @forward {
  // expected-error @+1 {{cannot be a term of the loss, which is a sum of means over targets or pairs}}
  %x = graph.parameter <"x" [1]> [] : tensor<f32>
  graph.output "loss" %x : tensor<f32>
}
