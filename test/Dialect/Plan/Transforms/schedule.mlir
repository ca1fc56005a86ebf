// RUN: spcc-opt %s --plan-schedule | FileCheck %s

// CHECK: plan.launch "make"
// CHECK-NEXT: %[[MADE:.*]] = plan.record on compute
// CHECK-NEXT: plan.wait %[[MADE]] on communication
// CHECK-NEXT: plan.collective all_to_all {{.*}} on communication
// CHECK-NEXT: %[[SENT:.*]] = plan.record on communication
// CHECK-NEXT: plan.launch "reads_what_is_sent"
// CHECK-NEXT: plan.wait %[[SENT]] on compute
// CHECK-NEXT: plan.launch "overwrites_what_is_sent"
// CHECK-NEXT: plan.launch "reads_what_came"
// CHECK-NEXT: plan.record on compute
// CHECK-NEXT: plan.wait
// CHECK-NEXT: plan.collective all_reduce
// CHECK-NEXT: plan.collective all_reduce
// CHECK-NEXT: %[[LAST:.*]] = plan.record on communication
// CHECK-NEXT: plan.wait %[[LAST]] on compute
// CHECK-NEXT: }
plan.program "p" {
  %0 = plan.buffer activations 16
  %1 = plan.buffer activations 16
  %2 = plan.buffer activations 16
  %a = plan.view %0[0] : memref<4xf32>
  %b = plan.view %1[0] : memref<4xf32>
  %c = plan.view %2[0] : memref<4xf32>
  plan.launch "make"() -> (y = %a)
  plan.collective all_to_all over <sp> %a -> %b on compute
  plan.launch "reads_what_is_sent"(x = %a) -> (y = %c)
  plan.launch "overwrites_what_is_sent"() -> (y = %a)
  plan.launch "reads_what_came"(x = %b) -> (y = %c)
  plan.collective all_reduce over <dp> %a -> %a on compute
  plan.collective all_reduce over <dp> %c -> %c on compute
}
