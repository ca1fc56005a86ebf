// RUN: spcc-opt %s --graph-bufferize=target=sm_90 | FileCheck %s
// RUN: spcc-opt %s --graph-bufferize=target=cpu | grep -c '"matmul"' | FileCheck %s --check-prefix=CPU

// On a GPU, 16 of the 19 words have GEMMs with aligned extents, and 3 have their own.
// CPU: 3
!x = tensor<1x32x8xbf16>
!head = tensor<19x8xbf16>
!targets = tensor<1x32x!graph.targets>
graph.variable weight @x : !x
graph.variable weight @head : !head

// CHECK: memref<8x16xbf16
// CHECK: "matmul"{{.*}}accumulate = 0.0
// CHECK: memref<8x3xbf16
// CHECK: "matmul"{{.*}}accumulate = 0.0
// CHECK: "cross_entropy_grad"
// CHECK: memref<16x32xbf16
// CHECK: "matmul"{{.*}}accumulate = 1.0
// CHECK: memref<3x32xbf16
// CHECK: "matmul"{{.*}}accumulate = 1.0
// CHECK: memref<32x16xbf16
// CHECK: "matmul"{{.*}}accumulate = 0.0
// CHECK: memref<32x3xbf16
// CHECK: "matmul"{{.*}}accumulate = 1.0
// CHECK: "scatter_add"
graph.program @p {
  %x = graph.read @x : !x
  %head = graph.read @head : !head
  %targets = graph.input targets : !targets
  %loss, %accuracy, %dx, %dhead = graph.linear_cross_entropy_grad %x, %head, %targets
      : (!x, !head, !targets) -> (tensor<f32>, tensor<f32>, !x, tensor<19x8xf32>)
  graph.output "dhead" %dhead : tensor<19x8xf32>
}
