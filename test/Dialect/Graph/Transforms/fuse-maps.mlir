// RUN: spcc-opt %s --graph-fuse-maps | FileCheck %s --implicit-check-not=graph.map --implicit-check-not=graph.sum

!x = tensor<1x8x4xbf16>
!terms = tensor<1x8x4xf32>
!one = tensor<1x8x1xf32>
!w = tensor<4xf32>
!heads = tensor<1x8x2x4xf32>
!by_tokens = tensor<1x8x2x4xf32, #graph.sharding<[_, sp, _, _]>>
!by_heads = tensor<1x8x2x4xf32, #graph.sharding<[_, _, sp, _]>>

module attributes {graph.mesh = #graph.mesh<sp = 2>} {
graph.variable weight @x : !x
graph.variable weight @w : !w
graph.variable weight @matrix : tensor<4x4xbf16>
graph.variable weight @heads : !heads
graph.variable weight @by_tokens : !by_tokens
graph.variable gradient @dw : !w

// Reading the weight does not end the run, and only the result is stored.
// CHECK-LABEL: @norm
// CHECK: %[[Y:.*]] = graph.fused %{{.*}}, %{{.*}} over tensor<1x8x4xf32> : (tensor<1x8x4xbf16>, tensor<4xf32>) -> tensor<1x8x4xf32>
// CHECK-NEXT: ^bb0(%[[A:.*]]: f32, %[[W:.*]]: f32):
// CHECK-NEXT: %[[SQUARE:.*]] = arith.mulf %[[A]], %[[A]]
// CHECK-NEXT: %[[TOTAL:.*]] = graph.across sum %[[SQUARE]]
// CHECK-NEXT: math.fma %[[A]], %[[TOTAL]], %[[W]]
// CHECK: graph.output "y" %[[Y]]
graph.program @norm {
  %x = graph.read @x : !x
  %squares = graph.map %x : (!x) -> !terms {
  ^bb0(%a: f32):
    %r = arith.mulf %a, %a : f32
    graph.yield %r : f32
  }
  %total = graph.sum %squares : (!terms) -> !one
  %w = graph.read @w : !w
  %y = graph.map %x, %total, %w : (!x, !one, !w) -> !terms {
  ^bb0(%a: f32, %t: f32, %b: f32):
    %r = math.fma %a, %t, %b : f32
    graph.yield %r : f32
  }
  graph.output "y" %y : !terms
}

// A value that is not stored is still rounded. A scale and a bias's gradient join
// the map, and the gradient is accumulated after the kernel.
// CHECK-LABEL: @neighbours
// CHECK: %[[BOTH:.*]]:2 = graph.fused {{.*}} -> (tensor<4xf32>, tensor<1x8x4xbf16>)
// CHECK: %[[T:.*]] = math.tanh
// CHECK-NEXT: %[[SHORT:.*]] = arith.truncf %[[T]] : f32 to bf16
// CHECK-NEXT: %[[ROUNDED:.*]] = arith.extf %[[SHORT]]
// CHECK: %[[SCALED:.*]] = arith.mulf %[[ROUNDED]]
// CHECK-NEXT: graph.yield %[[ROUNDED]], %[[SCALED]]
// CHECK: graph.accumulate %[[BOTH]]#0 into @dw
graph.program @neighbours {
  %x = graph.read @x : !x
  %t = graph.map %x : (!x) -> !x {
  ^bb0(%a: f32):
    %r = math.tanh %a : f32
    graph.yield %r : f32
  }
  %dw = graph.bias_grad %t : (!x) -> !w
  graph.accumulate %dw into @dw : !w
  %y = graph.scale %t {factor = 2.0} : (!x) -> !x
  graph.assign %y to @x : !x
}

// CHECK-LABEL: @hand_written_kernels_alone_stay
// CHECK-NEXT: graph.read
// CHECK-NEXT: graph.scale
// CHECK-NEXT: graph.add
graph.program @hand_written_kernels_alone_stay {
  %x = graph.read @x : !x
  %twice = graph.scale %x {factor = 2.0} : (!x) -> !x
  %y = graph.add %x, %twice : (!x, !x) -> !x
  graph.assign %y to @x : !x
}

// CHECK-LABEL: @a_gemm_ends_a_run
// CHECK: graph.fused
// CHECK: graph.linear
// CHECK: graph.fused
graph.program @a_gemm_ends_a_run {
  %x = graph.read @x : !x
  %matrix = graph.read @matrix : tensor<4x4xbf16>
  %total = graph.sum %x : (!x) -> !one
  %y = graph.linear %x, %matrix : (!x, tensor<4x4xbf16>) -> !x
  %top = graph.max %y : (!x) -> !one
}

// A sum over heads is complete only when its kernel ends.
// CHECK-LABEL: @sum_over_heads
// CHECK: %[[SUM:.*]] = graph.fused {{.*}} -> tensor<1x8x1x4xf32>
// CHECK: graph.fused %{{.*}}, %[[SUM]] over
graph.program @sum_over_heads {
  %x = graph.read @heads : !heads
  %sum = graph.sum %x : (!heads) -> tensor<1x8x1x4xf32>
  %y = graph.map %x, %sum : (!heads, tensor<1x8x1x4xf32>) -> !heads {
  ^bb0(%a: f32, %s: f32):
    %r = arith.subf %a, %s : f32
    graph.yield %r : f32
  }
}

// CHECK-LABEL: @all_to_all
// CHECK: graph.fused {{.*}} packs :
// CHECK: graph.all_to_all
// CHECK: graph.fused {{.*}} unpacks 0 :
graph.program @all_to_all {
  %x = graph.read @by_tokens : !by_tokens
  %sent = graph.map %x : (!by_tokens) -> !by_tokens {
  ^bb0(%a: f32):
    %r = math.exp %a : f32
    graph.yield %r : f32
  }
  %received = graph.all_to_all %sent over <sp> from 1 to 2 : !by_tokens to !by_heads
  %y = graph.map %received : (!by_heads) -> !by_heads {
  ^bb0(%a: f32):
    %r = math.log %a : f32
    graph.yield %r : f32
  }
}
}
