// RUN: spcc-opt %s --graph-bufferize=expert-tile=2 --split-input-file --verify-diagnostics

graph.variable weight @s : tensor<1x8x4xbf16>
graph.program @narrow {
  %s = graph.read @s : tensor<1x8x4xbf16>
  // expected-error @+1 {{has no kernel for bf16; graph-prepare-routing must widen its operand}}
  %c = graph.top_k %s : (tensor<1x8x4xbf16>) -> tensor<1x8x2xi32>
}

// -----

!x = tensor<1x10000x4xf32>
!c = tensor<1x10000x4xi32>
!u = tensor<4x2x5x4xf32>
!d = tensor<4x4x5xf32>
graph.variable weight @x : !x
graph.variable weight @u : !u
graph.variable weight @d : !d
graph.program @tiles {
  %x = graph.read @x : !x
  %u = graph.read @u : !u
  %d = graph.read @d : !d
  %c = graph.top_k %x : (!x) -> !c
  // expected-error @+1 {{the experts would have over 4096 tiles. Give an --expert-tile of 3 or more.}}
  %y = graph.experts %x, %c, %x, %u, %d : (!x, !c, !x, !u, !d) -> !x
}
