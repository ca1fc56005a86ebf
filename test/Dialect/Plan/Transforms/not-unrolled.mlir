// RUN: spcc-opt %s --plan-split-matmuls --verify-diagnostics
// RUN: spcc-opt %s --plan-apply-winners --verify-diagnostics
// RUN: spcc-opt %s --plan-fill-waits --verify-diagnostics
// RUN: spcc-opt %s --plan-spread-update --verify-diagnostics
// RUN: spcc-opt %s --plan-narrow-gradients --verify-diagnostics
// RUN: spcc-opt %s --plan-schedule --verify-diagnostics
// RUN: spcc-opt %s --plan-allocate --verify-diagnostics

plan.program "p" {
  // expected-error @+1 {{must be unrolled before this pass}}
  plan.tiles 2 of 4 {
    %buffer = plan.buffer activations 16
  }
}
