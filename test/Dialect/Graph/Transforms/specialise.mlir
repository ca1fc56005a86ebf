// RUN: spcc-opt %s --graph-specialise="seq-len=8 micro-batch=3 dp=2 tp=4 bf16" \
// RUN:   --split-input-file --verify-diagnostics | FileCheck %s
// RUN: spcc-opt %s --graph-specialise="seq-len=8 dp=6 nodes=2 bidirectional" \
// RUN:   --split-input-file --verify-diagnostics | FileCheck %s --check-prefix=ENCODER

// There are micro-batch * dp rows. Activations and matrices become bf16. Norm weights, rotary
// angles, inputs and losses stay as they are.
// CHECK-LABEL: module @shapes_and_precision
// CHECK-SAME: graph.mesh = #graph.mesh<dp = 2, sp = 1, tp = 4>
// CHECK: graph.parameter <"table"{{.*}} : tensor<7x4xbf16>
// CHECK-NEXT: graph.parameter <"norm"{{.*}} : tensor<4xf32>
// CHECK-NEXT: graph.input tokens : tensor<6x8xi32>
// CHECK-NEXT: graph.input mask : tensor<6x5x8xi32>
// CHECK-NEXT: graph.input rankings : tensor<6x4x8xf32>
// CHECK-NEXT: graph.input targets : tensor<6x8x!graph.targets>
// CHECK-NEXT: graph.rotary_table {{.*}} -> tensor<6x8x2xf32>
// CHECK-NEXT: graph.embedding {{.*}} -> tensor<6x8x4xbf16>
// CHECK-NEXT: graph.linear_cross_entropy {{.*}} -> (tensor<f32>, tensor<6x8xf32>)

// ENCODER-LABEL: module @shapes_and_precision
// ENCODER-SAME: graph.mesh = #graph.mesh<node = 2, dp = 3, sp = 1, tp = 1>
// ENCODER: graph.input tokens : tensor<6x8xi32>
// ENCODER-NEXT: graph.input mask {bidirectional} :
// ENCODER: graph.embedding {{.*}} -> tensor<6x8x4xf32>
!x = tensor<?x?x4xf32>
!table = tensor<7x4xf32>
!ids = tensor<?x?xi32>
!targets = tensor<?x?x!graph.targets>
module @shapes_and_precision {
  graph.program @forward {
    %table = graph.parameter <"table" [7, 4]> ["vocab", "embed"] : !table
    %norm = graph.parameter <"norm" [4]> ["embed"] : tensor<4xf32>
    %tokens = graph.input tokens : !ids
    %mask = graph.input mask : tensor<?x5x?xi32>
    %rankings = graph.input rankings : tensor<?x4x?xf32>
    %targets = graph.input targets : !targets
    %angles = graph.rotary_table %tokens {frequencies = array<f32: 1.0>} : (!ids) -> tensor<?x?x2xf32>
    %x = graph.embedding %table, %tokens : (!table, !ids) -> !x
    %loss:2 = graph.linear_cross_entropy %x, %table, %targets : (!x, !table, !targets) -> (tensor<f32>, tensor<?x?xf32>)
  }
}

// -----

// CHECK-LABEL: module @each_dropout_has_its_own_salt
// CHECK: graph.dropout {{.*}} salt = 65536
// CHECK-NEXT: graph.dropout {{.*}} salt = 131072
!x = tensor<?x?x4xf32>
!ids = tensor<?x?xi32>
module @each_dropout_has_its_own_salt {
  graph.program @forward {
    %table = graph.parameter <"table" [7, 4]> ["vocab", "embed"] : tensor<7x4xf32>
    %noise = graph.input noise : !ids
    %x = graph.embedding %table, %noise : (tensor<7x4xf32>, !ids) -> !x
    %y = graph.dropout %x, %noise {dropout = 0.1} : (!x, !ids) -> !x
    %z = graph.dropout %y, %noise {dropout = 0.1} : (!x, !ids) -> !x
  }
}

// -----

graph.program @forward {
  // expected-error @+1 {{a forward graph has no shardings, and `?` for just its rows and its sequence, but here is 'tensor<?x8xi32>'}}
  %tokens = graph.input tokens : tensor<?x8xi32>
}

// -----

graph.program @forward {
  // expected-error @+1 {{a forward graph has no shardings}}
  %tokens = graph.input tokens : tensor<?x?xi32, #graph.sharding<[dp, _]>>
}

// -----

// CHECK-LABEL: module @a_rounded_factor
// CHECK: graph.scale {{.*}}factor = 5.050000e+01
// CHECK: graph.scale {{.*}}factor = 5.060000e+01
// ENCODER-LABEL: module @a_rounded_factor
// ENCODER-COUNT-2: graph.scale {{.*}}factor = 5.060000e+01
!x = tensor<?x?x4xf32>
module @a_rounded_factor {
  graph.program @forward {
    %table = graph.parameter <"table" [9, 4]> ["vocab", "embed"] : tensor<9x4xf32>
    %tokens = graph.input tokens : tensor<?x?xi32>
    %x = graph.embedding %table, %tokens : (tensor<9x4xf32>, tensor<?x?xi32>) -> !x
    %y = graph.scale %x {factor = 50.6, rounds_factor} : (!x) -> !x
    %z = graph.scale %x {factor = 50.6} : (!x) -> !x
  }
}

// -----

!table = tensor<1x1099511627776xf32>
graph.program @forward {
  %table = graph.parameter <"table" [1, 1099511627776]> ["vocab", "embed"] : !table
  %tokens = graph.input tokens : tensor<?x?xi32>
  // expected-error @+1 {{a tensor of one micro-batch has over 2^42 elements}}
  %x = graph.embedding %table, %tokens : (!table, tensor<?x?xi32>) -> tensor<?x?x1099511627776xf32>
}

// -----

// expected-error @+1 {{a forward graph holds graph.program @forward and nothing else}}
module {
  graph.program @forward {
  }
  graph.program @update {
  }
}
