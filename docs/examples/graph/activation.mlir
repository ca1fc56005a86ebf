// An MLP on bytes, with an activation that no kernel was written for:
// gate * tanh(softplus(rate * gate)) * up, where each unit learns its rate.

!ids = tensor<?x?xi32>
!targets = tensor<?x?x!graph.targets>
!stream = tensor<?x?x48xf32>
!units = tensor<?x?x96xf32>

graph.program @forward {
  %tokens = graph.input tokens : !ids
  %targets = graph.input targets : !targets
  %table = graph.parameter <"embed.weight" [256, 48], deviation = 0.1> ["vocab", "embed"] : tensor<256x48xf32>
  %x = graph.embedding %table, %tokens : (tensor<256x48xf32>, !ids) -> !stream

  %wg = graph.parameter <"gate.weight" [96, 48], deviation = 0.1> ["mlp", "embed"] : tensor<96x48xf32>
  %wu = graph.parameter <"up.weight" [96, 48], deviation = 0.1> ["mlp", "embed"] : tensor<96x48xf32>
  %rate = graph.parameter <"rate" [96], mean = 1.0> ["mlp"] : tensor<96xf32>
  %gate = graph.linear %x, %wg : (!stream, tensor<96x48xf32>) -> !units
  %up = graph.linear %x, %wu : (!stream, tensor<96x48xf32>) -> !units

  %active = graph.map %gate, %up, %rate : (!units, !units, tensor<96xf32>) -> !units {
  ^bb0(%g: f32, %u: f32, %k: f32):
    %scaled = arith.mulf %g, %k : f32
    %power = math.exp %scaled : f32
    %softplus = math.log1p %power : f32
    %share = math.tanh %softplus : f32
    %mish = arith.mulf %g, %share : f32
    %result = arith.mulf %mish, %u : f32
    graph.yield %result : f32
  }

  %wd = graph.parameter <"down.weight" [48, 96], deviation = 0.1> ["embed", "mlp"] : tensor<48x96xf32>
  %y = graph.linear %active, %wd : (!units, tensor<48x96xf32>) -> !stream
  %loss, %losses = graph.linear_cross_entropy %y, %table, %targets : (!stream, tensor<256x48xf32>, !targets) -> (tensor<f32>, tensor<?x?xf32>)
  graph.output "loss" %loss : tensor<f32>
}
