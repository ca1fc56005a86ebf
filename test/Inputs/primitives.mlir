// A model that uses every primitive, and every way to broadcast and to sum.
// harness/primitives.py has it in PyTorch.

!ids = tensor<?x?xi32>
!mask = tensor<?x5x?xi32>
!targets = tensor<?x?x!graph.targets>
!x = tensor<?x?x44xf32>
!one = tensor<?x?x1xf32>
!heads = tensor<?x?x4x16xf32>
!halves = tensor<?x?x4x8xf32>
!projection = tensor<4x16x44xf32>
!units = tensor<?x?x600xf32>
!scores = tensor<?x?x5xf32>

graph.program @forward {
  %tokens = graph.input tokens : !ids
  %positions = graph.input positions : !ids
  %mask = graph.input mask : !mask
  %targets = graph.input targets : !targets
  %table = graph.parameter <"embed" [67, 44]> ["vocab", "embed"] : tensor<67x44xf32>
  %x = graph.embedding %table, %tokens : (tensor<67x44xf32>, !ids) -> !x

  // An RMS norm, whose weight is a function of a parameter.
  %logGain = graph.parameter <"log_gain" [44]> ["embed"] : tensor<44xf32>
  %gain = graph.map %logGain : (tensor<44xf32>) -> tensor<44xf32> {
  ^bb0(%a: f32):
    %r = math.exp %a : f32
    graph.yield %r : f32
  }
  %squares = graph.map %x : (!x) -> !x {
  ^bb0(%a: f32):
    %r = arith.mulf %a, %a : f32
    graph.yield %r : f32
  }
  %total = graph.sum %squares : (!x) -> !one
  %normed = graph.map %x, %total, %gain : (!x, !one, tensor<44xf32>) -> !x {
  ^bb0(%a: f32, %t: f32, %g: f32):
    %width = arith.constant 44.0 : f32
    %mean = arith.divf %t, %width : f32
    %scale = math.rsqrt %mean : f32
    %unit = arith.mulf %a, %scale : f32
    %r = arith.mulf %unit, %g : f32
    graph.yield %r : f32
  }

  %wq = graph.parameter <"query" [64, 44]> ["heads", "size", "embed"] : !projection
  %wk = graph.parameter <"key" [64, 44]> ["heads", "size", "embed"] : !projection
  %wv = graph.parameter <"value" [64, 44]> ["heads", "size", "embed"] : !projection
  %wg = graph.parameter <"gate" [64, 44]> ["heads", "size", "embed"] : !projection
  %q = graph.linear %normed, %wq : (!x, !projection) -> !heads
  %k = graph.linear %normed, %wk : (!x, !projection) -> !heads
  %v = graph.linear %normed, %wv : (!x, !projection) -> !heads
  %gate = graph.linear %normed, %wg : (!x, !projection) -> !heads

  // Queries are shifted by their sum over all heads, and scaled by position.
  %wide = graph.parameter <"query_gain" [64]> ["heads", "size"] : tensor<4x16xf32>
  %all = graph.sum %q : (!heads) -> tensor<?x?x1x1xf32>
  %queries = graph.map %q, %all, %wide, %positions : (!heads, tensor<?x?x1x1xf32>, tensor<4x16xf32>, !ids) -> !heads {
  ^bb0(%a: f32, %t: f32, %w: f32, %p: f32):
    %share = arith.constant 0.0625 : f32
    %shifted = math.fma %t, %share, %a : f32
    %late = math.log1p %p : f32
    %factor = arith.addf %w, %late : f32
    %r = arith.mulf %shifted, %factor : f32
    graph.yield %r : f32
  }

  // Keys lose half their sum over the heads, and RoPE turns half of each.
  %common = graph.sum %k : (!heads) -> tensor<?x?x1x16xf32>
  %own = graph.map %k, %common : (!heads, tensor<?x?x1x16xf32>) -> !heads {
  ^bb0(%a: f32, %c: f32):
    %minusHalf = arith.constant -0.5 : f32
    %r = math.fma %c, %minusHalf, %a : f32
    graph.yield %r : f32
  }
  %angles = graph.rotary_table %positions {frequencies = array<f32: 1.0, 0.1, 0.01, 0.001>} : (!ids) -> tensor<?x?x8xf32>
  %first, %second = graph.split %own : (!heads) -> (!halves, !halves)
  %turned = graph.rope %first, %angles : (!halves, tensor<?x?x8xf32>) -> !halves
  %keys = graph.concat %turned, %second : (!halves, !halves) -> !heads

  // Values have a weight for each head, and one for each place in a head.
  %byHead = graph.parameter <"head_gain" [4]> ["heads", "one"] : tensor<4x1xf32>
  %byPlace = graph.parameter <"place_shift" [16]> ["size"] : tensor<16xf32>
  %values = graph.map %v, %byHead, %byPlace : (!heads, tensor<4x1xf32>, tensor<16xf32>) -> !heads {
  ^bb0(%a: f32, %h: f32, %p: f32):
    %r = math.fma %a, %h, %p : f32
    graph.yield %r : f32
  }

  %attended = graph.attention %queries, %keys, %values, %mask {scale = 0.03} : (!heads, !heads, !heads, !mask) -> !heads
  %gated = "graph.map"(%attended, %gate) ({
  ^bb0(%a: f32, %g: f32):
    %t = math.tanh %g : f32
    %r = arith.mulf %t, %a : f32
    "graph.yield"(%r) : (f32) -> ()
  }) : (!heads, !heads) -> !heads
  %flat = graph.regroup %gated : (!heads) -> tensor<?x?x64xf32>
  %wo = graph.parameter <"mix" [44, 64]> ["embed", "mlp"] : tensor<44x64xf32>
  %mixed = graph.linear %flat, %wo : (tensor<?x?x64xf32>, tensor<44x64xf32>) -> !x
  %half = graph.scale %mixed {factor = 0.5} : (!x) -> !x
  %y = graph.add %x, %half : (!x, !x) -> !x

  // An MLP whose activation has one parameter.
  %wu = graph.parameter <"up" [600, 44]> ["mlp", "embed"] : tensor<600x44xf32>
  %bu = graph.parameter <"up_bias" [600]> ["mlp"] : tensor<600xf32>
  %rate = graph.parameter <"rate" [1]> ["one"] : tensor<1xf32>
  %wd = graph.parameter <"down" [44, 600]> ["embed", "mlp"] : tensor<44x600xf32>
  %up = graph.linear %y, %wu : (!x, tensor<600x44xf32>) -> !units
  %biased = graph.add_bias %up, %bu : (!units, tensor<600xf32>) -> !units
  %active = graph.map %biased, %rate : (!units, tensor<1xf32>) -> !units {
  ^bb0(%a: f32, %k0: f32):
    %angle = arith.mulf %a, %k0 : f32
    %wave = math.sin %angle : f32
    %r = arith.addf %a, %wave : f32
    graph.yield %r : f32
  }
  %down = graph.linear %active, %wd : (!units, tensor<44x600xf32>) -> !x

  // The MLP is weighted by the second of five scores, after a softmax.
  %wr = graph.parameter <"router" [5, 44]> ["choices", "embed"] : tensor<5x44xf32>
  %scores = graph.linear %y, %wr : (!x, tensor<5x44xf32>) -> !scores
  %top = graph.max %scores : (!scores) -> !one
  %odds = graph.map %scores, %top : (!scores, !one) -> !scores {
  ^bb0(%a: f32, %t: f32):
    %below = arith.subf %a, %t : f32
    %r = math.exp %below : f32
    graph.yield %r : f32
  }
  %allOdds = graph.sum %odds : (!scores) -> !one
  %before, %chosen, %after = graph.split %odds : (!scores) -> (!one, !one, tensor<?x?x3xf32>)
  %z = graph.map %y, %down, %chosen, %allOdds, %top : (!x, !x, !one, !one, !one) -> !x {
  ^bb0(%a: f32, %d: f32, %c: f32, %s: f32, %t: f32):
    %share = arith.divf %c, %s : f32
    %sum = math.fma %d, %share, %a : f32
    %r = arith.addf %sum, %t : f32
    graph.yield %r : f32
  }

  %low, %high = graph.split %z : (!x) -> (tensor<?x?x13xf32>, tensor<?x?x31xf32>)
  %swapped = graph.concat %high, %low : (tensor<?x?x31xf32>, tensor<?x?x13xf32>) -> !x
  %loss, %losses = graph.linear_cross_entropy %swapped, %table, %targets : (!x, tensor<67x44xf32>, !targets) -> (tensor<f32>, tensor<?x?xf32>)
  graph.output "loss" %loss : tensor<f32>
}
