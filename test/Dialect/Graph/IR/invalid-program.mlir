// RUN: spcc-opt %s --split-input-file --verify-diagnostics

// Programs, inputs, parameters and variables.

graph.program @p {
  // expected-error @+1 {{must have a sharding with an entry for each dimension}}
  %tokens = graph.input tokens : tensor<1x8xi32, #graph.sharding<[dp]>>
}

// -----

module attributes {graph.mesh = #graph.mesh<dp = 2>} {
  graph.program @p {
    // expected-error @+1 {{the mesh has no axis ep}}
    %tokens = graph.input tokens : tensor<2x8xi32, #graph.sharding<[ep, _]>>
  }
}

// -----

module attributes {graph.mesh = #graph.mesh<tp = 2>} {
  graph.program @p {
    // expected-error @+1 {{a rank's tokens cannot be dealt in 3 equal rounds}}
    %tokens = graph.input tokens : tensor<1x8xi32, #graph.sharding<[_, tp] interleaved 3>>
  }
}

// -----

graph.program @p {
  // expected-error @+1 {{is not an op of the graph dialect}}
  %buffer = plan.buffer activations 16
}

// -----

!mask = tensor<1x5x8xi32>
graph.program @p {
  // expected-error @+1 {{has no attribute 'widow'}}
  %mask = graph.input mask {widow = 4} : !mask
}

// -----

!s = tensor<f32>
graph.variable weight @s : !s
graph.program @p {
  %s = graph.read @s : !s
  graph.output "loss" %s : !s
  // expected-error @+1 {{output "loss" is defined twice}}
  graph.output "loss" %s : !s
}

// -----

!v = tensor<4xf32>
graph.program @p {
  %a = graph.parameter <"w" [4]> ["embed"] : !v
  // expected-error @+1 {{parameter "w" is defined twice. To tie weights, use one value twice.}}
  %b = graph.parameter <"w" [4]> ["embed"] : !v
}

// -----

!v = tensor<4xf32>
graph.program @p {
  %a = graph.parameter <"w" [8]> ["embed"] : !v
  // expected-error @+1 {{disagrees on the shape of "w"}}
  %b = graph.parameter <"w" [2, 4], start = 4> ["embed"] : !v
}

// -----

// Element 4 is in no part.
!v = tensor<4xf32>
graph.program @p {
  %a = graph.parameter <"w" [9]> ["embed"] : !v
  // expected-error @+1 {{must have as many elements as the checkpoint's tensor, alone or with its other parts}}
  %b = graph.parameter <"w" [9], start = 5> ["embed"] : !v
}

// -----

!w = tensor<4x4xf32>
graph.program @p {
  // expected-error @+1 {{must name each of its dimensions}}
  %w = graph.parameter <"w" [4, 4]> ["embed"] : !w
}

// -----

graph.program @p {
  // expected-error @+1 {{must have a number for each dimension}}
  %w = graph.parameter <"w" [4]> ["embed"] : tensor<?xf32>
}

// -----

!mask = tensor<1x5x8xi32>
graph.program @p {
  // expected-error @+1 {{may have a window only as a mask or as is_long, and of at least 1}}
  %mask = graph.input mask {window = 0} : !mask
}

// -----

graph.program @p {
  // expected-error @+1 {{is_long must have a window}}
  %long = graph.input is_long : tensor<1x8xi32>
}

// -----

!ids = tensor<1x8xi32>
graph.program @p {
  // expected-error @+1 {{may have a window only as a mask}}
  %tokens = graph.input tokens {window = 4} : !ids
}

// -----

!ids = tensor<1x8xi32>
graph.program @p {
  // expected-error @+1 {{may have a pad_token only as positions, and of at least 0}}
  %positions = graph.input positions {pad_token = -1} : !ids
}

// -----

!ids = tensor<1x8xi32>
graph.program @p {
  // expected-error @+1 {{may be bidirectional only as a mask}}
  %tokens = graph.input tokens {bidirectional} : !ids
}

// -----

graph.program @p {
  // expected-error @+1 {{tokens must be a tensor<?x?xi32>}}
  %tokens = graph.input tokens : tensor<?x?xf32>
}

// -----

graph.program @p {
  // expected-error @+1 {{mask must be a tensor<?x5x?xi32>}}
  %mask = graph.input mask : tensor<?x?xi32>
}

// -----

graph.program @p {
  // expected-error @+1 {{targets must be a tensor<?x?x!graph.targets>}}
  %targets = graph.input targets : tensor<?x?xi32>
}

// -----

graph.program @p {
  // expected-error @+1 {{rankings must be a tensor<?x4x?xf32>}}
  %rankings = graph.input rankings : tensor<?x3x?xf32>
}

// -----

graph.program @p {
  // expected-error @+1 {{optimizer must be a tensor<8xf32>}}
  %settings = graph.input optimizer : tensor<7xf32>
}

// -----

graph.program @p {
  // expected-error @+1 {{refers to @missing, no variable}}
  graph.clear @missing
}

// -----

!partial = tensor<1x8x4xf32, #graph.sharding<[_, _, _] partial <tp>>>
!x = tensor<1x8x4xf32>
graph.variable gradient @sum : !partial
graph.variable weight @x : !x
graph.program @p {
  %x = graph.read @x : !x
  // expected-error @+1 {{takes @sum as 'tensor<1x8x4xf32>', but it is}}
  graph.accumulate %x into @sum : !x
}

// -----

!v = tensor<4xf32>
!s = tensor<f32>
graph.variable weight @v : !v
graph.variable weight @s : !s
graph.program @p {
  %v = graph.read @v : !v
  %s = graph.read @s : !s
  %settings = graph.input optimizer : tensor<8xf32>
  // expected-error @+1 {{rounds its weights to a variable or to its result, not both}}
  %new = graph.adamw %v, %s, %settings {master = @v, first_moment = @v, second_moment = @v, rounded = @v}
      : !v, !s, tensor<8xf32> -> !v
}

// -----

// expected-error @+1 {{must have a number for each dimension}}
graph.variable weight @x : tensor<?xf32>

// -----

// expected-error @+1 {{must have a sharding with an entry for each dimension}}
graph.variable weight @x : tensor<4xf32, #graph.sharding<[dp, _]>>

// -----

!x = tensor<1x8x4xf32>
graph.program @p {
  %x = graph.parameter <"x" [32]> ["a", "b", "c"] : !x
  // expected-error @+1 {{is on the host, where only graph.fetch can read it}}
  %host = graph.offload %x : !x
  graph.output "x" %host : !x
}

// -----

!x = tensor<1x8x4xf32>
graph.program @p {
  %x = graph.parameter <"x" [32]> ["a", "b", "c"] : !x
  // expected-error @+1 {{must read the result of a graph.offload}}
  %back = graph.fetch %x : !x
}
