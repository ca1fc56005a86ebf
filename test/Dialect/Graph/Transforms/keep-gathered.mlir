// RUN: spcc-opt %s --graph-quantise="shards keep-gathered=2" --graph-zero="stage=3 keep-gathered=2" --split-input-file \
// RUN:   | FileCheck %s --implicit-check-not=graph.reshard

// A layer with no parameter is not counted. In those that are kept, a trained weight is at stage 2,
// and a frozen one is whole.
// CHECK-LABEL: module @the_first_layers
// CHECK: graph.parameter <"bucket/0"{{.*}}<"first"{{.*}} scatters, state = #graph.axes<dp>} : tensor<1x256xf32>{{$}}
// CHECK: graph.parameter <"second"{{.*}} {frozen}
// CHECK: graph.parameter <"bucket/1"{{.*}}<"third"{{.*}} : tensor<1x256xf32, #graph.sharding<[_, dp]>>
// CHECK-NEXT: graph.reshard
!w = tensor<4x4xf32>
module @the_first_layers attributes {graph.mesh = #graph.mesh<dp = 2>} {
  graph.program @forward {
    graph.layer outer {
      %0 = graph.parameter <"first" [4, 4]> ["out", "in"] : !w
    }
    graph.layer {
    }
    graph.layer {
      %1 = graph.parameter <"second" [4, 4]> ["out", "in"] {frozen} : !w
    }
    graph.layer {
      %2 = graph.parameter <"third" [4, 4]> ["out", "in"] : !w
    }
  }
}

// -----

// DPO's reference is kept where the trained weight is.
// CHECK-LABEL: module @copies_follow_their_original
// CHECK: graph.parameter <"bucket/2"{{.*}} {frozen, members
// CHECK-NEXT: graph.reshard
// CHECK: graph.parameter <"bucket/2"{{.*}} {members
// CHECK-NEXT: graph.reshard
!w = tensor<4x4xf32>
module @copies_follow_their_original attributes {graph.mesh = #graph.mesh<dp = 2>} {
  graph.program @forward {
    graph.layer {
      %0 = graph.parameter <"a" [4, 4]> ["out", "in"] {frozen} : !w
    }
    graph.layer {
      %1 = graph.parameter <"b" [4, 4]> ["out", "in"] {frozen} : !w
    }
    graph.layer {
      %2 = graph.parameter <"c" [4, 4]> ["out", "in"] {frozen} : !w
    }
    graph.layer {
      %3 = graph.parameter <"a" [4, 4]> ["out", "in"] : !w
    }
    graph.layer {
      %4 = graph.parameter <"b" [4, 4]> ["out", "in"] : !w
    }
    graph.layer {
      %5 = graph.parameter <"c" [4, 4]> ["out", "in"] : !w
    }
  }
}

// -----

// The reference has no adapters, and each is kept with the weight that it adapts.
// CHECK-LABEL: module @adapters_beside_a_reference
// CHECK: graph.parameter <"bucket/0"{{.*}} {frozen, members{{.*}}<"c"
// CHECK-NEXT: graph.reshard
// CHECK: graph.parameter <"bucket/1"{{.*}}<"adapter_of_b"{{.*}} scatters
// CHECK: graph.parameter <"bucket/0"{{.*}} {frozen, members{{.*}}<"c"
// CHECK-NEXT: graph.reshard
// CHECK: graph.parameter <"bucket/2"{{.*}}<"adapter_of_c"
// CHECK-NEXT: graph.reshard
!w = tensor<4x4xf32>
module @adapters_beside_a_reference attributes {graph.mesh = #graph.mesh<dp = 2>} {
  graph.program @forward {
    graph.layer {
      %0 = graph.parameter <"a" [4, 4]> ["out", "in"] {frozen} : !w
    }
    graph.layer {
      %1 = graph.parameter <"b" [4, 4]> ["out", "in"] {frozen} : !w
    }
    graph.layer {
      %2 = graph.parameter <"c" [4, 4]> ["out", "in"] {frozen} : !w
    }
    graph.layer {
      %3 = graph.parameter <"a" [4, 4]> ["out", "in"] {frozen} : !w
    }
    graph.layer {
      %4 = graph.parameter <"b" [4, 4]> ["out", "in"] {frozen} : !w
      %5 = graph.parameter <"adapter_of_b" [4, 4]> ["out", "in"] : !w
    }
    graph.layer {
      %6 = graph.parameter <"c" [4, 4]> ["out", "in"] {frozen} : !w
      %7 = graph.parameter <"adapter_of_c" [4, 4]> ["out", "in"] : !w
    }
  }
}

// -----

// CHECK-LABEL: module @records_of_nf4
// CHECK: graph.parameter <"bucket/nf4/0"{{.*}} : tensor<1x36xi32>{{$}}
// CHECK-NEXT: graph.widen
!x = tensor<2x4x8xf32>
module @records_of_nf4 attributes {graph.mesh = #graph.mesh<dp = 2>} {
  graph.program @forward {
    %ids = graph.input tokens : tensor<2x4xi32>
    %table = graph.parameter <"table" [8, 8]> ["vocab", "in"] {frozen} : tensor<8x8xf32>
    %x = graph.embedding %table, %ids : (tensor<8x8xf32>, tensor<2x4xi32>) -> !x
    %w = graph.parameter <"w" [8, 8]> ["out", "in"] {frozen} : tensor<8x8xf32>
    %y = graph.linear %x, %w : (!x, tensor<8x8xf32>) -> !x
  }
}
