// SimPO with an SFT term, for --task dpo. An answer's reward is --beta times its
// mean log-probability, and needs no reference model. The model is a small MLP on
// bytes: to use another, put these last lines after its hidden state.

!ids = tensor<?x?xi32>
!targets = tensor<?x?x!graph.targets>
!rankings = tensor<?x4x?xf32>
!stream = tensor<?x?x48xf32>
!values = tensor<?x?x1xf32>
!slots = tensor<?x?xf32>
!scalar = tensor<f32>

graph.program @forward {
  %tokens = graph.input tokens : !ids
  %table = graph.parameter <"embed.weight" [256, 48], deviation = 0.3> ["vocab", "embed"] : tensor<256x48xf32>
  %x = graph.embedding %table, %tokens : (tensor<256x48xf32>, !ids) -> !stream
  %w = graph.parameter <"mix.weight" [48, 48], deviation = 0.1> ["out", "embed"] : tensor<48x48xf32>
  %mixed = graph.linear %x, %w : (!stream, tensor<48x48xf32>) -> !stream
  %hidden = graph.activation gelu %mixed : (!stream) -> !stream

  %targets = graph.input targets : !targets
  %log_probs, %entropy, %token_accuracy = graph.linear_log_probs %hidden, %table, %targets
      : (!stream, tensor<256x48xf32>, !targets) -> (!values, !values, !scalar)

  // Each token gets the length of its answer.
  %ones = graph.map %log_probs : (!values) -> !values {
  ^bb0(%unused: f32):
    %one = arith.constant 1.0 : f32
    graph.yield %one : f32
  }
  %counts = graph.slot_sum %ones, %targets : (!values, !targets) -> !slots
  %lengths = graph.slot_value %counts, %targets : (!slots, !targets) -> !values

  // Raising a worse answer's score makes the better one lead by a margin, here
  // in log-probability for each token: the paper's gamma / beta.
  %ranks = graph.input answer_ranks : !ids
  %margin = graph.setting "margin" %targets default 0.5 : (!targets) -> !values
  %shares = graph.map %log_probs, %ranks, %margin, %lengths : (!values, !ids, !values, !values) -> !values {
  ^bb0(%log_prob: f32, %rank: f32, %gap: f32, %length: f32):
    %raised = math.fma %rank, %gap, %log_prob : f32
    %share = arith.divf %raised, %length : f32
    graph.yield %share : f32
  }
  %scores = graph.slot_sum %shares, %targets : (!values, !targets) -> !slots
  %rankings = graph.input rankings : !rankings
  %simpo, %accuracy, %lead, %rewards = graph.ranking_loss %scores, %rankings
      : (!slots, !rankings) -> (!scalar, !scalar, !scalar, !slots)

  // The best answer's mean cross-entropy, times the record's "sft_weight".
  %weight = graph.field "sft_weight" %targets default 1.0 : (!targets) -> !values
  %imitation = graph.map %log_probs, %ranks, %weight, %lengths : (!values, !ids, !values, !values) -> !values {
  ^bb0(%log_prob: f32, %rank: f32, %factor: f32, %length: f32):
    %zero = arith.constant 0.0 : f32
    %is_best = arith.cmpf oeq, %rank, %zero : f32
    %cost = arith.negf %log_prob : f32
    %weighted = arith.mulf %cost, %factor : f32
    %share = arith.divf %weighted, %length : f32
    %term = arith.select %is_best, %share, %zero : f32
    graph.yield %term : f32
  }
  %sft = graph.target_mean %imitation, %targets : (!values, !targets) -> !scalar

  %small = graph.scale %sft {factor = 0.25} : (!scalar) -> !scalar
  %loss = graph.add %simpo, %small : (!scalar, !scalar) -> !scalar
  graph.output "loss" %loss : !scalar
  graph.output "sft_loss" %sft : !scalar
  graph.output "accuracy" %accuracy : !scalar
  graph.output "margin" %lead : !scalar
  graph.output "rewards" %rewards : !slots
}
