// RUN: spcc-opt %s --graph-add-adapters="rank=3 alpha=6 expert-targets=gate_up,down" \
// RUN:   | FileCheck %s
// RUN: spcc-opt %s --graph-add-adapters="rank=3 expert-targets=experts.gate_up" \
// RUN:   | FileCheck %s --check-prefix=ONE --implicit-check-not=base_layer
// RUN: not spcc-opt %s --graph-add-adapters="rank=3 expert-targets=up" 2>&1 \
// RUN:   | FileCheck %s --check-prefix=UNKNOWN
// RUN: not spcc-opt %s --graph-add-adapters="rank=3 expert-targets=down dropout=0.1" 2>&1 \
// RUN:   | FileCheck %s --check-prefix=DROPOUT
// RUN: sed 's/, expert_parts = 1//' %s \
// RUN:   | not spcc-opt --graph-add-adapters="rank=3 expert-targets=down" 2>&1 \
// RUN:   | FileCheck %s --check-prefix=PLAIN

// CHECK: "experts.base_layer.lora_A.weight"[12, 5]{{.*}} : tensor<4x3x5xf32>
// CHECK: "experts.base_layer.lora_B.weight"[14, 12]{{.*}} : tensor<7x2x3x4xf32>
// CHECK: "experts.lora_A.weight"[12, 7]{{.*}} ["experts", "rank", "mlp"]
// CHECK: "experts.lora_B.weight"[5, 12]{{.*}} ["embed", "rank", "experts"]
// CHECK: graph.experts {{.*}} {adapter_dims = ["eRH", "mPRe", "eRm", "HRe"], adapter_scale = 2.0
// ONE: graph.experts {{.*}} {adapter_dims = ["eRH", "mPRe"]
// UNKNOWN: --lora-parameters: no matrix of experts matches 'up'. The model has gate_up, down.
// DROPOUT: adapters of experts need a --lora-dropout of 0
// PLAIN: must have expert_parts and one use, for --lora-parameters
!x = tensor<?x?x5xf32>
!ids = tensor<?x?xi32>
!scores = tensor<?x?x4xf32>
!choices = tensor<?x?x2xi32>
!weights = tensor<?x?x2xf32>
!gate_up = tensor<4x2x7x5xf32>
!down = tensor<4x5x7xf32>
graph.program @forward {
  %ids = graph.input tokens : !ids
  %table = graph.parameter <"t.weight" [2, 5]> ["vocab", "embed"] : tensor<2x5xf32>
  %x = graph.embedding %table, %ids : (tensor<2x5xf32>, !ids) -> !x
  %router = graph.parameter <"router.weight" [4, 5]> ["routes", "embed"] : tensor<4x5xf32>
  %scores = graph.linear %x, %router : (!x, tensor<4x5xf32>) -> !scores
  %c = graph.top_k %scores : (!scores) -> !choices
  %w = graph.take %scores, %c : (!scores, !choices) -> !weights
  %u = graph.parameter <"experts.gate_up" [4, 14, 5], expert_parts = 2, interleaved = true>
      ["experts", "parts", "mlp", "embed"] : !gate_up
  %d = graph.parameter <"experts.down" [4, 5, 7], expert_parts = 1> ["experts", "embed", "mlp"] : !down
  %y = graph.experts %x, %c, %w, %u, %d : (!x, !choices, !weights, !gate_up, !down) -> !x
}
