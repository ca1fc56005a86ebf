// RUN: spcc-opt %s --split-input-file --verify-diagnostics

%buffer = plan.buffer activations 64
// expected-error @+1 {{ends at byte 68 of a buffer of 64}}
%view = plan.view %buffer[20] : memref<2x4xf32, strided<[8, 1]>>

// -----

module attributes {graph.mesh = #graph.mesh<dp = 1, sp = 1, tp = 4>} {
  %buffer = plan.buffer workspace 24
  // expected-error @+1 {{ends at byte 32 of a buffer of 24}}
  %view = plan.view %buffer[0 + <tp> * 8] : memref<2xi32>
}

// -----

module attributes {graph.mesh = #graph.mesh<dp = 1, sp = 1, tp = 4>} {
  plan.program "p" {
    %buffer = plan.buffer communication 64
    %view = plan.view %buffer[0] : memref<4xf32>
    // expected-error @+1 {{must receive 16 elements}}
    plan.collective all_gather over <tp> %view -> %view on compute
  }
}

// -----

plan.program "p" {
  %buffer = plan.buffer communication 64
  %view = plan.view %buffer[0] : memref<4xf32, strided<[2]>>
  // expected-error @+1 {{must have dense views of one element type}}
  plan.collective all_reduce over <dp> %view -> %view on compute
}

// -----

plan.program "p" {
  // expected-error @+1 {{writes nothing}}
  plan.launch "zero"() -> ()
}

// -----

%buffer = plan.buffer activations 64
%view = plan.view %buffer[0] : memref<2x4xi32>
// expected-error @+1 {{must have a dense view of one rank's block}}
plan.input "tokens" %view of tensor<2x8xi32>
