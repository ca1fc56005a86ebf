// DEFINE: %{opt} = spcc-opt %s --graph-add-adapters
// RUN: %{opt}="rank=4 alpha=6 targets=q rank-stabilised dropout=0.25" | FileCheck %s --check-prefix=ONE
// RUN: %{opt}="rank=4 targets=.*[kx]" | FileCheck %s --check-prefix=EXPRESSION
// RUN: %{opt}="rank=4 trained-modules=head,block.k" | FileCheck %s --check-prefix=MODULES
// RUN: %{opt}="rank=4 trains-vocabulary" | FileCheck %s --check-prefix=VOCABULARY
// RUN: not %{opt}="rank=4 targets=q,head" 2>&1 | FileCheck %s --check-prefix=NO-TARGET
// RUN: not %{opt}="rank=4 targets=*" 2>&1 | FileCheck %s --check-prefix=MALFORMED
// RUN: not %{opt}="rank=4 trained-modules=norm" 2>&1 | FileCheck %s --check-prefix=NO-MODULE
// RUN: not %{opt}="rank=4 trained-modules=block" 2>&1 | FileCheck %s --check-prefix=NONE-LEFT

// ONE: %[[NOISE:.*]] = graph.input noise
// ONE: %[[DROPPED:.*]] = graph.dropout %{{.*}}, %[[NOISE]] {dropout = 2.5{{.*}}e-01
// ONE-NEXT: graph.linear %[[DROPPED]]
// ONE-NEXT: graph.scale %{{.*}} {factor = 3.0
// ONE-NOT: lora_

// EXPRESSION-NOT: q.lora_
// EXPRESSION: block.k.lora_A

// A tied tensor is trained under either of its names.
// MODULES: <"table.weight"{{.*}}["vocab", "embed"] :
// MODULES: block.q.lora_A
// MODULES-NOT: k.lora_
// MODULES: <"block.k.weight"[4, 4]> ["out", "in"] :

// VOCABULARY: <"table.weight"{{.*}}["vocab", "embed"] :
// VOCABULARY: <"block.k.weight"[4, 4]> ["out", "in"] {frozen}

// NO-TARGET: no other linear layer matches 'head'. The model has q, k.
// MALFORMED: --lora-targets: is no regular expression
// NO-MODULE: --train-modules: no module matches 'norm'. The model has table, q, k.
// NONE-LEFT: --train-modules leaves no layer to adapt
!x = tensor<?x?x4xf32>
!w = tensor<4x4xf32>
graph.program @forward {
  %ids = graph.input tokens : tensor<?x?xi32>
  %table = graph.parameter <"table.weight" [7, 4], aliases = ["head.weight"]> ["vocab", "embed"] : tensor<7x4xf32>
  %x = graph.embedding %table, %ids : (tensor<7x4xf32>, tensor<?x?xi32>) -> !x
  %q = graph.parameter <"block.q.weight" [4, 4]> ["out", "in"] : !w
  %y = graph.linear %x, %q : (!x, !w) -> !x
  %k = graph.parameter <"block.k.weight" [4, 4]> ["out", "in"] : !w
  %z = graph.linear %y, %k : (!x, !w) -> !x
}
