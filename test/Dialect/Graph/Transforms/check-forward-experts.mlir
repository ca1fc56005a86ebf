// RUN: spcc-opt %s --graph-check-forward --split-input-file --verify-diagnostics

!x = tensor<?x?x4xf32>
!ids = tensor<?x?xi32>
graph.program @forward {
  %ids = graph.input is_token : !ids
  %table = graph.parameter <"t" [2, 4]> ["vocab", "embed"] : tensor<2x4xf32>
  %x = graph.embedding %table, %ids : (tensor<2x4xf32>, !ids) -> !x
  // expected-error @+1 {{is the compiler's own}}
  %c = graph.top_k %x, %ids : (!x, !ids) -> tensor<?x?x2xi32>
}

// -----

!x = tensor<?x?x4xf32>
!ids = tensor<?x?xi32>
!mask = tensor<?x5x?xi32>
graph.program @forward {
  %ids = graph.input tokens : !ids
  %mask = graph.input mask : !mask
  %table = graph.parameter <"t" [2, 4]> ["vocab", "embed"] : tensor<2x4xf32>
  %x = graph.embedding %table, %ids : (tensor<2x4xf32>, !ids) -> !x
  %c = graph.top_k %x : (!x) -> tensor<?x?x2xi32>
  %d = graph.parameter <"d" [4, 4, 4]> ["experts", "embed", "mlp"] : tensor<4x4x4xf32>
  %u = graph.parameter <"u" [4, 8, 4]> ["experts", "parts", "mlp", "embed"] : tensor<4x2x4x4xf32>
  %w = graph.take %x, %c : (!x, tensor<?x?x2xi32>) -> tensor<?x?x2xf32>
  // expected-error @+1 {{must have parameters that only experts use as its matrices and biases}}
  %y = graph.experts %x, %c, %w, %u, %d
      : (!x, tensor<?x?x2xi32>, tensor<?x?x2xf32>, tensor<4x2x4x4xf32>, tensor<4x4x4xf32>) -> !x
  %z = graph.linear %x, %d : (!x, tensor<4x4x4xf32>) -> tensor<?x?x4x4xf32>
}

// -----

// A mask is the only other tensor of integers with three dimensions.
graph.program @forward {
  %mask = graph.input mask : tensor<2x5x4xi32>
  %x = graph.parameter <"x" [40]> ["a", "b", "c"] : tensor<2x5x4xf32>
  // expected-error @+1 {{must have choices from a graph.top_k}}
  %w = graph.take %x, %mask : (tensor<2x5x4xf32>, tensor<2x5x4xi32>) -> tensor<2x5x4xf32>
}

// -----

!heads = tensor<1x4x2x2xf32>
graph.program @forward {
  %x = graph.parameter <"x" [20]> ["a", "b", "c"] : tensor<1x5x4xf32>
  %q = graph.parameter <"q" [16]> ["a", "b", "c", "d"] : !heads
  %c = graph.top_k %x : (tensor<1x5x4xf32>) -> tensor<1x5x4xi32>
  // expected-error @+1 {{cannot take a router's choices}}
  %y = graph.attention %q, %q, %q, %c {scale = 1.0} : (!heads, !heads, !heads, tensor<1x5x4xi32>) -> !heads
}
