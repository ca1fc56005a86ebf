// RUN: spcc-opt %s --graph-bufferize | FileCheck %s

!x = tensor<1x64x2x4xf32>
!half = tensor<1x64x2x2xf32>
!w = tensor<4xf32>
graph.variable weight @x : !x
graph.variable weight @w : !w
graph.variable gradient @dw : !w

// Two launches share the first kernel. An operand broadcasts by extents of 1.
// CHECK: plan.kernel 0 over [64, 2, 4] reads [memref<64x2x4xf32>, memref<1x1x4xf32>] writes [memref<64x2x4xf32>]
// CHECK: arith.mulf
// The second sums over the tokens in 8 parts.
// CHECK: plan.kernel 1 over [64, 2, 4] reads [memref<64x2x4xf32>] writes [memref<8x2x4xf32>]
// The third reads a part of each head where it lies, and sums over the heads.
// CHECK: plan.kernel 2 over [2, 64, 2] reads [memref<2x64x2xf32, strided<[4, 8, 1]>>] writes [memref<1x64x2xf32>]
// CHECK-NOT: plan.kernel

// CHECK: plan.program "main"
// CHECK: %[[Y:.*]] = plan.buffer activations 2048
// CHECK: plan.launch "generated"(x0 = %{{.*}}, x1 = %{{.*}}) -> (y0 = %{{.*}}) with {number = 0.0
// The second works in place.
// CHECK-NOT: plan.buffer
// CHECK: plan.launch "generated"({{.*}} with {number = 0.0
// CHECK: %[[PARTS:.*]] = plan.buffer activations 256
// CHECK: plan.launch "generated"({{.*}} with {number = 1.0
// CHECK-NEXT: plan.view %[[PARTS]][0] : memref<16x4xf32>
// CHECK: plan.launch "sum_rows"
// CHECK-NOT: plan.launch
// CHECK: plan.launch "generated"({{.*}} with {number = 2.0
graph.program @main {
  %x = graph.read @x : !x
  %w = graph.read @w : !w
  %y = graph.fused %x, %w over !x : (!x, !w) -> !x {
  ^bb0(%a: f32, %b: f32):
    %r = arith.mulf %a, %b : f32
    graph.yield %r : f32
  }
  %z = graph.fused %y, %w over !x : (!x, !w) -> !x {
  ^bb0(%a: f32, %b: f32):
    %r = arith.mulf %a, %b : f32
    graph.yield %r : f32
  }
  %dw = graph.fused %z over !x : (!x) -> !w {
  ^bb0(%a: f32):
    graph.yield %a : f32
  }
  graph.accumulate %dw into @dw : !w
  %low, %high = graph.split %z : (!x) -> (!half, !half)
  %sum = graph.fused %high over !half : (!half) -> tensor<1x64x1x2xf32> {
  ^bb0(%a: f32):
    graph.yield %a : f32
  }
}
