// RUN: spcc-opt %s --plan-start-sums | FileCheck %s --implicit-check-not='"zero"' --implicit-check-not=starts_sum

%0 = plan.buffer gradients 64
%1 = plan.buffer gradients 16
%2 = plan.buffer activations 16
%x = plan.view %2[0] : memref<2x2xf32>
%middle = plan.view %0[16] : memref<4x2xf32>
%tall = plan.view %0[0] : memref<4x2xf32>
%read_first = plan.view %1[0] : memref<2x2xf32>

// One GEMM covers the end of the first zero and the start of the second.
// CHECK-LABEL: "begin_step"
// CHECK: plan.view %0[0] : memref<1x4xf32>
// CHECK-NEXT: "zero"
// CHECK: plan.view %0[48] : memref<1x4xf32>
// CHECK-NEXT: "zero"
// CHECK: "zero"
plan.program "begin_step" {
  %low = plan.view %0[0] : memref<1x8xf32>
  plan.launch "zero"() -> (to = %low)
  %high = plan.view %0[32] : memref<1x8xf32>
  plan.launch "zero"() -> (to = %high)
  plan.launch "zero"() -> (to = %read_first)
}

// CHECK-LABEL: "micro_batch"
plan.program "micro_batch" {
  // The runtime clears for a launch that it skips.
  // CHECK-NEXT: "matmul"{{.*}} {accumulate = 1.0{{.*}}, starts_sum = 1.0{{.*}} {min_targets = 1
  plan.launch "matmul"(a = %x, b = %x) -> (c = %middle) with {accumulate = 1.0} {min_targets = 1}
  // These sums have been used, in whole or in part.
  // CHECK-NEXT: "matmul"{{.*}} {accumulate = 1.0
  // CHECK-NEXT: "matmul"{{.*}} {accumulate = 1.0
  plan.launch "matmul"(a = %x, b = %x) -> (c = %middle) with {accumulate = 1.0}
  plan.launch "matmul"(a = %x, b = %x) -> (c = %tall) with {accumulate = 1.0}
  // CHECK-NEXT: "add"
  // CHECK-NEXT: "matmul"{{.*}} {accumulate = 1.0
  plan.launch "add"(a = %read_first, b = %x) -> (sum = %read_first)
  plan.launch "matmul"(a = %x, b = %x) -> (c = %read_first) with {accumulate = 1.0}

  // As ZeRO's bucket is, this is cleared in every micro-batch.
  // CHECK: "matmul"{{.*}} {accumulate = 0.0
  %3 = plan.buffer communication 16
  %bucket = plan.view %3[0] : memref<2x2xf32>
  plan.launch "zero"() -> (to = %bucket)
  plan.launch "matmul"(a = %x, b = %x) -> (c = %bucket) with {accumulate = 1.0}

  // CHECK: "zero"
  // CHECK-NEXT: "matmul"{{.*}} {accumulate = 1.0
  %4 = plan.buffer communication 16
  %skipped = plan.view %4[0] : memref<2x2xf32>
  plan.launch "zero"() -> (to = %skipped)
  plan.launch "matmul"(a = %x, b = %x) -> (c = %skipped) with {accumulate = 1.0} {min_targets = 1}
}
