// RUN: spcc-opt %s --graph-bufferize=target=sm_90 --split-input-file --verify-diagnostics \
// RUN:   | FileCheck %s

// The filters are widened to f32, and only the queries and keys are normalised.
// CHECK-COUNT-3: plan.launch "generated"
// CHECK-COUNT-2: plan.launch "short_conv"{{.*}}unit_length = 1
// CHECK: plan.launch "short_conv"{{.*}}unit_length = 0
// CHECK: plan.launch "delta_rule"
!k = tensor<1x24x1x16xbf16>
!v = tensor<1x24x2x8xbf16>
!gate = tensor<1x24x2x1xf32>
!kf = tensor<1x16x4xbf16>
!vf = tensor<2x8x4xbf16>
!ids = tensor<1x24xi32>
graph.variable weight @k : !k
graph.variable weight @v : !v
graph.variable weight @gate : !gate
graph.variable weight @kf : !kf
graph.variable weight @vf : !vf
graph.program @p {
  %k = graph.read @k : !k
  %v = graph.read @v : !v
  %g = graph.read @gate : !gate
  %kf = graph.read @kf : !kf
  %vf = graph.read @vf : !vf
  %starts = graph.input starts : !ids
  %y = graph.delta_rule %k, %k, %v, %g, %g, %starts, %kf, %kf, %vf {scale = 0.25, key_heads = array<i32: 0, 0>, key_filter_heads = array<i32: 0>, value_filter_heads = array<i32: 0, 1>}
      : (!k, !k, !v, !gate, !gate, !ids, !kf, !kf, !vf) -> !v
}

// -----

!k = tensor<1x24x1x256xbf16>
!v = tensor<1x24x2x8xbf16>
!gate = tensor<1x24x2x1xf32>
!kf = tensor<1x256x4xbf16>
!vf = tensor<2x8x4xbf16>
!ids = tensor<1x24xi32>
graph.variable weight @k : !k
graph.variable weight @v : !v
graph.variable weight @gate : !gate
graph.variable weight @kf : !kf
graph.variable weight @vf : !vf
graph.program @p {
  %k = graph.read @k : !k
  %v = graph.read @v : !v
  %g = graph.read @gate : !gate
  %kf = graph.read @kf : !kf
  %vf = graph.read @vf : !vf
  %starts = graph.input starts : !ids
  // expected-error @below {{a head of the delta rule has the size 256, and on a GPU}}
  %y = graph.delta_rule %k, %k, %v, %g, %g, %starts, %kf, %kf, %vf {scale = 0.25, key_heads = array<i32: 0, 0>, key_filter_heads = array<i32: 0>, value_filter_heads = array<i32: 0, 1>}
      : (!k, !k, !v, !gate, !gate, !ids, !kf, !kf, !vf) -> !v
}

// -----

!x = tensor<1x24x1x6xbf16>
!filters = tensor<1x6x3xbf16>
!ids = tensor<1x24xi32>
graph.variable weight @x : !x
graph.variable weight @f : !filters
graph.program @p {
  %x = graph.read @x : !x
  %f = graph.read @f : !filters
  %starts = graph.input starts : !ids
  // expected-error @below {{a head of the convolution has 6 channels, and on a GPU}}
  %y = graph.short_conv %x, %starts, %f {filter_heads = array<i32: 0>} : (!x, !ids, !filters) -> !x
}
