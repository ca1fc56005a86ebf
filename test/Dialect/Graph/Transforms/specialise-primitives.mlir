// RUN: spcc-opt %s --graph-specialise="seq-len=8 bf16=true" | FileCheck %s

!ids = tensor<?x?xi32>
!x = tensor<?x?x4xf32>
!one = tensor<?x?x1xf32>
!table = tensor<16x4xf32>

graph.program @forward {
  %tokens = graph.input tokens : !ids
  %table = graph.parameter <"table" [16, 4]> ["vocab", "embed"] : !table
  %x = graph.embedding %table, %tokens : (!table, !ids) -> !x

  // The terms of a sum, and a statistic, stay f32.
  // CHECK: graph.map {{.*}} (tensor<1x8x4xbf16>) -> tensor<1x8x4xf32>
  // CHECK: graph.sum {{.*}} -> tensor<1x8x1xf32>
  %terms = graph.map %x : (!x) -> !x {
  ^bb0(%a: f32):
    graph.yield %a : f32
  }
  %total = graph.sum %terms : (!x) -> !one

  // So does what comes from f32 alone.
  // CHECK: graph.map {{.*}} (tensor<1x8xi32>) -> tensor<1x8x4xf32>
  %numbers = graph.map %tokens : (!ids) -> !x {
  ^bb0(%a: f32):
    graph.yield %a : f32
  }

  // But not where a hand-written kernel reads it.
  // CHECK: graph.map {{.*}} (tensor<1x8x4xf32>, tensor<1x8x1xf32>) -> tensor<1x8x4xbf16>
  %y = graph.map %numbers, %total : (!x, !one) -> !x {
  ^bb0(%a: f32, %t: f32):
    graph.yield %a : f32
  }
  %z = graph.add %x, %y : (!x, !x) -> !x
}
