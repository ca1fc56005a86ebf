// RUN: spcc-opt %s --plan-split-matmuls --plan-schedule | FileCheck %s

module attributes {graph.mesh = #graph.mesh<dp = 1, sp = 1, tp = 2>} {

// Each part of the first GEMM waits for its own chunk alone.
// CHECK-LABEL: plan.program "gather"
// CHECK: plan.collective all_gather
// CHECK-NEXT: %[[FIRST:.*]] = plan.record on communication
// CHECK-NEXT: plan.collective all_gather
// CHECK-NEXT: %[[SECOND:.*]] = plan.record on communication
// CHECK-NEXT: %[[A0:.*]] = plan.view %{{.*}}[0] : memref<4x2xf32>
// CHECK-NEXT: %[[C0:.*]] = plan.view %{{.*}}[0] : memref<4x3xf32>
// CHECK-NEXT: plan.wait %[[FIRST]] on compute
// CHECK-NEXT: plan.launch "matmul"(a = %[[A0]], {{.*}} -> (c = %[[C0]])
// CHECK-NEXT: %[[A1:.*]] = plan.view %{{.*}}[32] : memref<4x2xf32>
// CHECK-NEXT: %[[C1:.*]] = plan.view %{{.*}}[48] : memref<4x3xf32>
// CHECK-NEXT: plan.wait %[[SECOND]] on compute
// CHECK-NEXT: plan.launch "matmul"(a = %[[A1]], {{.*}} -> (c = %[[C1]])
plan.program "gather" {
  %0 = plan.buffer activations 16
  %1 = plan.buffer activations 64
  %2 = plan.buffer activations 24
  %3 = plan.buffer activations 96
  %own = plan.view %0[0] : memref<2x2xf32>
  %first = plan.view %1[0] : memref<4x2xf32>
  %second = plan.view %1[32] : memref<4x2xf32>
  %a = plan.view %1[0] : memref<8x2xf32>
  %b = plan.view %2[0] : memref<2x3xf32>
  %c = plan.view %3[0] : memref<8x3xf32>
  plan.collective all_gather over <tp> %own -> %first on compute
  plan.collective all_gather over <tp> %own -> %second on compute
  plan.launch "matmul"(a = %a, b = %b) -> (c = %c)
}

// The second part does not wait for the first chunk to leave.
// CHECK-LABEL: plan.program "scatter"
// CHECK: plan.launch "matmul"
// CHECK-NEXT: plan.record on compute
// CHECK-NEXT: plan.wait {{.*}} on communication
// CHECK-NEXT: plan.collective reduce_scatter
// CHECK-NEXT: plan.launch "matmul"
// CHECK-NEXT: plan.record on compute
// CHECK-NEXT: plan.wait {{.*}} on communication
// CHECK-NEXT: plan.collective reduce_scatter
plan.program "scatter" {
  %0 = plan.buffer activations 64
  %1 = plan.buffer activations 24
  %2 = plan.buffer activations 96
  %3 = plan.buffer activations 24
  %a = plan.view %0[0] : memref<8x2xf32>
  %b = plan.view %1[0] : memref<2x3xf32>
  %c = plan.view %2[0] : memref<8x3xf32>
  %first = plan.view %2[0] : memref<4x3xf32>
  %second = plan.view %2[48] : memref<4x3xf32>
  %own = plan.view %3[0] : memref<2x3xf32>
  plan.launch "matmul"(a = %a, b = %b) -> (c = %c)
  plan.collective reduce_scatter over <tp> %first -> %own on compute
  plan.collective reduce_scatter over <tp> %second -> %own on compute
}

}
