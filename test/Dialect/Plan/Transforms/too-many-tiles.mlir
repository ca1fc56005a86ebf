// RUN: spcc-opt %s --plan-unroll-tiles --verify-diagnostics

plan.program "runaway" {
  // expected-error @+1 {{a rank would have over 4,096 tiles of 2 tokens. Give a larger --mlp-tile or --loss-tile.}}
  plan.tiles 4097 of 2 {
    %buffer = plan.buffer activations 16
  }
}
