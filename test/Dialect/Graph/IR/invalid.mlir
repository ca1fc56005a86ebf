// RUN: spcc-opt %s --split-input-file --verify-diagnostics

!partial = tensor<1x8x4xf32, #graph.sharding<[_, _, _] partial <tp>>>
graph.variable weight @x : !partial
graph.program @p {
  %x = graph.read @x : !partial
  // expected-error @+1 {{operand #0 is a partial sum, and the op is not linear in it}}
  %y = graph.swiglu %x, %x : (!partial, !partial) -> !partial
}

// -----

graph.program @p {
  %x = graph.parameter <"x" [32]> ["a", "b", "c"] : tensor<1x8x4xf32>
  %w = graph.parameter <"w" [6, 5]> ["mlp", "embed"] : tensor<6x5xf32>
  // expected-error @+1 {{operand #1 must have 4 in dimension 1}}
  %y = graph.linear %x, %w : (tensor<1x8x4xf32>, tensor<6x5xf32>) -> tensor<1x8x6xf32>
}

// -----

!x = tensor<1x8x4xf32, #graph.sharding<[_, _, tp]>>
!w = tensor<6x4xf32, #graph.sharding<[_, tp]>>
graph.program @p {
  %x = graph.parameter <"x" [32]> ["a", "b", "c"] : !x
  %w = graph.parameter <"w" [6, 4]> ["embed", "mlp"] : !w
  // expected-error @+1 {{result #0 must be a partial sum over just the axes that the op sums over}}
  %y = graph.linear %x, %w : (!x, !w) -> tensor<1x8x6xf32>
}

// -----

!split = tensor<1x8x4xf32, #graph.sharding<[_, sp, _]>>
graph.program @p {
  %x = graph.parameter <"x" [32]> ["a", "b", "c"] : !split
  %y = graph.parameter <"y" [32]> ["a", "b", "c"] : tensor<1x8x4xf32>
  // expected-error @+1 {{operand #1 is not split like the operands before it}}
  %z = graph.add %x, %y : (!split, tensor<1x8x4xf32>) -> !split
}

// -----

!heads = tensor<1x8x2x4xf32, #graph.sharding<[_, sp, _, _]>>
module attributes {graph.mesh = #graph.mesh<dp = 1, sp = 2, tp = 1>} {
  graph.program @p {
    %x = graph.parameter <"x" [64]> ["a", "b", "c", "d"] : !heads
    %mask = graph.input mask : tensor<1x5x8xi32>
    // expected-error @+1 {{operand #0 cannot be split in dimension 1}}
    %y = graph.attention %x, %x, %x, %mask {scale = 0.5} : (!heads, !heads, !heads, tensor<1x5x8xi32>) -> !heads
  }
}

// -----

!heads = tensor<1x8x2x4xf32, #graph.sharding<[_, _, sp, _]>>
module attributes {graph.mesh = #graph.mesh<dp = 1, sp = 2, tp = 1>} {
  graph.program @p {
    %x = graph.parameter <"x" [64]> ["a", "b", "c", "d"] : !heads
    %mask = graph.input mask : tensor<1x5x8xi32>
    // expected-error @+1 {{has query head 1 and KV head 0 on different ranks}}
    %y:2 = graph.flash_mask %x, %x, %x, %mask {scale = 0.5, kv_heads = array<i32: 0, 0>}
        : (!heads, !heads, !heads, tensor<1x5x8xi32>) -> (!heads, tensor<1x2x8xf32, #graph.sharding<[_, sp, _]>>)
  }
}

// -----

!both = tensor<1x8xi32, #graph.sharding<[_, sp*tp]>>
graph.program @p {
  %x = graph.input tokens : !both
  // expected-error @+1 {{moves axes that are not the fastest of dimension 1}}
  %y = graph.all_gather %x over <sp> from 1 : !both to tensor<1x8xi32, #graph.sharding<[_, tp]>>
}

// -----

graph.program @p {
  %x = graph.parameter <"x" [4]> ["a"] : tensor<4xf32>
  // expected-error @+1 {{sums over an axis that is not partial}}
  %y = graph.all_reduce %x over <dp> : tensor<4xf32> to tensor<4xf32>
}

// -----

// expected-error @+1 {{a sharding uses tp twice}}
graph.variable weight @x : tensor<4xf32, #graph.sharding<[tp] partial <tp>>>

// -----

graph.variable gradient @x : tensor<4xf32, #graph.sharding<[_] partial <dp>>>
graph.program @p {
  %x = graph.parameter <"x" [4]> ["a"] : tensor<4xf32>
  // expected-error @+1 {{takes @x as 'tensor<4xf32>', but it is}}
  graph.accumulate %x into @x : tensor<4xf32>
}

// -----

graph.program @p {
  %x = graph.parameter <"x" [4]> ["a"] : tensor<4xf32>
  // expected-error @+1 {{parameter "x" is defined twice}}
  %y = graph.parameter <"x" [4]> ["a"] : tensor<4xf32>
}

// -----

graph.program @p {
  // expected-error @+1 {{must have as many elements as the checkpoint's tensor}}
  %x = graph.parameter <"x" [5]> ["a"] : tensor<4xf32>
}

// -----

graph.program @p {
  // expected-error @+1 {{mask must be a tensor<?x5x?xi32>}}
  %x = graph.input mask : tensor<?x?xi32>
}
