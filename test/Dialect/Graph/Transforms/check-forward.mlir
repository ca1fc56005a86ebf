// RUN: spcc-opt %s --graph-check-forward --split-input-file --verify-diagnostics

// The smallest graph that can be trained passes, with a slot's losses as an extra output.
!x = tensor<?x?x4xf32>
!w = tensor<7x4xf32>
!targets = tensor<?x?x!graph.targets>
graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
  %tokens = graph.input tokens : tensor<?x?xi32>
  %targets = graph.input targets : !targets
  %x = graph.embedding %w, %tokens {padding_index = 6} : (!w, tensor<?x?xi32>) -> !x
  %loss, %slots = graph.linear_cross_entropy %x, %w, %targets : (!x, !w, !targets) -> (tensor<f32>, tensor<?x?xf32>)
  graph.output "loss" %loss : tensor<f32>
  graph.output "slot_losses" %slots : tensor<?x?xf32>
}

// -----

// Only @forward is checked.
graph.program @other {
  %settings = graph.input optimizer : tensor<8xf32>
}

// -----

graph.program @forward {
  %x = graph.parameter <"x" [1]> [] : tensor<f32>
  // expected-error @+1 {{'graph.sqrt' op is the compiler's own, and has no place in a forward graph}}
  %y = graph.sqrt %x : (tensor<f32>) -> tensor<f32>
}

// -----

graph.program @forward {
  // expected-error @+1 {{is the compiler's own}}
  %w = graph.parameter <"w" [4]> ["embed"] {group = "w"} : tensor<4xf32>
}

// -----

graph.program @forward {
  // expected-error @+1 {{is the compiler's own}}
  %settings = graph.input optimizer : tensor<8xf32>
}

// -----

graph.program @forward {
  // expected-error @+1 {{is the compiler's own}}
  %mask = graph.input mask {bidirectional} : tensor<?x5x?xi32>
}

// -----

graph.program @forward {
  %x = graph.parameter <"x" [1]> [] : tensor<f32>
  // expected-error @+1 {{is the compiler's own}}
  graph.output "bucket" %x {members = []} : tensor<f32>
}

// -----

graph.program @forward {
  // expected-error @+1 {{has a name that safetensors keeps for itself}}
  %w = graph.parameter <"__metadata__" [4]> ["embed"] : tensor<4xf32>
}

// -----

// A type may split the rows or the columns of a stored matrix, but not swap them.
graph.program @forward {
  %rows = graph.parameter <"rows" [6, 4]> ["heads", "size", "embed"] : tensor<2x3x4xf32>
  %columns = graph.parameter <"columns" [4, 6]> ["embed", "heads", "size"] : tensor<4x2x3xf32>
  %declared = graph.parameter <"declared" [4, 6], transposed = true> ["mlp", "embed"] : tensor<6x4xf32>
  // expected-error @+1 {{has a type that does not end in the checkpoint's 6 columns}}
  %swapped = graph.parameter <"swapped" [4, 6]> ["mlp", "embed"] : tensor<6x4xf32>
}

// -----

graph.program @forward {
  %w = graph.parameter <"w" [4]> ["embed"] : tensor<4xf32>
  // expected-error @+1 {{must be a scalar, or tensor<?x?xf32> under the name slot_losses or rewards}}
  graph.output "weights" %w : tensor<4xf32>
}

// -----

!x = tensor<1x1x4xf32>
graph.program @forward {
  %x = graph.parameter <"x" [4]> ["a", "b", "embed"] : !x
  %w = graph.parameter <"w" [4]> ["embed"] : tensor<4xf32>
  // expected-error @+1 {{must have an epsilon of at least 0}}
  %y = graph.rms_norm %x, %w {epsilon = -1.0} : (!x, tensor<4xf32>) -> !x
}

// -----

graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : tensor<7x4xf32>
  %tokens = graph.input tokens : tensor<?x?xi32>
  // expected-error @+1 {{has a padding_index outside its table}}
  %x = graph.embedding %w, %tokens {padding_index = 7} : (tensor<7x4xf32>, tensor<?x?xi32>) -> tensor<?x?x4xf32>
}

// -----

!s = tensor<f32>
!slots = tensor<1x8xf32>
graph.program @forward {
  %scores = graph.parameter <"scores" [8]> ["a", "b"] : !slots
  %rankings = graph.input rankings : tensor<1x4x8xf32>
  // expected-error @+1 {{is for --task reward or dpo, not lm}}
  %loss:4 = graph.ranking_loss %scores, %rankings : (!slots, tensor<1x4x8xf32>) -> (!s, !s, !s, !slots)
}

// -----

// An input that nothing reads does not count.
// expected-error @+1 {{for --task lm, @forward must use the input tokens}}
graph.program @forward {
  %tokens = graph.input tokens : tensor<?x?xi32>
}

// -----

graph.program @forward {
  %w = graph.parameter <"w" [8, 4]> ["heads", "size", "embed"] : tensor<2x4x4xf32>
  // expected-error @+1 {{cannot take a parameter of more than two dimensions}}
  %sums = graph.sum %w : (tensor<2x4x4xf32>) -> tensor<2x4x1xf32>
}

// -----

graph.program @forward {
  %positions = graph.input positions : tensor<?x?xi32>
  %x = graph.rotary_table %positions {frequencies = array<f32: 1.0>} : (tensor<?x?xi32>) -> tensor<?x?x2xf32>
  // expected-error @+1 {{cannot sum over tokens}}
  %sums = graph.sum %x : (tensor<?x?x2xf32>) -> tensor<2xf32>
}

// -----

graph.program @forward {
  // expected-error @+1 {{is a buffer, and so must be frozen}}
  %w = graph.parameter <"bias" [4], buffer = true> ["routes"] : tensor<4xf32>
}

// -----

!x = tensor<?x?x16xf32>
!w = tensor<16x16xf32>
graph.program @forward {
  %ids = graph.input tokens : tensor<?x?xi32>
  %table = graph.parameter <"t" [16, 16]> ["vocab", "embed"] : !w
  %w = graph.parameter <"w" [16, 16]> ["mlp", "embed"] : !w
  %x = graph.embedding %table, %ids : (!w, tensor<?x?xi32>) -> !x
  // expected-error @+1 {{is the compiler's own}}
  %y = graph.linear %x, %w {fp8} : (!x, !w) -> !x
}
