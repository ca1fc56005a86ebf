// RUN: spcc-opt %s --split-input-file --verify-diagnostics

// The graph dialect's attributes.

// expected-error @+1 {{'graph.mesh' is unknown or misplaced}}
module attributes {graph.mesh = 2} {
}

// -----

// expected-error @+1 {{'graph.mesh' is unknown or misplaced}}
graph.program @p attributes {graph.mesh = #graph.mesh<dp = 2>} {
}

// -----

// expected-error @+1 {{a mesh has the axis dp twice}}
#mesh = #graph.mesh<dp = 2, dp = 2>

// -----

// expected-error @+1 {{a mesh axis has at least one rank}}
#mesh = #graph.mesh<dp = 0>

// -----

// expected-error @+1 {{expected axes joined by '*'}}
#axes = #graph.axes<dp, sp>

// -----

// expected-error @+1 {{partial axes are sorted by the length of their names, and then alphabetically}}
#sharding = #graph.sharding<[_] partial <node*dp>>

// -----

// expected-error @+1 {{a sharding uses tp twice}}
#sharding = #graph.sharding<[tp] partial <tp>>

// -----

// expected-error @+1 {{only a split sequence can be interleaved, in one round or more}}
#sharding = #graph.sharding<[tp, _] interleaved 2>

// -----

// expected-error @+1 {{a tensor's name and aliases are non-empty strings}}
#checkpoint = #graph.checkpoint<"" [4]>

// -----

// expected-error @+1 {{a tensor's name and aliases are non-empty strings}}
#checkpoint = #graph.checkpoint<"w" [4], aliases = [1]>

// -----

// expected-error @+1 {{a tensor has from 1 to 2^42 elements}}
#checkpoint = #graph.checkpoint<"w" [4, 0]>

// -----

// expected-error @+1 {{a part starts inside its tensor}}
#checkpoint = #graph.checkpoint<"w" [4], start = 4>

// -----

// expected-error @+1 {{only a matrix can be transposed}}
#checkpoint = #graph.checkpoint<"w" [4], transposed = true>

// -----

// expected-error @+1 {{interleaved and by_expert need expert_parts}}
#checkpoint = #graph.checkpoint<"w" [4, 6], interleaved = true>

// -----

// expected-error @+1 {{experts are a whole tensor of 2 or 3 dimensions, whose rows expert_parts divides}}
#checkpoint = #graph.checkpoint<"w" [4, 5, 6], expert_parts = 2>

// -----

// expected-error @+1 {{by_expert has a name with one * for each part}}
#checkpoint = #graph.checkpoint<"w" [4, 6, 5], expert_parts = 2, by_expert = ["w.*.gate"]>
