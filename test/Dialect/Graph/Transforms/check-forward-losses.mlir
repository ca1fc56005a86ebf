// RUN: spcc-opt %s --graph-check-forward --split-input-file --verify-diagnostics

// A key may be declared twice in the same way.
!x = tensor<?x?x4xf32>
!w = tensor<7x4xf32>
!t = tensor<?x?x!graph.targets>
!v = tensor<?x?x1xf32>
!s = tensor<f32>
graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
  %tokens = graph.input tokens : tensor<?x?xi32>
  %t = graph.input targets : !t
  %x = graph.embedding %w, %tokens : (!w, tensor<?x?xi32>) -> !x
  %a = graph.field "a" %t default 2.0 : (!t) -> !v
  %b = graph.field "a" %t default 2.0 : (!t) -> !v
  %r:3 = graph.linear_log_probs %x, %w, %t : (!x, !w, !t) -> (!v, !v, !s)
  %loss = graph.target_mean %r#0, %t : (!v, !t) -> !s
  graph.output "loss" %loss : !s
}

// -----

!x = tensor<?x?x4xf32>
!w = tensor<7x4xf32>
!t = tensor<?x?x!graph.targets>
!v = tensor<?x?x1xf32>
!s = tensor<f32>
graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
  %tokens = graph.input tokens : tensor<?x?xi32>
  %t = graph.input targets : !t
  %x = graph.embedding %w, %tokens : (!w, tensor<?x?xi32>) -> !x
  %a = graph.field "a" %t : (!t) -> !v
  // expected-error @+1 {{declares "a" again, in another way}}
  %b = graph.field "a" %t {optional} : (!t) -> !v
  %r:3 = graph.linear_log_probs %x, %w, %t : (!x, !w, !t) -> (!v, !v, !s)
  %loss = graph.target_mean %r#0, %t : (!v, !t) -> !s
  graph.output "loss" %loss : !s
}

// -----

!x = tensor<?x?x4xf32>
!w = tensor<7x4xf32>
!t = tensor<?x?x!graph.targets>
!v = tensor<?x?x1xf32>
!s = tensor<f32>
graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
  %tokens = graph.input tokens : tensor<?x?xi32>
  %t = graph.input targets : !t
  %x = graph.embedding %w, %tokens : (!w, tensor<?x?xi32>) -> !x
  %a = graph.setting "a" %t default 1.0 : (!t) -> !v
  // expected-error @+1 {{declares "a" again, in another way}}
  %b = graph.setting "a" %t default 2.0 : (!t) -> !v
  %r:3 = graph.linear_log_probs %x, %w, %t : (!x, !w, !t) -> (!v, !v, !s)
  %loss = graph.target_mean %r#0, %t : (!v, !t) -> !s
  graph.output "loss" %loss : !s
}

// -----

!x = tensor<?x?x4xf32>
!w = tensor<7x4xf32>
!t = tensor<?x?x!graph.targets>
!v = tensor<?x?x1xf32>
!s = tensor<f32>
graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
  %tokens = graph.input tokens : tensor<?x?xi32>
  %t = graph.input targets : !t
  %x = graph.embedding %w, %tokens : (!w, tensor<?x?xi32>) -> !x
  // expected-error @+1 {{is needed by "kl", which is no setting that the graph uses}}
  %a = graph.field "a" %t {optional, needed_by = "kl"} : (!t) -> !v
  %r:3 = graph.linear_log_probs %x, %w, %t : (!x, !w, !t) -> (!v, !v, !s)
  %loss = graph.target_mean %r#0, %t : (!v, !t) -> !s
  graph.output "loss" %loss : !s
}

// -----

!x = tensor<?x?x4xf32>
!w = tensor<7x4xf32>
!t = tensor<?x?x!graph.targets>
!v = tensor<?x?x1xf32>
!s = tensor<f32>
graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
  %tokens = graph.input tokens : tensor<?x?xi32>
  %t = graph.input targets : !t
  %x = graph.embedding %w, %tokens : (!w, tensor<?x?xi32>) -> !x
  %r:3 = graph.linear_log_probs %x, %w, %t : (!x, !w, !t) -> (!v, !v, !s)
  // expected-error @+1 {{cannot take a value of the loss, which is always f32. Use a graph.map.}}
  %both = graph.add %r#0, %r#1 : (!v, !v) -> !v
  %loss = graph.target_mean %r#0, %t : (!v, !t) -> !s
  graph.output "loss" %loss : !s
}

// -----

!x = tensor<?x?x4xf32>
!w = tensor<7x4xf32>
!t = tensor<?x?x!graph.targets>
!v = tensor<?x?x1xf32>
!s = tensor<f32>
graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
  %tokens = graph.input tokens : tensor<?x?xi32>
  %t = graph.input targets : !t
  %x = graph.embedding %w, %tokens : (!w, tensor<?x?xi32>) -> !x
  // expected-error @+1 {{is the compiler's own}}
  %r:4 = graph.linear_log_probs %x, %w, %t : (!x, !w, !t) -> (!v, !v, !s, tensor<?x?x1x8xf32>)
}

// -----

!x = tensor<?x?x4xf32>
!w = tensor<7x4xf32>
!t = tensor<?x?x!graph.targets>
!v = tensor<?x?x1xf32>
!s = tensor<f32>
graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
  %tokens = graph.input tokens : tensor<?x?xi32>
  %t = graph.input targets : !t
  %x = graph.embedding %w, %tokens : (!w, tensor<?x?xi32>) -> !x
  // expected-error @+1 {{is the compiler's own}}
  %r:3 = graph.linear_cross_entropy %x, %w, %t : (!x, !w, !t) -> (!s, tensor<?x?xf32>, !v)
}

// -----

graph.program @forward {
  // expected-error @+1 {{answer_ranks is for --task reward or dpo, not lm}}
  %ranks = graph.input answer_ranks : tensor<?x?xi32>
}

// -----

!x = tensor<?x?x4xf32>
!t = tensor<?x?x!graph.targets>
!s = tensor<f32>
!slots = tensor<?x?xf32>
graph.program @forward {
  %t = graph.input targets : !t
  %x = graph.field "x" %t : (!t) -> !x
  %w = graph.parameter <"w" [1, 4]> ["scores", "embed"] : tensor<1x4xf32>
  %scores = graph.linear_score %x, %w, %t : (!x, tensor<1x4xf32>, !t) -> !slots
  %rankings = graph.input rankings : tensor<?x4x?xf32>
  // expected-error @+1 {{is for --task reward, not lm}}
  %r:4 = graph.ranking_loss %scores, %rankings : (!slots, tensor<?x4x?xf32>) -> (!s, !s, !s, !slots)
}
