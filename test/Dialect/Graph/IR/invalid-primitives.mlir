// RUN: spcc-opt %s --split-input-file --verify-diagnostics

!x = tensor<1x8x4xf32>
graph.variable weight @x : !x
graph.program @arguments {
  %x = graph.read @x : !x
  // expected-error @+1 {{must have an f32 argument for each operand}}
  %y = graph.map %x, %x : (!x, !x) -> !x {
  ^bb0(%a: f32):
    graph.yield %a : f32
  }
}

// -----

!x = tensor<1x8x4xf32>
graph.variable weight @x : !x
graph.program @results {
  %x = graph.read @x : !x
  // expected-error @+1 {{must yield an f32 for each result}}
  %y = graph.map %x : (!x) -> !x {
  ^bb0(%a: f32):
    graph.yield %a, %a : f32, f32
  }
}

// -----

!x = tensor<1x8x4xf32>
graph.variable weight @x : !x
graph.program @unlisted_op {
  %x = graph.read @x : !x
  %y = graph.map %x : (!x) -> !x {
  ^bb0(%a: f32):
    // expected-error @+1 {{cannot be in a map}}
    %r = arith.remf %a, %a : f32
    graph.yield %r : f32
  }
}

// -----

!x = tensor<1x8x4xf32>
graph.variable weight @x : !x
graph.program @double {
  %x = graph.read @x : !x
  %y = graph.map %x : (!x) -> !x {
  ^bb0(%a: f32):
    // expected-error @+1 {{must give an f32 or an i1 in a map}}
    %c = arith.constant 1.0 : f64
    graph.yield %a : f32
  }
}

// -----

!x = tensor<1xf32>
graph.variable weight @x : !x
graph.program @forward {
  %x = graph.read @x : !x
  // expected-error @+1 {{may have at most 15 operands}}
  %y = graph.map %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x, %x
      : (!x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x, !x) -> !x {
  ^bb0(%a: f32):
    graph.yield %a : f32
  }
}

// -----

!x = tensor<1x8x4xf32>
graph.variable weight @x : !x
graph.variable weight @w : tensor<3xf32>
graph.program @no_broadcast {
  %x = graph.read @x : !x
  %w = graph.read @w : tensor<3xf32>
  // expected-error @+1 {{operand #1 must have 4 in dimension 0}}
  %y = graph.map %x, %w : (!x, tensor<3xf32>) -> !x {
  ^bb0(%a: f32, %b: f32):
    graph.yield %a : f32
  }
}

// -----

// A function of the padding would not be zero.
!x = tensor<1x8x5xf32, #graph.sharding<[_, _, tp]>>
module attributes {graph.mesh = #graph.mesh<tp = 2>} {
  graph.variable weight @x : !x
  graph.program @padded {
    %x = graph.read @x : !x
    // expected-error @+1 {{cannot be split in dimension 2}}
    %y = graph.map %x : (!x) -> !x {
    ^bb0(%a: f32):
      graph.yield %a : f32
    }
  }
}

// -----

!x = tensor<1x8x4xf32>
graph.variable weight @x : !x
graph.program @max {
  %x = graph.read @x : !x
  // expected-error @+1 {{must have a result whose last dimension is 1}}
  %y = graph.max %x : (!x) -> !x
}

// -----

!x = tensor<1x8x4xf32>
graph.variable weight @x : !x
graph.program @split {
  %x = graph.read @x : !x
  // expected-error @+1 {{has parts whose last dimensions add up to 8, not 4}}
  %a, %b = graph.split %x : (!x) -> (!x, !x)
}

// -----

!x = tensor<1x8x4xf32>
graph.variable weight @x : !x
graph.program @regroup {
  %x = graph.read @x : !x
  // expected-error @+1 {{must keep the number of a token's features}}
  %y = graph.regroup %x : (!x) -> tensor<1x8x2x3xf32>
}
