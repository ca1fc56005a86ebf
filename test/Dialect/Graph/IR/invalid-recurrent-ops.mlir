// RUN: spcc-opt %s --split-input-file --verify-diagnostics

!x = tensor<1x24x3x8xf32>
!filters = tensor<3x8x4xf32>
!ids = tensor<1x24xi32>
graph.variable weight @x : !x
graph.variable weight @f : !filters
graph.program @p {
  %x = graph.read @x : !x
  %f = graph.read @f : !filters
  %starts = graph.input positions : !ids
  // expected-error @below {{must take the input starts}}
  %y = graph.short_conv %x, %starts, %f : (!x, !ids, !filters) -> !x
}

// -----

!x = tensor<1x24x3x8xf32>
!filters = tensor<2x8x4xf32>
!ids = tensor<1x24xi32>
graph.variable weight @x : !x
graph.variable weight @f : !filters
graph.program @p {
  %x = graph.read @x : !x
  %f = graph.read @f : !filters
  %starts = graph.input starts : !ids
  // expected-error @below {{must have filters for each head}}
  %y = graph.short_conv %x, %starts, %f : (!x, !ids, !filters) -> !x
}

// -----

!x = tensor<1x24x3x8xf32>
!filters = tensor<3x8x5xf32>
!ids = tensor<1x24xi32>
graph.variable weight @x : !x
graph.variable weight @f : !filters
graph.program @p {
  %x = graph.read @x : !x
  %f = graph.read @f : !filters
  %starts = graph.input starts : !ids
  // expected-error @below {{must have at most 4 taps}}
  %y = graph.short_conv %x, %starts, %f : (!x, !ids, !filters) -> !x
}

// -----

!k = tensor<1x24x2x8xf32>
!v = tensor<1x24x3x8xf32>
!gate = tensor<1x24x3x1xf32>
!kf = tensor<2x8x4xf32>
!vf = tensor<3x8x4xf32>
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
  // expected-error @below {{has 3 value heads, which 2 key heads cannot share evenly}}
  %y = graph.delta_rule %k, %k, %v, %g, %g, %starts, %kf, %kf, %vf {scale = 0.25}
      : (!k, !k, !v, !gate, !gate, !ids, !kf, !kf, !vf) -> !v
}

// -----

!k = tensor<1x24x2x8xf32>
!v = tensor<1x24x4x8xf32>
!gate = tensor<1x24x4x8xf32>
!kf = tensor<2x8x4xf32>
!vf = tensor<4x8x4xf32>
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
  // expected-error @below {{must have one decay and one strength for each head}}
  %y = graph.delta_rule %k, %k, %v, %g, %g, %starts, %kf, %kf, %vf {scale = 0.25}
      : (!k, !k, !v, !gate, !gate, !ids, !kf, !kf, !vf) -> !v
}
