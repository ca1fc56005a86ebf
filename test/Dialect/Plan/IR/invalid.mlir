// RUN: spcc-opt %s --split-input-file --verify-diagnostics

// The plan dialect's ops.

%buffer = plan.buffer activations 64
// expected-error @+1 {{must have elements of f32, bf16, f8E4M3FN or i32}}
%view = plan.view %buffer[0] : memref<4xf16>

// -----

%buffer = plan.buffer activations 64
// expected-error @+1 {{must have static strides and no offset in its type}}
%view = plan.view %buffer[0] : memref<4xf32, strided<[1], offset: 2>>

// -----

%buffer = plan.buffer activations 64
// expected-error @+1 {{may have a step only in plan.tiles}}
%view = plan.view %buffer[0] step 16 : memref<4xf32>

// -----

%buffer = builtin.unrealized_conversion_cast to !plan.buffer
// expected-error @+1 {{must look into a plan.buffer}}
%view = plan.view %buffer[0] : memref<4xf32>

// -----

%buffer = plan.buffer activations 64
// expected-error @+1 {{ends at byte 68 of a buffer of 64}}
%view = plan.view %buffer[20] : memref<2x4xf32, strided<[8, 1]>>

// -----

// The last rank's view must fit too.
module attributes {graph.mesh = #graph.mesh<tp = 4>} {
  %buffer = plan.buffer activations 64
  // expected-error @+1 {{ends at byte 80 of a buffer of 64}}
  %view = plan.view %buffer[0 + <tp> * 24] : memref<2xi32>
}

// -----

// So must the last tile's.
%buffer = plan.buffer activations 64
plan.program "p" {
  plan.tiles 5 of 4 {
    // expected-error @+1 {{ends at byte 80 of a buffer of 64}}
    %view = plan.view %buffer[0] step 16 : memref<4xf32>
  }
}

// -----

plan.program "p" {
  %buffer = plan.buffer activations 64
  %x = plan.view %buffer[0] : memref<1x4xf32>
  // expected-error @+1 {{must name each of its views}}
  "plan.launch"(%x) <{kernel = "zero", read_names = [], write_names = [], operandSegmentSizes = array<i32: 0, 1>}>
      : (!plan.view) -> ()
}

// -----

plan.program "p" {
  %buffer = plan.buffer activations 64
  %x = plan.view %buffer[0] : memref<1x4xf32>
  // expected-error @+1 {{names "zeros", which is no kernel}}
  plan.launch "zeros"() -> (to = %x)
}

// -----

plan.program "p" {
  %buffer = plan.buffer activations 64
  %x = plan.view %buffer[0] : memref<1x4xf32>
  // expected-error @+1 {{has the argument y, which the kernel does not write}}
  plan.launch "zero"() -> (y = %x)
}

// -----

plan.program "p" {
  %buffer = plan.buffer activations 64
  %x = plan.view %buffer[0] : memref<1x4xf32>
  // expected-error @+1 {{has the argument to, which the kernel does not read}}
  plan.launch "zero"(to = %x) -> ()
}

// -----

plan.program "p" {
  %buffer = plan.buffer activations 64
  %x = plan.view %buffer[0] : memref<1x4xf32>
  // expected-error @+1 {{lacks the argument from}}
  plan.launch "copy"() -> (to = %x)
}

// -----

plan.program "p" {
  %buffer = plan.buffer activations 64
  %x = plan.view %buffer[0] : memref<1x4xf32>
  // expected-error @+1 {{has the scalar "facter", which is no float that the kernel takes}}
  plan.launch "scale"(x = %x) -> (y = %x) with {facter = 2.0}
}

// -----

plan.program "p" {
  %buffer = plan.buffer activations 64
  %x = plan.view %buffer[0] : memref<1x4xf32>
  // expected-error @+1 {{has the scalar "factor", which is no float that the kernel takes}}
  plan.launch "scale"(x = %x) -> (y = %x) with {factor = 2}
}

// -----

plan.program "p" {
  %buffer = plan.buffer activations 64
  %x = plan.view %buffer[0] : memref<4xf32, strided<[2]>>
  // expected-error @+1 {{must have dense views of one element type}}
  plan.collective all_reduce over <dp> %x -> %x on compute
}

// -----

module attributes {graph.mesh = #graph.mesh<tp = 3>} {
  plan.program "p" {
    %buffer = plan.buffer activations 64
    %x = plan.view %buffer[0] : memref<1x4xf32>
    // expected-error @+1 {{cannot cut 4 elements into 3 blocks}}
    plan.collective all_to_all over <tp> %x -> %x on compute
  }
}

// -----

module attributes {graph.mesh = #graph.mesh<tp = 4>} {
  plan.program "p" {
    %buffer = plan.buffer activations 64
    %x = plan.view %buffer[0] : memref<1x4xf32>
    // expected-error @+1 {{must receive 16 elements}}
    plan.collective all_gather over <tp> %x -> %x on compute
  }
}

// -----

%buffer = plan.buffer activations 64
%view = plan.view %buffer[0] : memref<2x4xi32>
// expected-error @+1 {{must have a dense view of one rank's block}}
plan.input "tokens" %view of tensor<2x8xi32>

// -----

plan.program "p" {
  %buffer = plan.buffer activations 64
  %x = plan.view %buffer[0] : memref<1x4xf32>
  // expected-error @+1 {{cannot be a partial sum}}
  plan.output "x" %x of tensor<4xf32, #graph.sharding<[_] partial <dp>>>
}

// -----

%buffer = plan.buffer activations 64
%view = plan.view %buffer[0] : memref<4xi32>
// expected-error @+1 {{must have a dense view that its data fills}}
plan.constant %view = array<i32: 1, 2, 3>

// -----

// expected-error @+1 {{must have a memref within its domain, and an alignment, for each operand}}
plan.kernel 0 over [8, 4] reads [memref<8x5xf32>] writes [memref<8x4xf32>] aligned [4, 4] {
^bb0(%x: f32):
  plan.yield %x
}
