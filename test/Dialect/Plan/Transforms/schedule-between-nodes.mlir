// RUN: spcc-opt %s --plan-schedule=devices-per-node=2 | FileCheck %s --implicit-check-not=plan.wait
// RUN: spcc-opt %s --plan-schedule=devices-per-node=4 | FileCheck %s --check-prefix=ONE-NODE
// RUN: spcc-opt %s --plan-schedule=devices-per-node=3 | FileCheck %s --check-prefix=UNEVEN
// RUN: not spcc-opt %s --plan-schedule=devices-per-node=0 2>&1 | FileCheck %s --check-prefix=EMPTY

// ONE-NODE-NOT: network
// EMPTY: error: a node has at least one device

// With three ranks to a node, the second group along tp spans two, and all run one program.
// UNEVEN-NOT: on communication
module attributes {graph.mesh = #graph.mesh<dp = 2, tp = 2>} {
  %0 = plan.buffer activations 16
  %1 = plan.buffer activations 16
  %2 = plan.buffer activations 16
  %a = plan.view %0[0] : memref<1x4xf32>
  %b = plan.view %1[0] : memref<1x4xf32>
  %c = plan.view %2[0] : memref<1x4xf32>

  // CHECK-LABEL: "a_sum_between_nodes_holds_up_nothing"
  // CHECK: plan.wait %{{.*}} on network
  // CHECK-NEXT: plan.collective all_reduce over <dp> {{.*}} on network
  // CHECK-NEXT: %[[FAR:.*]] = plan.record on network
  // CHECK: plan.wait %{{.*}} on communication
  // CHECK-NEXT: plan.collective all_reduce over <tp> {{.*}} on communication
  // CHECK-NEXT: %[[NEAR:.*]] = plan.record on communication
  // CHECK-NEXT: plan.wait %[[NEAR]] on compute
  // CHECK-NEXT: plan.launch "copy"
  // CHECK-NEXT: plan.wait %[[FAR]] on compute
  plan.program "a_sum_between_nodes_holds_up_nothing" {
    plan.collective all_reduce over <dp> %a -> %a on compute
    plan.collective all_reduce over <tp> %b -> %b on compute
    plan.launch "copy"(from = %b) -> (to = %c)
  }

  // CHECK-LABEL: "the_streams_wait_for_each_other_and_compute_goes_on"
  // CHECK: plan.wait %{{.*}} on communication
  // CHECK-NEXT: plan.collective all_reduce over <tp>
  // CHECK-NEXT: plan.record on communication
  // CHECK-NEXT: %[[NEAR:.*]] = plan.record on communication
  // CHECK-NEXT: plan.wait %[[NEAR]] on network
  // CHECK-NEXT: plan.record on compute
  // CHECK-NEXT: plan.wait %{{.*}} on network
  // CHECK-NEXT: plan.collective all_reduce over <dp>
  // CHECK-NEXT: plan.record on network
  // CHECK-NEXT: plan.launch "zero"
  // CHECK-COUNT-2: plan.wait %{{.*}} on compute
  plan.program "the_streams_wait_for_each_other_and_compute_goes_on" {
    plan.collective all_reduce over <tp> %a -> %a on compute
    plan.collective all_reduce over <dp> %a -> %a on compute
    plan.launch "zero"() -> (to = %c)
  }
}
