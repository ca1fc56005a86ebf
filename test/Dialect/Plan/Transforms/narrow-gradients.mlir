// RUN: spcc-opt %s --plan-narrow-gradients=least-window=0 --split-input-file > %t
// RUN: FileCheck %s --check-prefix=VIEWS < %t
// RUN: grep -v 'plan.view\|plan.buffer' %t | FileCheck %s

// The sum is a generated kernel, which reads bf16 and writes f32. It waits until its result is needed.
// CHECK-LABEL: module @reduce_scatter
// CHECK-NEXT: plan.kernel 0 over [2, 1, 8] reads [memref<2x1x8xbf16>] writes [memref<1x1x8xf32>]
// CHECK: plan.program "micro_batch"
// CHECK-NEXT: plan.launch "copy"({{.*}}){{$}}
// CHECK-NEXT: plan.collective all_to_all over <dp> {{.*}} on compute {sends_gradients}
// CHECK-NEXT: plan.collective reduce_scatter over <dp>
// CHECK-NEXT: plan.launch "generated"
// CHECK-NEXT: plan.launch "add"
module @reduce_scatter attributes {graph.mesh = #graph.mesh<dp = 2>} {
  %0 = plan.buffer gradients 32
  %1 = plan.buffer optimizer 32
  %2 = plan.buffer activations 256
  %3 = plan.buffer communication 64
  %4 = plan.buffer communication 32
  %dw = plan.view %0[0] : memref<1x8xf32>
  %s = plan.view %1[0] : memref<8xf32>
  %x = plan.view %2[0] : memref<16xf32>
  %y = plan.view %2[128] : memref<8xf32>
  %whole = plan.view %3[0] : memref<2x8xf32>
  %own = plan.view %4[0] : memref<1x8xf32>
  plan.program "micro_batch" {
    plan.collective reduce_scatter over <dp> %whole -> %own on compute
    // An activation, which stays as it is.
    plan.collective reduce_scatter over <dp> %x -> %y on compute
    plan.launch "add"(a = %dw, b = %own) -> (sum = %dw)
  }
  plan.program "update" {
    plan.launch "adamw"(gradient = %dw, norm = %s, settings = %s) -> (master = %s, first = %s, second = %s) with {decay = 1.0}
  }
}

// -----

// 20 elements are padded to two blocks of 16. The vector's gradient stays in f32.
// CHECK-LABEL: module @all_reduce_in_the_last_micro_batch
// CHECK-NEXT: plan.kernel 0 over [2, 1, 16] reads [memref<2x1x16xbf16>] writes [memref<1x1x16xbf16>]
// CHECK: plan.program "micro_batch"
// CHECK-NEXT: plan.launch "copy"{{.*}} {in_last_micro_batch}
// CHECK-NEXT: plan.launch "zero"{{.*}} {in_last_micro_batch}
// CHECK-NEXT: plan.collective all_to_all {{.*}} in last micro_batch
// CHECK-NEXT: plan.collective all_reduce
// CHECK-NEXT: plan.launch "generated"{{.*}} {in_last_micro_batch}
// CHECK-NEXT: plan.collective all_gather {{.*}} in last micro_batch
// CHECK-NEXT: plan.launch "copy"{{.*}} {in_last_micro_batch}
// CHECK-NEXT: {{^ *}}}
module @all_reduce_in_the_last_micro_batch attributes {graph.mesh = #graph.mesh<dp = 2>} {
  %0 = plan.buffer gradients 80
  %1 = plan.buffer gradients 16
  %2 = plan.buffer optimizer 80
  %dw = plan.view %0[0] : memref<4x5xf32>
  %db = plan.view %1[0] : memref<4xf32>
  %s = plan.view %2[0] : memref<20xf32>
  plan.program "micro_batch" {
    plan.collective all_reduce over <dp> %dw -> %dw on compute in last micro_batch
    plan.collective all_reduce over <dp> %db -> %db on compute in last micro_batch
  }
  plan.program "update" {
    plan.launch "adamw"(gradient = %dw, norm = %s, settings = %s) -> (master = %s, first = %s, second = %s) with {decay = 1.0}
    plan.launch "adamw"(gradient = %db, norm = %s, settings = %s) -> (master = %s, first = %s, second = %s) with {decay = 0.0}
  }
}

// -----

// Each GEMM outlasts a collective, so one stage follows each. The sum between nodes needs that within
// the node, and does not make the compute stream wait for it.
// CHECK-LABEL: module @within_a_node_and_then_between_nodes
// CHECK: plan.collective all_to_all over <dp>
// CHECK-NEXT: plan.launch "matmul"
// CHECK-NEXT: plan.launch "generated"
// CHECK-NEXT: plan.launch "copy"
// CHECK-NEXT: plan.collective all_to_all over <node>
// CHECK-NEXT: plan.launch "matmul"
// CHECK-NEXT: plan.launch "generated"
// CHECK-NEXT: plan.collective all_gather over <node>
// CHECK-NEXT: plan.launch "matmul"
// CHECK-NEXT: plan.launch "copy"
// VIEWS-LABEL: module @within_a_node_and_then_between_nodes
// VIEWS: %[[OWN:.*]] = plan.view %{{.*}}[0 + <dp> * 64] : memref<1x1x16xf32>
// VIEWS-NEXT: plan.launch "generated"({{.*}}) -> (y0 = %[[OWN]])
module @within_a_node_and_then_between_nodes attributes {graph.mesh = #graph.mesh<node = 2, dp = 8>} {
  %0 = plan.buffer gradients 512
  %1 = plan.buffer optimizer 64
  %2 = plan.buffer activations 33554432
  %dw = plan.view %0[0] : memref<128xf32>
  %own = plan.view %0[0 + <dp> * 64] : memref<16xf32>
  %s = plan.view %1[0] : memref<16xf32>
  %x = plan.view %2[0] : memref<4096x4096xbf16>
  plan.program "update" {
    plan.collective reduce_scatter over <dp> %dw -> %own on compute
    plan.collective all_reduce over <node> %own -> %own on compute
    plan.launch "matmul"(a = %x, b = %x) -> (c = %x)
    plan.launch "matmul"(a = %x, b = %x) -> (c = %x)
    plan.launch "matmul"(a = %x, b = %x) -> (c = %x)
    plan.launch "adamw"(gradient = %own, norm = %s, settings = %s) -> (master = %s, first = %s, second = %s) with {decay = 1.0}
  }
}

// -----

// The third gradient waits for the first to end, which bounds the memory. All share a kernel.
// CHECK-LABEL: module @twice_the_largest_on_their_way
// CHECK: plan.kernel 0
// CHECK-NOT: plan.kernel
// CHECK: plan.collective all_to_all
// CHECK-NEXT: plan.launch "copy"
// CHECK-NEXT: plan.collective all_to_all
// CHECK-NEXT: plan.launch "generated"
// CHECK-NEXT: plan.launch "copy"
// CHECK-NEXT: plan.collective all_to_all
// CHECK-COUNT-2: plan.launch "generated"
// CHECK-NEXT: plan.launch "adamw"
module @twice_the_largest_on_their_way attributes {graph.mesh = #graph.mesh<dp = 16>} {
  %0 = plan.buffer gradients 512
  %1 = plan.buffer gradients 96
  %dw = plan.view %0[0] : memref<128xf32>
  %a = plan.view %1[0] : memref<8xf32>
  %b = plan.view %1[32] : memref<8xf32>
  %c = plan.view %1[64] : memref<8xf32>
  %s = plan.view %1[0] : memref<24xf32>
  plan.program "update" {
    plan.collective reduce_scatter over <dp> %dw -> %a on compute
    plan.collective reduce_scatter over <dp> %dw -> %b on compute
    plan.collective reduce_scatter over <dp> %dw -> %c on compute
    plan.launch "adamw"(gradient = %s, norm = %s, settings = %s) -> (master = %s, first = %s, second = %s) with {decay = 1.0}
  }
}
