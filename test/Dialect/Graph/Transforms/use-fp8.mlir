// RUN: spcc-opt %s --graph-use-fp8 | FileCheck %s --implicit-check-not=graph.to_fp8
// RUN: spcc-opt %s --graph-use-fp8 --graph-fuse-maps | FileCheck %s --check-prefix=FUSED

!x = tensor<1x8x32xbf16>
!w = tensor<32x32xbf16>
!dw = tensor<32x32xf32>
!gain = tensor<32xf32>
!own = tensor<1x8x32xbf16, #graph.sharding<[_, tp, _]>>
!split = tensor<1x8x32xbf16, #graph.sharding<[_, _, tp]>>
!split_w = tensor<32x32xbf16, #graph.sharding<[_, tp]>>
!partial = tensor<1x8x32xbf16, #graph.sharding<[_, _, _] partial <tp>>>

module attributes {graph.mesh = #graph.mesh<tp = 2>} {
  graph.variable weight @x : !x
  graph.variable weight @w : !w
  graph.variable weight @gain : !gain
  graph.variable weight @own : !own
  graph.variable weight @split : !split
  graph.variable weight @split_w : !split_w

  // The input is rounded where it is made, and its codes serve the backward pass too. The two
  // gradients share their scales.
  // CHECK-LABEL: @three_products
  // CHECK: graph.rms_norm
  // CHECK-NEXT: %[[X:.*]], %[[XS:.*]] = graph.to_fp8 {{.*}} -> (tensor<1x8x32xf8E4M3FN>, tensor<1x8x1xf32>)
  // CHECK: graph.fp8_linear %[[X]], %[[XS]],
  // CHECK-NEXT: graph.swiglu_grad
  // CHECK-NEXT: %[[DY:.*]]:2, %[[DYS:.*]] = graph.to_fp8
  // CHECK-NEXT: graph.fp8_input_grad %[[DY]]#0, %[[DY]]#1, %[[DYS]],
  // CHECK-NEXT: graph.fp8_weight_grad %[[X]], %[[XS]], %[[DY]]#0, %[[DY]]#1, %[[DYS]] :
  // Neither the norm's result nor the gradients are ever stored in bf16.
  // FUSED-LABEL: @three_products
  // FUSED: graph.fused {{.*}} -> (tensor<1x8x32xf8E4M3FN>, tensor<1x8x1xf32>)
  // FUSED: graph.across sum
  // FUSED: graph.across max
  // FUSED: graph.fused {{.*}} -> (tensor<1x8x32xf8E4M3FN>, tensor<1x8x32xf8E4M3FN>, tensor<1x8x1xf32>)
  // FUSED: math.exp
  graph.program @three_products {
    %x = graph.read @x : !x
    %gain = graph.read @gain : !gain
    %normed = graph.rms_norm %x, %gain {epsilon = 1.0e-6} : (!x, !gain) -> !x
    %w = graph.read @w : !w
    %gate, %up = graph.linear %normed, %w, %w {fp8} : (!x, !w, !w) -> (!x, !x)
    %dgate, %dup = graph.swiglu_grad %gate, %up, %x : (!x, !x, !x) -> (!x, !x)
    %dx = graph.linear_input_grad %dgate, %dup, %w, %w {fp8} : (!x, !x, !w, !w) -> !x
    %dw:2 = graph.linear_weight_grad %normed, %dgate, %dup {fp8} : (!x, !x, !x) -> (!dw, !dw)
  }

  // Keeping its codes too would take more memory.
  // CHECK-LABEL: @an_input_that_is_kept_anyway
  // CHECK: graph.to_fp8
  // CHECK-NEXT: graph.fp8_linear
  // CHECK-NEXT: graph.to_fp8
  // CHECK-NEXT: graph.linear
  // CHECK-NEXT: graph.to_fp8
  // CHECK-NEXT: graph.fp8_weight_grad
  graph.program @an_input_that_is_kept_anyway {
    %x = graph.read @x : !x
    %w = graph.read @w : !w
    %y = graph.linear %x, %w {fp8} : (!x, !w) -> !x
    %z = graph.linear %x, %w : (!x, !w) -> !x
    %dw = graph.linear_weight_grad %x, %y {fp8} : (!x, !x) -> !dw
  }

  // CHECK-LABEL: @codes_are_gathered
  // CHECK: %[[OWN:.*]], %[[SCALES:.*]] = graph.to_fp8
  // CHECK-NEXT: graph.all_gather %[[SCALES]]
  // CHECK-NEXT: graph.all_gather %[[OWN]]
  // CHECK-NOT: graph.all_gather
  graph.program @codes_are_gathered {
    %own = graph.read @own : !own
    %x = graph.all_gather %own over <tp> from 1 : !own to !x
    %w = graph.read @w : !w
    %y = graph.linear %x, %w {fp8} : (!x, !w) -> !x
  }

  // CHECK-LABEL: @a_gather_is_also_rounded_with_others
  // CHECK: graph.to_fp8
  // CHECK: %[[WHOLE:.*]] = graph.all_gather {{.*}} to tensor<1x8x32xbf16>
  // CHECK-NEXT: graph.to_fp8 %[[WHOLE]], %[[WHOLE]]
  graph.program @a_gather_is_also_rounded_with_others {
    %own = graph.read @own : !own
    %dy = graph.all_gather %own over <tp> from 1 : !own to !x
    %w = graph.read @w : !w
    %one = graph.linear_input_grad %dy, %w {fp8} : (!x, !w) -> !x
    %two = graph.linear_input_grad %dy, %dy, %w, %w {fp8} : (!x, !x, !w, !w) -> !x
  }

  // CHECK-LABEL: @each_rank_has_its_own_scales
  // CHECK: graph.to_fp8 {{.*}} tensor<1x8x2xf32, #graph.sharding<[_, _, tp]>>)
  graph.program @each_rank_has_its_own_scales {
    %x = graph.read @split : !split
    %w = graph.read @split_w : !split_w
    %y = graph.linear %x, %w {fp8} : (!split, !split_w) -> !partial
  }
}
