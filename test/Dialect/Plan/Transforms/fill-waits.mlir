// RUN: spcc-opt %s --plan-fill-waits | FileCheck %s

%0 = plan.buffer activations 134217728
%1 = plan.buffer activations 134217728
%2 = plan.buffer activations 134217728
%3 = plan.buffer gradients 67108864
%x = plan.view %0[0] : memref<16384x4096xbf16>
%xt = plan.view %0[0] : memref<4096x16384xbf16, strided<[1, 4096]>>
%y = plan.view %1[0] : memref<16384x4096xbf16>
%z = plan.view %2[0] : memref<16384x4096xbf16>
%dw = plan.view %3[0] : memref<4096x4096xf32>

// CHECK-LABEL: plan.program "fills"
// CHECK-NEXT: plan.launch "makes"
// CHECK-NEXT: plan.collective
// CHECK-NEXT: plan.launch "matmul"
// CHECK-NEXT: plan.launch "waits"
plan.program "fills" {
  plan.launch "matmul"(a = %xt, b = %x) -> (c = %dw)
  plan.launch "makes"() -> (y = %y)
  plan.collective all_reduce over <tp> %y -> %y on compute
  plan.launch "waits"(x = %y) -> (y = %z)
}

// CHECK-LABEL: plan.program "its_operand_is_overwritten"
// CHECK-NEXT: plan.launch "matmul"
// CHECK-NEXT: plan.launch "makes"
plan.program "its_operand_is_overwritten" {
  plan.launch "matmul"(a = %xt, b = %x) -> (c = %dw)
  plan.launch "makes"() -> (y = %x)
  plan.collective all_reduce over <tp> %y -> %y on compute
  plan.launch "waits"(x = %y) -> (y = %z)
}

// CHECK-LABEL: plan.program "the_urgent_one_goes_first"
// CHECK-NEXT: plan.collective all_reduce over <tp>
// CHECK-NEXT: plan.collective all_reduce over <dp>
plan.program "the_urgent_one_goes_first" {
  plan.collective all_reduce over <dp> %x -> %x on compute
  plan.collective all_reduce over <tp> %y -> %y on compute
  plan.launch "soon"(x = %y) -> (y = %z)
  plan.launch "late"(x = %x) -> (y = %z)
}
