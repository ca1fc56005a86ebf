// RUN: spcc-opt %s --split-input-file --verify-diagnostics

!t = tensor<?x?x!graph.targets>
!v = tensor<?x?x1xf32>
graph.program @forward {
  %t = graph.input targets : !t
  // expected-error @+1 {{must have a key of up to 64 lower-case letters, digits and underscores}}
  %a = graph.field "a/b" %t : (!t) -> !v
}

// -----

!t = tensor<?x?x!graph.targets>
!v = tensor<?x?x1xf32>
graph.program @forward {
  %t = graph.input targets : !t
  // expected-error @+1 {{must have a key of up to 64}}
  %a = graph.setting "" %t default 1.0 : (!t) -> !v
}

// -----

!t = tensor<?x?x!graph.targets>
graph.program @forward {
  %t = graph.input targets : !t
  // expected-error @+1 {{must have from 1 to 256 numbers for each token}}
  %a = graph.field "a" %t : (!t) -> tensor<?x?x257xf32>
}

// -----

!t = tensor<?x?x!graph.targets>
!v = tensor<?x?x1xf32>
graph.program @forward {
  %t = graph.input targets : !t
  // expected-error @+1 {{may have a default or be optional, but not both}}
  %a = graph.field "a" %t default 1.0 {optional} : (!t) -> !v
}

// -----

!t = tensor<?x?x!graph.targets>
!v = tensor<?x?x1xf32>
graph.program @forward {
  %t = graph.input targets : !t
  // expected-error @+1 {{is always needed, so needed_by has no effect}}
  %a = graph.field "a" %t {needed_by = "kl"} : (!t) -> !v
}

// -----

!t = tensor<?x?x!graph.targets>
graph.program @forward {
  %t = graph.input targets : !t
  // expected-error @+1 {{holds ids, whose default and padding are always -1}}
  %a = graph.field "a" %t {padding = 0.0} : (!t) -> tensor<?x?x2xi32>
}

// -----

!t = tensor<?x?x!graph.targets>
!v = tensor<?x?x1xf32>
graph.program @forward {
  %t = graph.input targets : !t
  // expected-error @+1 {{must have a finite default and padding}}
  %a = graph.field "a" %t default 1.0e39 : (!t) -> !v
}

// -----

!t = tensor<?x?x!graph.targets>
!v = tensor<?x?x1xf32>
graph.program @forward {
  %t = graph.input targets : !t
  // expected-error @+1 {{must have a finite default}}
  %a = graph.setting "a" %t default 1.0e39 : (!t) -> !v
}

// -----

!x = tensor<?x?x4xf32>
!t = tensor<?x?x!graph.targets>
graph.program @forward {
  %t = graph.input targets : !t
  // expected-error @+1 {{needs one number for each token}}
  %a = graph.setting "a" %t default 1.0 : (!t) -> !x
}

// -----

!x = tensor<?x?x4xf32>
!w = tensor<7x4xf32>
!t = tensor<?x?x!graph.targets>
!s = tensor<f32>
graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
  %tokens = graph.input tokens : tensor<?x?xi32>
  %t = graph.input targets : !t
  %x = graph.embedding %w, %tokens : (!w, tensor<?x?xi32>) -> !x
  // expected-error @+1 {{needs one number for each token}}
  %mean = graph.target_mean %x, %t : (!x, !t) -> !s
}

// -----

!x = tensor<?x?x4xf32>
!w = tensor<7x4xf32>
!t = tensor<?x?x!graph.targets>
graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
  %tokens = graph.input tokens : tensor<?x?xi32>
  %t = graph.input targets : !t
  %x = graph.embedding %w, %tokens : (!w, tensor<?x?xi32>) -> !x
  // expected-error @+1 {{needs one number for each token}}
  %sums = graph.slot_sum %x, %t : (!x, !t) -> tensor<?x?xf32>
}

// -----

!t = tensor<?x?x!graph.targets>
!v = tensor<?x?x1xf32>
graph.program @forward {
  %t = graph.input targets : !t
  %a = graph.field "a" %t : (!t) -> !v
  // expected-error @+1 {{must have a slot for each token}}
  %sums = graph.slot_sum %a, %t : (!v, !t) -> tensor<?x3xf32>
}

// -----

!x = tensor<?x?x4xf32>
!w = tensor<7x4xf32>
!t = tensor<?x?x!graph.targets>
!s = tensor<f32>
graph.program @forward {
  %w = graph.parameter <"w" [7, 4]> ["vocab", "embed"] : !w
  %tokens = graph.input tokens : tensor<?x?xi32>
  %t = graph.input targets : !t
  %x = graph.embedding %w, %tokens : (!w, tensor<?x?xi32>) -> !x
  // expected-error @+1 {{needs one number for each token}}
  %r:3 = graph.linear_log_probs %x, %w, %t : (!x, !w, !t) -> (!x, !x, !s)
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
  // expected-error @+1 {{must have a soft_cap from 1e-6 to 1e6}}
  %r:3 = graph.linear_log_probs %x, %w, %t {soft_cap = 0.0} : (!x, !w, !t) -> (!v, !v, !s)
}

// -----

// Ids need a result of their own.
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
  %ids = graph.field "ids" %t : (!t) -> tensor<?x?x2xi32>
  // expected-error @+1 {{must have 4 operands and 4 results}}
  %r:3 = graph.linear_log_probs %x, %w, %t, %ids : (!x, !w, !t, tensor<?x?x2xi32>) -> (!v, !v, !s)
}
