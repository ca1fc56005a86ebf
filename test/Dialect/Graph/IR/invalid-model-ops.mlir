// RUN: spcc-opt %s --split-input-file --verify-diagnostics

// What a model's ops require beyond their sharding rules.

!ids = tensor<1x8xi32>
!x = tensor<1x8x4xf32>
graph.program @p {
  %positions = graph.input positions : !ids
  // expected-error @+1 {{must give a cosine and a sine for each frequency}}
  %table = graph.rotary_table %positions {frequencies = array<f32: 1.0>} : (!ids) -> !x
}

// -----

!odd = tensor<1x8x2x3xf32>
!table = tensor<1x8x3xf32>
graph.variable weight @odd : !odd
graph.variable weight @table : !table
graph.program @p {
  %odd = graph.read @odd : !odd
  %table = graph.read @table : !table
  // expected-error @+1 {{must have an even head size}}
  %y = graph.rope %odd, %table : (!odd, !table) -> !odd
}

// -----

!heads = tensor<1x8x2x4xf32>
!table = tensor<1x8x6xf32>
graph.variable weight @heads : !heads
graph.variable weight @table : !table
graph.program @p {
  %x = graph.read @heads : !heads
  %table = graph.read @table : !table
  // expected-error @+1 {{must have a table of an even width, from 2 to the head size, 4}}
  %y = graph.rope %x, %table : (!heads, !table) -> !heads
}

// -----

!ids = tensor<1x8xi32>
graph.program @p {
  %positions = graph.input positions : !ids
  %long = graph.input is_long {window = 4} : !ids
  // expected-error @+1 {{must have is_long and a long frequency for each frequency, or neither}}
  %table = graph.rotary_table %positions, %long {frequencies = array<f32: 1.0>}
      : (!ids, !ids) -> tensor<1x8x2xf32>
}

// -----

!heads = tensor<1x8x2x4xf32>
!mask = tensor<1x5x8xi32>
graph.variable weight @heads : !heads
graph.program @p {
  %x = graph.read @heads : !heads
  %mask = graph.input mask : !mask
  // expected-error @+1 {{must have a soft_cap from 1e-6 to 1e6}}
  %y = graph.attention %x, %x, %x, %mask {scale = 0.5, soft_cap = 0.0}
      : (!heads, !heads, !heads, !mask) -> !heads
}

// -----

!x = tensor<1x8x4xf32>
!ids = tensor<1x8xi32>
graph.variable weight @x : !x
graph.program @p {
  %x = graph.read @x : !x
  %noise = graph.input noise : !ids
  // expected-error @+1 {{must have a dropout from 0 to below 1}}
  %y = graph.dropout %x, %noise {dropout = 1.0} : (!x, !ids) -> !x
}

// -----

!heads = tensor<1x8x2x4xf32>
!mask = tensor<1x5x8xi32>
graph.variable weight @heads : !heads
graph.program @p {
  %heads = graph.read @heads : !heads
  %mask = graph.input mask : !mask
  // expected-error @+1 {{must have both noise and dropout, or neither}}
  %y = graph.attention %heads, %heads, %heads, %mask {scale = 0.5, dropout = 0.1} : (!heads, !heads, !heads, !mask) -> !heads
}

// -----

!three = tensor<1x8x3x4xf32>
!heads = tensor<1x8x2x4xf32>
!mask = tensor<1x5x8xi32>
graph.variable weight @three : !three
graph.variable weight @heads : !heads
graph.program @p {
  %three = graph.read @three : !three
  %heads = graph.read @heads : !heads
  %mask = graph.input mask : !mask
  // expected-error @+1 {{has 3 query heads, which 2 KV heads cannot share evenly}}
  %y = graph.attention %three, %heads, %heads, %mask {scale = 0.5} : (!three, !heads, !heads, !mask) -> !three
}

// -----

!odd = tensor<1x8x2x3xf32>
!mask = tensor<1x5x8xi32>
graph.variable weight @odd : !odd
graph.program @p {
  %odd = graph.read @odd : !odd
  %mask = graph.input mask : !mask
  // expected-error @+1 {{must have an even head size}}
  %y = graph.attention %odd, %odd, %odd, %mask {scale = 0.5} : (!odd, !odd, !odd, !mask) -> !odd
}

// -----

!heads = tensor<1x8x2x4xf32>
!mask = tensor<1x5x8xi32>
graph.variable weight @heads : !heads
graph.program @p {
  %heads = graph.read @heads : !heads
  %mask = graph.input mask : !mask
  // expected-error @+1 {{must have a positive scale}}
  %y = graph.attention %heads, %heads, %heads, %mask {scale = 0.0} : (!heads, !heads, !heads, !mask) -> !heads
}

// -----

!heads = tensor<1x8x2x4xf32>
!mask = tensor<1x5x8xi32>
!lse = tensor<1x2x8xf32>
graph.variable weight @heads : !heads
graph.program @p {
  %heads = graph.read @heads : !heads
  %mask = graph.input mask : !mask
  // expected-error @+1 {{must give a KV head for each query head}}
  %y:2 = graph.flash_mask %heads, %heads, %heads, %mask {scale = 0.5, kv_heads = array<i32: 0>}
      : (!heads, !heads, !heads, !mask) -> (!heads, !lse)
}

// -----

!heads = tensor<1x8x2x4xf32>
!mask = tensor<1x5x8xi32>
!lse = tensor<1x2x8xf32>
graph.variable weight @heads : !heads
graph.program @p {
  %heads = graph.read @heads : !heads
  %mask = graph.input mask : !mask
  // expected-error @+1 {{has no KV head 2}}
  %y:2 = graph.flash_mask %heads, %heads, %heads, %mask {scale = 0.5, kv_heads = array<i32: 0, 2>}
      : (!heads, !heads, !heads, !mask) -> (!heads, !lse)
}

// -----

!heads = tensor<1x8x2x4xf32>
!mask = tensor<1x5x8xi32>
!lse = tensor<1x2x8xf32>
graph.variable weight @heads : !heads
graph.program @p {
  %heads = graph.read @heads : !heads
  %mask = graph.input mask : !mask
  // expected-error @+1 {{must have a salt for each head just if it has noise}}
  %y:2 = graph.flash_mask %heads, %heads, %heads, %mask {scale = 0.5, kv_heads = array<i32: 0, 1>, salts = array<i32: 1, 2>}
      : (!heads, !heads, !heads, !mask) -> (!heads, !lse)
}

// -----

!own_heads = tensor<1x8x2x4xf32, #graph.sharding<[_, _, tp, _]>>
!mask = tensor<1x5x8xi32>
!own_lse = tensor<1x2x8xf32, #graph.sharding<[_, tp, _]>>
module attributes {graph.mesh = #graph.mesh<tp = 4>} {
  graph.variable weight @own_heads : !own_heads
  graph.program @p {
    %own_heads = graph.read @own_heads : !own_heads
    %mask = graph.input mask : !mask
    // expected-error @+1 {{cannot split its heads 4 ways}}
    %y:2 = graph.flash_mask %own_heads, %own_heads, %own_heads, %mask {scale = 0.5, kv_heads = array<i32: 0, 1>}
        : (!own_heads, !own_heads, !own_heads, !mask) -> (!own_heads, !own_lse)
  }
}

// -----

!own_heads = tensor<1x8x2x4xf32, #graph.sharding<[_, _, tp, _]>>
!mask = tensor<1x5x8xi32>
!own_lse = tensor<1x2x8xf32, #graph.sharding<[_, tp, _]>>
module attributes {graph.mesh = #graph.mesh<tp = 2>} {
  graph.variable weight @own_heads : !own_heads
  graph.program @p {
    %own_heads = graph.read @own_heads : !own_heads
    %mask = graph.input mask : !mask
    // expected-error @+1 {{has query head 1 and KV head 0 on different ranks}}
    %y:2 = graph.flash_mask %own_heads, %own_heads, %own_heads, %mask {scale = 0.5, kv_heads = array<i32: 0, 0>}
        : (!own_heads, !own_heads, !own_heads, !mask) -> (!own_heads, !own_lse)
  }
}

// -----

!heads = tensor<1x8x2x4xf32>
!three = tensor<1x8x3x4xf32>
graph.variable weight @heads : !heads
graph.program @p {
  %heads = graph.read @heads : !heads
  // expected-error @+1 {{must have a table entry for each head of a group}}
  %y = graph.gather_heads %heads {groups = 1, table = array<i32: 0, 1>} : (!heads) -> !three
}

// -----

!three = tensor<1x8x3x4xf32>
!heads = tensor<1x8x2x4xf32>
graph.variable weight @three : !three
graph.program @p {
  %three = graph.read @three : !three
  // expected-error @+1 {{has no head 2 in a group}}
  %y = graph.scatter_heads %three {groups = 1, table = array<i32: 0, 1, 2>} : (!three) -> !heads
}

// -----

!x = tensor<1x8x4xf32>
!w = tensor<4x4xf32>
!targets = tensor<1x8x!graph.targets>
!s = tensor<f32>
graph.variable weight @x : !x
graph.variable weight @w : !w
graph.program @p {
  %x = graph.read @x : !x
  %w = graph.read @w : !w
  %targets = graph.input targets : !targets
  // expected-error @+1 {{must have a slot for each token}}
  %loss:2 = graph.linear_cross_entropy %x, %w, %targets : (!x, !w, !targets) -> (!s, tensor<1x7xf32>)
}

// -----

!x = tensor<1x8x4xf32>
!w = tensor<4x4xf32>
!targets = tensor<1x8x!graph.targets>
graph.variable weight @x : !x
graph.variable weight @w : !w
graph.program @p {
  %x = graph.read @x : !x
  %w = graph.read @w : !w
  %targets = graph.input targets : !targets
  // expected-error @+1 {{must have a weight of one row}}
  %scores = graph.linear_score %x, %w, %targets : (!x, !w, !targets) -> tensor<1x8xf32>
}

// -----

!bucket = tensor<1x32xf32>
!w = tensor<4x4xf32>
graph.variable weight @bucket : !bucket
graph.program @p {
  %bucket = graph.read @bucket : !bucket
  // expected-error @+1 {{must have a matrix, and an offset for each member}}
  %w = graph.unpack %bucket {offsets = array<i64: 0, 16>} : (!bucket) -> !w
}

// -----

!bucket = tensor<1x32xf32, #graph.sharding<[_, dp]>>
!w = tensor<4x4xf32>
graph.variable weight @bucket : !bucket
graph.program @p {
  %bucket = graph.read @bucket : !bucket
  // expected-error @+1 {{must have whole rows of its bucket}}
  %w = graph.unpack %bucket {offsets = array<i64: 0>} : (!bucket) -> !w
}

// -----

!bucket = tensor<1x32xf32>
graph.variable weight @bucket : !bucket
graph.program @p {
  %bucket = graph.read @bucket : !bucket
  // expected-error @+1 {{has a member that is not sharded and typed like its bucket}}
  %w = graph.unpack %bucket {offsets = array<i64: 0>} : (!bucket) -> tensor<4x4xbf16>
}

// -----

!w = tensor<4x4xf32>
!bucket = tensor<1x32xf32>
graph.variable weight @w : !w
graph.program @p {
  %w = graph.read @w : !w
  // expected-error @+1 {{has a member outside its bucket}}
  %bucket = graph.pack %w {offsets = array<i64: 17>} : (!w) -> !bucket
}

// -----

!heads = tensor<1x8x2x4xf32>
!mask = tensor<1x5x8xi32>
graph.variable weight @heads : !heads
graph.variable weight @sinks : tensor<3xf32>
graph.program @p {
  %heads = graph.read @heads : !heads
  %sinks = graph.read @sinks : tensor<3xf32>
  %mask = graph.input mask : !mask
  // expected-error @+1 {{must have a sink for each query head}}
  %y = graph.attention %heads, %heads, %heads, %mask, %sinks {scale = 0.5}
      : (!heads, !heads, !heads, !mask, tensor<3xf32>) -> !heads
}

// -----

!heads = tensor<1x8x2x4xf32>
!mask = tensor<1x5x8xi32>
graph.variable weight @heads : !heads
graph.program @p {
  %heads = graph.read @heads : !heads
  %mask = graph.input mask : !mask
  // expected-error @+1 {{must have a sink index for each head just if it has sinks}}
  %y:2 = graph.flash_mask %heads, %heads, %heads, %mask {scale = 0.5, kv_heads = array<i32: 0, 1>, sink_indices = array<i32: 0, 1>}
      : (!heads, !heads, !heads, !mask) -> (!heads, tensor<1x2x8xf32>)
}

// -----

!keys = tensor<1x8x2x4xf32>
!values = tensor<1x8x2x6xf32>
!mask = tensor<1x5x8xi32>
graph.variable weight @keys : !keys
graph.variable weight @values : !values
graph.program @p {
  %k = graph.read @keys : !keys
  %v = graph.read @values : !values
  %mask = graph.input mask : !mask
  // expected-error @+1 {{has values of size 6, which is more than its keys' 4}}
  %y = graph.attention %k, %k, %v, %mask {scale = 0.5} : (!keys, !keys, !values, !mask) -> !values
}
