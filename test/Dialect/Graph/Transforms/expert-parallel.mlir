// RUN: spcc-opt %s --graph-expert-parallel=ep=4 | FileCheck %s --implicit-check-not=graph.shard
// RUN: spcc-opt %s --graph-expert-parallel=ep=2 | FileCheck %s --check-prefix=TWO
// RUN: spcc-opt %s --graph-expert-parallel=ep=1 | FileCheck %s --check-prefix=ONE
// RUN: not spcc-opt %s --graph-expert-parallel=ep=8 2>&1 | FileCheck %s --check-prefix=EIGHT

// TWO-COUNT-4: graph.shard %{{.*}} sp on 0
// ONE-NOT: graph.shard
// EIGHT: error: the fastest axes of dp and sp do not make 8 ranks

!x = tensor<6x8x4xf32>
!c = tensor<6x8x4xi32>
!u = tensor<4x2x6x4xf32>
!d = tensor<4x4x6xf32>
module attributes {graph.mesh = #graph.mesh<dp = 3, dp_ep = 2, sp = 2>} {
  graph.variable weight @x : !x

  // Only the experts' parameters are split, once each, whatever a router's axes are called.
  // CHECK-LABEL: @forward
  // CHECK: %[[U:.*]] = graph.shard %{{.*}} dp_ep*sp on 0
  // CHECK: %[[D:.*]] = graph.shard %{{.*}} dp_ep*sp on 0
  // CHECK: %[[UB:.*]] = graph.shard %{{.*}} dp_ep*sp on 0
  // CHECK: %[[DB:.*]] = graph.shard %{{.*}} dp_ep*sp on 0
  // CHECK: graph.experts {{.*}}, %[[U]], %[[D]], %[[UB]], %[[DB]] :
  // CHECK: graph.experts {{.*}}, %[[U]], %[[D]] :
  graph.program @forward {
    %x = graph.read @x : !x
    %r = graph.parameter <"r" [4, 4]> ["experts", "embed"] : tensor<4x4xf32>
    %s = graph.linear %x, %r : (!x, tensor<4x4xf32>) -> !x
    %c = graph.top_k %s : (!x) -> !c
    %u = graph.parameter <"u" [4, 12, 4]> ["experts", "parts", "mlp", "embed"] : !u
    %d = graph.parameter <"d" [4, 4, 6]> ["experts", "embed", "mlp"] : !d
    %ub = graph.parameter <"ub" [4, 12]> ["experts", "parts", "mlp"] : tensor<4x2x6xf32>
    %db = graph.parameter <"db" [4, 4]> ["experts", "embed"] : tensor<4x4xf32>
    %y = graph.experts %x, %c, %s, %u, %d, %ub, %db : (!x, !c, !x, !u, !d, tensor<4x2x6xf32>, tensor<4x4xf32>) -> !x
    %z = graph.experts %y, %c, %s, %u, %d : (!x, !c, !x, !u, !d) -> !x
  }
}
