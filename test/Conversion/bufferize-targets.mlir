// RUN: spcc-opt %s --graph-bufferize=target=sm_90 --split-input-file --verify-diagnostics | FileCheck %s
// RUN: not spcc-opt %s --graph-bufferize=target=abacus --split-input-file 2>&1 | FileCheck %s --check-prefix=TARGET
// RUN: not spcc-opt %s --graph-bufferize=loss-tile=0 --split-input-file 2>&1 | FileCheck %s --check-prefix=TILE

// TARGET: error: there is no target abacus
// TILE: error: a tile of the loss has at least one target

// CHECK-LABEL: module @a_gpus_gemms_share_their_scratch
// CHECK: %[[SCRATCH:.*]] = plan.buffer workspace 33554432
// CHECK: %[[FIRST:.*]] = plan.view %[[SCRATCH]][0]
// CHECK-NEXT: plan.launch "matmul"{{.*}} scratch = %[[FIRST]])
// CHECK: %[[SECOND:.*]] = plan.view %[[SCRATCH]][0]
// CHECK-NEXT: plan.launch "matmul"{{.*}} scratch = %[[SECOND]])
!x = tensor<1x8x4xbf16>
!w = tensor<4x4xbf16>
module @a_gpus_gemms_share_their_scratch {
  graph.variable weight @x : !x
  graph.variable weight @w : !w
  graph.program @p {
    %x = graph.read @x : !x
    %w = graph.read @w : !w
    %y = graph.linear %x, %w : (!x, !w) -> !x
    %z = graph.linear %y, %w : (!x, !w) -> !x
  }
}

// -----

!heads = tensor<1x8x1x6xbf16>
graph.variable weight @q : !heads
graph.program @p {
  %q = graph.read @q : !heads
  %mask = graph.input mask : tensor<1x5x8xi32>
  // expected-error @+1 {{the head size is 6, and on a GPU it must be a multiple of 8, up to 512}}
  %y:2 = graph.flash_mask %q, %q, %q, %mask {scale = 0.5, kv_heads = array<i32: 0>}
      : (!heads, !heads, !heads, tensor<1x5x8xi32>) -> (!heads, tensor<1x1x8xf32>)
}

// -----

graph.program @p {
  // expected-error @+1 {{has no kernel; an earlier stage must remove it}}
  %w = graph.parameter <"w" [4]> ["embed"] : tensor<4xf32>
}

// -----

!keys = tensor<1x8x1x8xbf16>
!values = tensor<1x8x1x4xbf16>
graph.variable weight @keys : !keys
graph.variable weight @values : !values
graph.program @p {
  %k = graph.read @keys : !keys
  %v = graph.read @values : !values
  %mask = graph.input mask : tensor<1x5x8xi32>
  // expected-error @+1 {{the head size is 4, and on a GPU it must be a multiple of 8}}
  %y:2 = graph.flash_mask %k, %k, %v, %mask {scale = 0.5, kv_heads = array<i32: 0>}
      : (!keys, !keys, !values, tensor<1x5x8xi32>) -> (!values, tensor<1x1x8xf32>)
}
