// RUN: spcc-opt %s --graph-prepare-routing --split-input-file | FileCheck %s

!x = tensor<2x8x4xbf16>
!c = tensor<2x8x2xi32>
!taken = tensor<2x8x2xf32>
!w = tensor<2x8x2xbf16>
!u = tensor<4x2x6x4xbf16>
!d = tensor<4x4x6xbf16>
graph.variable weight @x : !x

// The maps on the way to a router become f32, and the GEMM before them does not.
// CHECK-LABEL: @forward
// CHECK-NEXT: %[[IS_TOKEN:.*]] = graph.input is_token : tensor<2x8xi32>
// CHECK: graph.linear {{.*}} -> tensor<2x8x4xbf16>
// CHECK-NEXT: %[[SCORES:.*]] = graph.map {{.*}} -> tensor<2x8x4xf32>
// CHECK: graph.top_k %[[SCORES]], %[[IS_TOKEN]]
// CHECK: graph.map {{.*}} : (tensor<2x8x2xf32>) -> tensor<2x8x2xf32>
// CHECK: graph.parameter <"ub"{{.*}} : tensor<4x2x6xf32>
// CHECK: graph.parameter <"db"{{.*}} : tensor<4x4xf32>
graph.program @forward {
  %x = graph.read @x : !x
  %r = graph.parameter <"r" [4, 4]> ["routes", "embed"] : tensor<4x4xbf16>
  %logits = graph.linear %x, %r : (!x, tensor<4x4xbf16>) -> !x
  %s = graph.map %logits : (!x) -> !x {
  ^bb0(%a: f32):
    %e = math.exp %a : f32
    graph.yield %e : f32
  }
  %c = graph.top_k %s : (!x) -> !c
  %t = graph.take %s, %c : (!x, !c) -> !taken
  %w = graph.map %t : (!taken) -> !w {
  ^bb0(%a: f32):
    %e = math.tanh %a : f32
    graph.yield %e : f32
  }
  %u = graph.parameter <"u" [4, 12, 4]> ["experts", "parts", "mlp", "embed"] : !u
  %d = graph.parameter <"d" [4, 4, 6]> ["experts", "embed", "mlp"] : !d
  %ub = graph.parameter <"ub" [4, 12]> ["experts", "parts", "mlp"] : tensor<4x2x6xbf16>
  %db = graph.parameter <"db" [4, 4]> ["experts", "embed"] : tensor<4x4xbf16>
  %y = graph.experts %x, %c, %w, %u, %d, %ub, %db : (!x, !c, !w, !u, !d, tensor<4x2x6xbf16>, tensor<4x4xbf16>) -> !x
}

// -----

!x = tensor<2x8x4xbf16>
!c = tensor<2x8x2xi32>
graph.variable weight @x : !x

// A value that another op needs in bf16 gets one copy, for all routing ops.
// CHECK-LABEL: @forward
// CHECK: %[[X:.*]] = graph.read
// CHECK-NEXT: %[[WIDE:.*]] = graph.map %[[X]] : (tensor<2x8x4xbf16>) -> tensor<2x8x4xf32>
// CHECK: graph.top_k %[[WIDE]]
// CHECK-NEXT: graph.take %[[WIDE]]
// CHECK-NEXT: graph.add %[[X]], %[[X]]
graph.program @forward {
  %x = graph.read @x : !x
  %c = graph.top_k %x : (!x) -> !c
  %t = graph.take %x, %c : (!x, !c) -> tensor<2x8x2xf32>
  %y = graph.add %x, %x : (!x, !x) -> !x
}

// -----

!p = tensor<2x8x4xf32>
!c = tensor<2x8x3xi32>
graph.variable weight @p : !p
graph.variable weight @q : !p

// Each router's probabilities are summed before the next router runs, without the padding.
// CHECK-LABEL: @forward
// CHECK-NEXT: %[[ROWS:.*]] = graph.input row_weights : tensor<2x1xf32>
// CHECK-NEXT: %[[IS_TOKEN:.*]] = graph.input is_token
// CHECK-NEXT: %[[P:.*]] = graph.read @p
// CHECK-NEXT: %[[MASKED:.*]] = graph.map %[[P]], %[[IS_TOKEN]]
// CHECK: %[[FIRST:.*]] = graph.sum_by_row %[[MASKED]] : (tensor<2x8x4xf32>) -> tensor<2x4xf32>
// CHECK-NEXT: %[[C:.*]] = graph.top_k
// CHECK: %[[SECOND:.*]] = graph.sum_by_row
// CHECK-NEXT: %[[D:.*]] = graph.top_k
// CHECK-NEXT: %[[SUM:.*]] = graph.add %[[FIRST]], %[[SECOND]]
// CHECK-NEXT: %[[COUNTS:.*]] = graph.count_by_row %[[C]], %[[D]]
// CHECK-NEXT: %[[LOSS:.*]] = graph.balance_loss %[[SUM]], %[[COUNTS]], %[[ROWS]] {factor = 5.000000e-01 : f64, k = 3 : i64}
// CHECK-NEXT: graph.output "router_loss" %[[LOSS]]
graph.program @forward {
  %p = graph.read @p : !p
  %c = graph.top_k %p : (!p) -> !c
  %q = graph.read @q : !p
  %d = graph.top_k %q : (!p) -> !c
  %loss = graph.router_loss %p, %q, %c, %d {factor = 0.5} : (!p, !p, !c, !c) -> tensor<f32>
  graph.output "router_loss" %loss : tensor<f32>
}
