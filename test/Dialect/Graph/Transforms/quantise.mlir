// RUN: spcc-opt %s --graph-quantise --split-input-file --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,WHOLE
// RUN: spcc-opt %s --graph-quantise=shards --split-input-file --verify-diagnostics | FileCheck %s --check-prefixes=CHECK,CUT

// A record of 64 elements has 9 words. An embedding, a head and a trained weight stay as they are.
// CHECK-LABEL: module @linear_layers
// CHECK: graph.parameter <"table"
// WHOLE: %[[RECORDS:.*]] = graph.parameter <"bucket/nf4/0"[1, 18]>{{.*}}<"w"[16, 8], nf4_span = 64>{{.*}} : tensor<1x18xi32>
// CUT: %[[OWN:.*]] = graph.parameter <"bucket/nf4/0"[1, 36]>{{.*}} : tensor<1x36xi32, #graph.sharding<[_, dp]>>
// CUT-NEXT: %[[RECORDS:.*]] = graph.reshard %[[OWN]]
// CHECK-NEXT: %[[BUCKET:.*]] = graph.widen %[[RECORDS]] {span = 64
// CHECK-NEXT: graph.unpack %[[BUCKET]] {offsets = array<i64: 0>}
// CHECK: graph.parameter <"trained"
// CHECK: graph.parameter <"head"
!x = tensor<2x4x8xf32>
!y = tensor<2x4x16xf32>
!w = tensor<16x8xf32>
module @linear_layers attributes {graph.mesh = #graph.mesh<dp = 2>} {
  graph.program @forward {
    %ids = graph.input tokens : tensor<2x4xi32>
    %table = graph.parameter <"table" [16, 8]> ["vocab", "in"] {frozen} : !w
    %x = graph.embedding %table, %ids : (!w, tensor<2x4xi32>) -> !x
    %w = graph.parameter <"w" [16, 8]> ["out", "in"] {frozen} : !w
    %trained = graph.parameter <"trained" [16, 8]> ["out", "in"] : !w
    %head = graph.parameter <"head" [16, 8], head = true> ["out", "in"] {frozen} : !w
    %y:3 = graph.linear %x, %w, %trained, %head : (!x, !w, !w, !w) -> (!y, !y, !y)
  }
}

// -----

// A rank has runs of 48 elements, so a record has 16.
// CHECK-LABEL: module @cut_blocks
// CHECK: graph.widen %{{.*}} {span = 16
!x = tensor<1x4x96xf32, #graph.sharding<[_, _, tp]>>
!w = tensor<8x96xf32, #graph.sharding<[_, tp]>>
module @cut_blocks attributes {graph.mesh = #graph.mesh<tp = 2>} {
  graph.variable weight @x : !x
  graph.program @forward {
    %x = graph.read @x : !x
    %w = graph.parameter <"w" [8, 96]> ["out", "mlp"] {frozen} : !w
    %y = graph.linear %x, %w : (!x, !w) -> tensor<1x4x8xf32, #graph.sharding<[_, _, _] partial <tp>>>
  }
}

// -----

graph.variable weight @records : tensor<1x9xi32>
graph.program @forward {
  %records = graph.read @records : tensor<1x9xi32>
  // expected-error @+1 {{must have a record for every `span` elements}}
  %bucket = graph.widen %records {span = 64} : (tensor<1x9xi32>) -> tensor<1x128xf32>
}

// -----

graph.program @forward {
  // expected-error @+1 {{must hold floating-point numbers}}
  %w = graph.parameter <"w" [2, 2]> ["out", "in"] : tensor<2x2xi32>
}

// -----

graph.program @forward {
  // expected-error @+1 {{an nf4_span divides 64}}
  %w = graph.parameter <"w" [2, 2], nf4_span = 3> ["out", "in"] : tensor<2x2xf32>
}
