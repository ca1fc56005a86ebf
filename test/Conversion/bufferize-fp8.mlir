// RUN: spcc-opt %s --graph-bufferize=target=sm_90 | FileCheck %s --implicit-check-not=plan.launch

!x = tensor<1x10x2x16xbf16>
!x8 = tensor<1x10x2x16xf8E4M3FN>
!y = tensor<1x10x48xbf16>
!y8 = tensor<1x10x48xf8E4M3FN>
!scales = tensor<1x10x1xf32>
!w = tensor<48x2x16xbf16>
!dw = tensor<48x2x16xf32>
graph.variable weight @x : !x
graph.variable weight @w : !w
graph.variable gradient @dw : !dw

// A token's heads are one row, and so is a row of the weight.
// CHECK: plan.kernel 0 over [10, 1, 32] reads [{{.*}}] writes [memref<10x1x32xf8E4M3FN>, memref<10x1x1xf32>]
// CHECK: plan.kernel 1 over [48, 1, 32]

// CHECK: plan.program "main"
// CHECK: plan.launch "generated"({{.*}} {number = 0.0
// CHECK: plan.launch "generated"({{.*}} {number = 1.0
// CHECK: plan.launch "fp8_matmul"({{.*}} fast_accumulation = 1.0
// CHECK: plan.launch "generated"({{.*}} {number = 2.0
// The input's gradient rounds the weight again, and has a scale for each of its 32 columns.
// CHECK: plan.launch "generated"({{.*}} {number = 1.0
// CHECK: memref<32x48xf8E4M3FN>
// CHECK-NEXT: memref<32xf32>
// CHECK: plan.launch "fp8_transpose"(from = %{{[0-9]+}}, scales = %{{[0-9]+}})
// CHECK: plan.launch "fp8_matmul"({{.*}} fast_accumulation = 0.0
// The weight's gradient sums over 10 tokens, which are padded to 16.
// CHECK: memref<32x16xf8E4M3FN>
// CHECK-NEXT: memref<1xf32>
// CHECK: plan.launch "fp8_transpose"({{.*}} partner = {{.*}} {rounds_up = 0.0
// CHECK: memref<48x16xf8E4M3FN>
// CHECK: plan.launch "fp8_transpose"({{.*}} partner = {{.*}} {rounds_up = 1.0
// CHECK: plan.launch "fp8_matmul"({{.*}} {accumulate = 1.0{{.*}} {deferrable}
graph.program @main {
  %x = graph.read @x : !x
  %w = graph.read @w : !w
  %x8, %xs = graph.to_fp8 %x : (!x) -> (!x8, !scales)
  %y = graph.fp8_linear %x8, %xs, %w : (!x8, !scales, !w) -> !y
  %y8, %ys = graph.to_fp8 %y : (!y) -> (!y8, !scales)
  %dx = graph.fp8_input_grad %y8, %ys, %w : (!y8, !scales, !w) -> !x
  %dw = graph.fp8_weight_grad %x8, %xs, %y8, %ys : (!x8, !scales, !y8, !scales) -> !dw
  graph.accumulate %dw into @dw : !dw
}
