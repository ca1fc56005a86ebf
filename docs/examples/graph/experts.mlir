// A decoder block whose MLP is a mixture of 12 experts, of which each token takes
// 3. The router's scores are a softmax. It reads bytes.

!ids = tensor<?x?xi32>
!mask = tensor<?x5x?xi32>
!targets = tensor<?x?x!graph.targets>
!stream = tensor<?x?x48xf32>
!heads = tensor<?x?x4x8xf32>
!scores = tensor<?x?x12xf32>
!one = tensor<?x?x1xf32>
!choices = tensor<?x?x3xi32>
!weights = tensor<?x?x3xf32>
!vector = tensor<48xf32>
!projection = tensor<4x8x48xf32>
!gate_up = tensor<12x2x16x48xf32>
!down = tensor<12x48x16xf32>

graph.program @forward {
  %tokens = graph.input tokens : !ids
  %mask = graph.input mask : !mask
  %targets = graph.input targets : !targets

  %table = graph.parameter <"embed.weight" [256, 48], deviation = 0.5> ["vocab", "embed"] : tensor<256x48xf32>
  %x = graph.embedding %table, %tokens : (tensor<256x48xf32>, !ids) -> !stream

  // Attention.
  %wq = graph.parameter <"query.weight" [32, 48], deviation = 0.1> ["heads", "size", "embed"] : !projection
  %wk = graph.parameter <"key.weight" [32, 48], deviation = 0.1> ["kv_heads", "size", "embed"] : !projection
  %wv = graph.parameter <"value.weight" [32, 48], deviation = 0.1> ["kv_heads", "size", "embed"] : !projection
  %wo = graph.parameter <"mix.weight" [48, 32], deviation = 0.1> ["embed", "heads", "size"] : tensor<48x4x8xf32>
  %q = graph.linear %x, %wq : (!stream, !projection) -> !heads
  %k = graph.linear %x, %wk : (!stream, !projection) -> !heads
  %v = graph.linear %x, %wv : (!stream, !projection) -> !heads
  %heads = graph.attention %q, %k, %v, %mask {scale = 0.35} : (!heads, !heads, !heads, !mask) -> !heads
  %mixed = graph.linear %heads, %wo : (!heads, tensor<48x4x8xf32>) -> !stream
  %y = graph.add %x, %mixed : (!stream, !stream) -> !stream
  %gain = graph.parameter <"norm.weight" [48], mean = 1.0> ["embed"] : !vector
  %normed = graph.rms_norm %y, %gain {epsilon = 1.0e-5} : (!stream, !vector) -> !stream

  // The router.
  %wr = graph.parameter <"router.weight" [12, 48], deviation = 0.1> ["routes", "embed"] : tensor<12x48xf32>
  %logits = graph.linear %normed, %wr : (!stream, tensor<12x48xf32>) -> !scores
  %powers = graph.map %logits : (!scores) -> !scores {
  ^bb0(%logit: f32):
    %power = math.exp %logit : f32
    graph.yield %power : f32
  }
  %total = graph.sum %powers : (!scores) -> !one
  %scores = graph.map %powers, %total : (!scores, !one) -> !scores {
  ^bb0(%power: f32, %all: f32):
    %share = arith.divf %power, %all : f32
    graph.yield %share : f32
  }
  %choices = graph.top_k %scores : (!scores) -> !choices
  %weights = graph.take %scores, %choices : (!scores, !choices) -> !weights

  // The experts.
  %gate_up = graph.parameter <"experts.gate_up" [12, 32, 48], deviation = 0.1> ["experts", "parts", "mlp", "embed"] : !gate_up
  %down = graph.parameter <"experts.down" [12, 48, 16], deviation = 0.1> ["experts", "embed", "mlp"] : !down
  %routed = graph.experts %normed, %choices, %weights, %gate_up, %down
      : (!stream, !choices, !weights, !gate_up, !down) -> !stream
  %z = graph.add %y, %routed : (!stream, !stream) -> !stream

  %head = graph.parameter <"head.weight" [256, 48], deviation = 0.1> ["vocab", "embed"] : tensor<256x48xf32>
  %loss, %losses = graph.linear_cross_entropy %z, %head, %targets
      : (!stream, tensor<256x48xf32>, !targets) -> (tensor<f32>, tensor<?x?xf32>)
  %balance = graph.router_loss %scores, %choices {factor = 0.1} : (!scores, !choices) -> tensor<f32>
  graph.output "loss" %loss : tensor<f32>
  graph.output "slot_losses" %losses : tensor<?x?xf32>
  graph.output "router_loss" %balance : tensor<f32>
}
