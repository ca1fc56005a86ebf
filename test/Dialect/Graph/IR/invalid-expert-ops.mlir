// RUN: spcc-opt %s --split-input-file --verify-diagnostics

graph.variable weight @s : tensor<1x8x6xf32>
graph.program @groups {
  %s = graph.read @s : tensor<1x8x6xf32>
  // expected-error @+1 {{must have from 1 to 32 equal groups, each of two experts or more}}
  %c = graph.top_k %s {groups = 4} : (tensor<1x8x6xf32>) -> tensor<1x8x2xi32>
}

// -----

graph.variable weight @s : tensor<1x8x6xf32>
graph.program @top_groups {
  %s = graph.read @s : tensor<1x8x6xf32>
  // expected-error @+1 {{must have top_groups from 1 to groups}}
  %c = graph.top_k %s {groups = 2, top_groups = 3} : (tensor<1x8x6xf32>) -> tensor<1x8x2xi32>
}

// -----

graph.variable weight @s : tensor<1x8x6xf32>
graph.program @k {
  %s = graph.read @s : tensor<1x8x6xf32>
  // expected-error @+1 {{must choose from 1 to 3 experts}}
  %c = graph.top_k %s {groups = 2} : (tensor<1x8x6xf32>) -> tensor<1x8x4xi32>
}

// -----

graph.variable weight @s : tensor<1x8x6xf32>
graph.variable weight @v : tensor<1x8x4xf32>
graph.program @other_experts {
  %s = graph.read @s : tensor<1x8x6xf32>
  %v = graph.read @v : tensor<1x8x4xf32>
  %c = graph.top_k %s : (tensor<1x8x6xf32>) -> tensor<1x8x2xi32>
  // expected-error @+1 {{has 4 experts, but choices among 6}}
  %w = graph.take %v, %c : (tensor<1x8x4xf32>, tensor<1x8x2xi32>) -> tensor<1x8x2xf32>
}

// -----

!x = tensor<1x8x4xf32>
!c = tensor<1x8x4xi32>
graph.variable weight @x : !x
graph.program @parts {
  %x = graph.read @x : !x
  %c = graph.top_k %x : (!x) -> !c
  %u = graph.parameter <"u" [4, 18, 4]> ["experts", "parts", "mlp", "embed"] : tensor<4x3x6x4xf32>
  %d = graph.parameter <"d" [4, 4, 6]> ["experts", "embed", "mlp"] : tensor<4x4x6xf32>
  // expected-error @+1 {{must have a gate_up of [experts, 2, mlp, embed]}}
  %y = graph.experts %x, %c, %x, %u, %d : (!x, !c, !x, tensor<4x3x6x4xf32>, tensor<4x4x6xf32>) -> !x
}

// -----

!x = tensor<1x8x4xf32>
!c = tensor<1x8x4xi32>
graph.variable weight @x : !x
graph.program @limit {
  %x = graph.read @x : !x
  %c = graph.top_k %x : (!x) -> !c
  %u = graph.parameter <"u" [4, 12, 4]> ["experts", "parts", "mlp", "embed"] : tensor<4x2x6x4xf32>
  %d = graph.parameter <"d" [4, 4, 6]> ["experts", "embed", "mlp"] : tensor<4x4x6xf32>
  // expected-error @+1 {{must have a positive limit and an alpha, or neither}}
  %y = graph.experts %x, %c, %x, %u, %d {limit = 7.0} : (!x, !c, !x, tensor<4x2x6x4xf32>, tensor<4x4x6xf32>) -> !x
}

// -----

// Each rank would send the same tokens, and the gradients would count them twice.
!x = tensor<1x8x4xf32>
!c = tensor<1x8x4xi32>
!u = tensor<4x2x6x4xf32, #graph.sharding<[sp, _, _, _]>>
!d = tensor<4x4x6xf32, #graph.sharding<[sp, _, _]>>
module attributes {graph.mesh = #graph.mesh<sp = 2>} {
  graph.variable weight @x : !x
  graph.program @whole_tokens {
    %x = graph.read @x : !x
    %c = graph.top_k %x : (!x) -> !c
    %u = graph.parameter <"u" [4, 12, 4]> ["experts", "parts", "mlp", "embed"] : !u
    %d = graph.parameter <"d" [4, 4, 6]> ["experts", "embed", "mlp"] : !d
    // expected-error @+1 {{has its experts split over sp, but not its tokens}}
    %y = graph.experts %x, %c, %x, %u, %d : (!x, !c, !x, !u, !d) -> !x
  }
}

// -----

graph.variable weight @s : tensor<1x8x6xf32>
graph.program @factor {
  %s = graph.read @s : tensor<1x8x6xf32>
  %c = graph.top_k %s : (tensor<1x8x6xf32>) -> tensor<1x8x2xi32>
  // expected-error @+1 {{must have a factor of at least 0}}
  %l = graph.router_loss %s, %c {factor = -1.0} : (tensor<1x8x6xf32>, tensor<1x8x2xi32>) -> tensor<f32>
}

// -----

graph.program @no_router {
  // expected-error @+1 {{must have 2 operands}}
  %l = graph.router_loss {factor = 1.0} : () -> tensor<f32>
}

// -----

graph.program @row_weights {
  // expected-error @+1 {{row_weights must be a tensor<?x1xf32>}}
  %w = graph.input row_weights : tensor<2x8xf32>
}

// -----

!x = tensor<1x8x4xf32>
!c = tensor<1x8x4xi32>
graph.variable weight @x : !x
graph.program @two_units {
  %x = graph.read @x : !x
  %c = graph.top_k %x : (!x) -> !c
  %u = graph.parameter <"u" [4, 12, 4]> ["experts", "parts", "mlp", "embed"] : tensor<4x2x6x4xf32>
  %d = graph.parameter <"d" [4, 4, 6]> ["experts", "embed", "mlp"] : tensor<4x4x6xf32>
  // expected-error @+1 {{cannot have both a limit and geglu}}
  %y = graph.experts %x, %c, %x, %u, %d {limit = 7.0, alpha = 1.0, geglu} : (!x, !c, !x, tensor<4x2x6x4xf32>, tensor<4x4x6xf32>) -> !x
}
