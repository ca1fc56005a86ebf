// RUN: spcc-opt %s --split-input-file --graph-mark-fp8 --graph-merge-linears --verify-diagnostics | FileCheck %s

!x = tensor<1x8x32xbf16>
!w = tensor<32x32xbf16>
!split_w = tensor<48x32xbf16, #graph.sharding<[tp, _]>>
!split_y = tensor<1x8x48xbf16, #graph.sharding<[_, _, tp]>>

// Only the layer's own weight is marked, and so it merges with none of the others.
// CHECK: graph.parameter <"own"
// CHECK-NEXT: graph.linear %{{[0-9]+}}, %{{[0-9]+}} {fp8}
// CHECK-NOT: fp8
module attributes {graph.mesh = #graph.mesh<tp = 2>} {
  graph.variable weight @x : !x
  graph.program @forward {
    %x = graph.read @x : !x
    %own = graph.parameter <"own" [32, 32]> ["out", "in"] : !w
    %0 = graph.linear %x, %own : (!x, !w) -> !x
    %router = graph.parameter <"router" [32, 32], router = true> ["out", "in"] : !w
    %1 = graph.linear %x, %router : (!x, !w) -> !x
    %head = graph.parameter <"head" [32, 32], head = true> ["out", "in"] : !w
    %2 = graph.linear %x, %head : (!x, !w) -> !x
    %adapter = graph.parameter <"a" [32, 32], adapts = "own"> ["out", "in"] : !w
    %3 = graph.linear %x, %adapter : (!x, !w) -> !x
    %split = graph.parameter <"split" [48, 32]> ["mlp", "in"] : !split_w
    // expected-warning @+1 {{--dtype fp8 leaves 1 linear layer in bf16, from this one on}}
    %4 = graph.linear %x, %split : (!x, !split_w) -> !split_y
  }
}

// -----

!x = tensor<1x8x24xbf16>
!w = tensor<24x24xbf16>
graph.variable weight @x : !x

// expected-error @+1 {{--dtype fp8 suits no linear layer of this model}}
graph.program @forward {
  %x = graph.read @x : !x
  %w = graph.parameter <"w" [24, 24]> ["out", "in"] : !w
  %y = graph.linear %x, %w : (!x, !w) -> !x
}
