// RUN: spcc-opt %s --graph-bufferize | FileCheck %s --implicit-check-not=plan.launch

// The kernels, and their optional arguments, for the ops that no other test here lowers.

!s = tensor<f32>
!x = tensor<1x8x4xf32>
!v = tensor<4xf32>
!ids = tensor<1x8xi32>
!row = tensor<1x4xf32>
!heads = tensor<1x8x2x4xf32>
!slots = tensor<1x8xf32>
!rankings = tensor<1x4x8xf32>
!targets = tensor<1x8x!graph.targets>
graph.variable weight @x : !x
graph.variable weight @v : !v
graph.variable weight @row : !row
graph.variable weight @heads : !heads
graph.variable weight @slots : !slots
graph.variable gradient @dv : !v
graph.variable gradient @drow : !row

// CHECK-LABEL: "norms"
// CHECK: plan.launch "layer_norm"({{.*}}bias =
// CHECK: plan.launch "rms_norm"({{.*}}residual = {{.*}} -> ({{.*}}sum =
// CHECK: plan.launch "layer_norm_grad"
// CHECK: plan.launch "rms_norm_grad"({{.*}}residual =
graph.program @norms {
  %x = graph.read @x : !x
  %v = graph.read @v : !v
  %y = graph.layer_norm %x, %v, %v {epsilon = 0.5} : (!x, !v, !v) -> !x
  %fused:2 = graph.add_norm %x, %x, %v {epsilon = 0.5} : (!x, !x, !v) -> (!x, !x)
  %centred:2 = graph.norm_grad %x, %v, %x {epsilon = 0.5, centred} : (!x, !v, !x) -> (!x, !v)
  graph.accumulate %centred#1 into @dv : !v
  %rms:2 = graph.norm_grad %x, %v, %x, %x {epsilon = 0.5} : (!x, !v, !x, !x) -> (!x, !v)
  graph.accumulate %rms#1 into @dv : !v
}

// CHECK-LABEL: "token_wise_ops"
// CHECK: plan.launch "rotary_table"
// CHECK: plan.launch "rope"{{.*}} with {inverse = 1.0
// CHECK: plan.launch "rope"{{.*}} with {interleaved = 1.0
// CHECK: plan.launch "dropout"{{.*}} with {dropout = 2.5{{0*}}e-01
// CHECK: plan.launch "activation_grad"
// CHECK: plan.launch "add"
// CHECK: plan.launch "scatter_add"{{.*}} with {skip = 0.0
graph.program @token_wise_ops {
  %x = graph.read @x : !x
  %q = graph.read @heads : !heads
  %positions = graph.input positions : !ids
  %noise = graph.input noise : !ids
  %table = graph.rotary_table %positions {frequencies = array<f32: 1.0, 0.5>} : (!ids) -> !x
  %rotated = graph.rope %q, %table {inverse} : (!heads, !x) -> !heads
  %paired = graph.rope %q, %table {interleaved} : (!heads, !x) -> !heads
  %0 = graph.dropout %x, %noise {dropout = 0.25} : (!x, !ids) -> !x
  %1 = graph.activation_grad gelu %x, %0 : (!x, !x) -> !x
  %2 = graph.add %x, %1 : (!x, !x) -> !x
  %rows = graph.embedding_grad %2, %positions {padding_index = 0} : (!x, !ids) -> !row
  graph.accumulate %rows into @drow : !row
}

// CHECK-LABEL: "scores"
// CHECK: plan.launch "zero"
// CHECK: plan.launch "gather"
// CHECK: plan.launch "matmul"
// CHECK: plan.launch "scatter_add"
graph.program @scores {
  %x = graph.read @x : !x
  %head = graph.read @row : !row
  %targets = graph.input targets : !targets
  %scores = graph.linear_score %x, %head, %targets : (!x, !row, !targets) -> !slots
}

// CHECK-LABEL: "gradients_of_scores"
// CHECK: plan.launch "zero"
// CHECK-COUNT-2: plan.launch "gather"
// CHECK: plan.launch "copy"
// CHECK: plan.launch "matmul"{{.*}} with {accumulate = 1.0
// CHECK: plan.launch "matmul"{{.*}} with {accumulate = 0.0
// CHECK: plan.launch "scatter_add"
graph.program @gradients_of_scores {
  %x = graph.read @x : !x
  %head = graph.read @row : !row
  %dscores = graph.read @slots : !slots
  %targets = graph.input targets : !targets
  %dx, %dhead = graph.linear_score_grad %x, %head, %targets, %dscores : (!x, !row, !targets, !slots) -> (!x, !row)
  graph.accumulate %dhead into @drow : !row
}

// Each target's weight is the gradient of its slot.
// CHECK-LABEL: "gradients_of_slot_losses"
// CHECK: plan.launch "zero"
// CHECK: plan.launch "gather"
// CHECK: plan.launch "matmul"
// CHECK: plan.launch "softmax_statistics"
// CHECK: plan.launch "gather"
// CHECK: plan.launch "cross_entropy_grad"
// CHECK: plan.launch "matmul"
// CHECK: plan.launch "scatter_add"
graph.program @gradients_of_slot_losses {
  %x = graph.read @x : !x
  %head = graph.read @row : !row
  %dslots = graph.read @slots : !slots
  %targets = graph.input targets : !targets
  %dx, %dhead = graph.slot_losses_grad %x, %head, %targets, %dslots : (!x, !row, !targets, !slots) -> (!x, !row)
}

// CHECK-LABEL: "ranking"
// CHECK-COUNT-3: plan.launch "zero"
// CHECK: plan.launch "ranking_loss"({{.*}}reference =
// CHECK: plan.launch "ranking_loss_grad"
// CHECK-NOT: reference =
graph.program @ranking {
  %scores = graph.read @slots : !slots
  %rankings = graph.input rankings : !rankings
  %loss:4 = graph.ranking_loss %scores, %rankings, %scores : (!slots, !rankings, !slots) -> (!s, !s, !s, !slots)
  %dscores = graph.ranking_loss_grad %scores, %rankings : (!slots, !rankings) -> !slots
}

// CHECK-LABEL: "gradient_norm"
// CHECK: plan.launch "zero"
// CHECK-COUNT-2: plan.launch "sum_squares"
// CHECK: plan.launch "sqrt"
graph.program @gradient_norm {
  %dv = graph.read @dv : !v
  %sum = graph.sum_squares %dv, %dv : (!v, !v) -> !s
  %norm = graph.sqrt %sum : (!s) -> !s
}

// A value that no kernel summed in place is added. Rounding and assigning are copies.
// CHECK-LABEL: "variables"
// CHECK: plan.launch "zero"
// CHECK: plan.launch "add"
// CHECK-COUNT-2: plan.launch "copy"
graph.program @variables {
  %v = graph.read @v : !v
  graph.clear @dv
  graph.accumulate %v into @dv : !v
  %rounded = graph.round %v : (!v) -> tensor<4xbf16>
  graph.assign %rounded to @v : tensor<4xbf16>
}
