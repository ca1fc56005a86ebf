// RUN: spcc-opt %s --plan-schedule --plan-allocate | FileCheck %s

// CHECK: plan.buffer parameters 100 at 0
%weights = plan.buffer parameters 100

// The third buffer takes the first one's place. The second may not: the launch
// that writes it still reads the first.
// CHECK-LABEL: "chain"
// CHECK-NEXT: plan.buffer activations 256 at 512
// CHECK-NEXT: plan.buffer activations 256 at 256
// CHECK-NEXT: plan.buffer activations 256 at 512
plan.program "chain" {
  %0 = plan.buffer activations 256
  %1 = plan.buffer activations 256
  %2 = plan.buffer activations 256
  %a = plan.view %0[0] : memref<4xf32>
  %b = plan.view %1[0] : memref<4xf32>
  %c = plan.view %2[0] : memref<4xf32>
  plan.launch "first"() -> (y = %a)
  plan.launch "second"(x = %a) -> (y = %b)
  plan.launch "third"(x = %b) -> (y = %c)
}

// What a collective sends stays put until the compute stream has waited for it.
// CHECK-LABEL: "in_flight"
// CHECK-DAG: plan.buffer activations 256 at 256
// CHECK-DAG: plan.buffer activations 256 at 512
// CHECK-DAG: plan.buffer activations 256 at 768
plan.program "in_flight" {
  %0 = plan.buffer activations 256
  %1 = plan.buffer activations 256
  %2 = plan.buffer activations 256
  %a = plan.view %0[0] : memref<4xf32>
  %b = plan.view %1[0] : memref<4xf32>
  %c = plan.view %2[0] : memref<4xf32>
  plan.launch "make"() -> (y = %a)
  plan.collective all_to_all over <sp> %a -> %b on compute
  plan.launch "meanwhile"() -> (y = %c)
  plan.launch "use"(x = %b) -> (y = %c)
}

// CHECK-LABEL: "output"
// CHECK-NEXT: plan.buffer activations 256 at 256
// CHECK-NEXT: plan.buffer activations 256 at 512
plan.program "output" {
  %0 = plan.buffer activations 256
  %1 = plan.buffer activations 256
  %a = plan.view %0[0] : memref<4xf32>
  %b = plan.view %1[0] : memref<4xf32>
  plan.launch "make"() -> (y = %a)
  plan.output "kept" %a of tensor<4xf32>
  plan.launch "later"() -> (y = %b)
}
