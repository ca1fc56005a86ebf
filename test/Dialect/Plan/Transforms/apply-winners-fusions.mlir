// RUN: echo '{"target": "cpu", "winners": {"matmul_swiglu": 1, "matmul_swiglu_grad": 1, "matmul_swiglu m=2 n=3 k=2 f32 only_y": 0}}' > %t.json
// RUN: spcc-opt %s --plan-apply-winners=device=%t.json | FileCheck %s --implicit-check-not=plan.launch

!half = memref<8x3xf32, strided<[6, 1]>>

module attributes {graph.mesh = #graph.mesh<tp = 2>} {
  %0 = plan.buffer activations 64
  %1 = plan.buffer parameters 48
  %2 = plan.buffer activations 192
  %3 = plan.buffer activations 96
  %4 = plan.buffer activations 192
  %5 = plan.buffer communication 32
  %x = plan.view %0[0] : memref<8x2xf32>
  %x0 = plan.view %0[0] : memref<4x2xf32>
  %x1 = plan.view %0[32] : memref<4x2xf32>
  %w = plan.view %1[0] : memref<2x6xf32, strided<[1, 2]>>
  %down = plan.view %1[0] : memref<2x3xf32>
  %both = plan.view %2[0] : memref<8x6xf32>
  %both0 = plan.view %2[0] : memref<4x6xf32>
  %both1 = plan.view %2[96] : memref<4x6xf32>
  %gate = plan.view %2[0] : !half
  %up = plan.view %2[12] : !half
  %y = plan.view %3[0] : memref<8x3xf32>
  %dgate = plan.view %4[0] : !half
  %dup = plan.view %4[12] : !half
  %wire = plan.view %5[0] : memref<2x2xf32>

  // CHECK-LABEL: "keeps_what_is_read_later"
  // CHECK: %[[W:.*]] = plan.view %1[0] : memref<2x3x2xf32>
  // CHECK: %[[UP:.*]] = plan.view %{{.*}}[12] : memref<8x3xf32, strided<[6, 1]>>
  // CHECK: plan.launch "matmul_swiglu"(x = %{{.*}}, weights = %[[W]]) -> (gate = %{{.*}}, up = %[[UP]], y = %{{.*}}) {min_targets = 3
  // CHECK: plan.launch "copy"
  plan.program "keeps_what_is_read_later" {
    %own = plan.buffer activations 192
    %c = plan.view %own[0] : memref<8x6xf32>
    plan.launch "matmul"(a = %x, b = %w) -> (c = %c) with {accumulate = 0.0} {min_targets = 3}
    %g = plan.view %own[0] : !half
    %u = plan.view %own[12] : !half
    plan.launch "swiglu"(gate = %g, up = %u) -> (y = %y) {min_targets = 3}
    plan.launch "copy"(from = %u) -> (to = %y)
  }

  // CHECK-LABEL: "drops_what_is_not"
  // CHECK-NEXT: plan.buffer activations 96
  // CHECK-NOT: plan.buffer
  // CHECK: plan.launch "matmul_swiglu"({{.*}}) -> (y = %{{[0-9]+}})
  plan.program "drops_what_is_not" {
    %own = plan.buffer activations 192
    %c = plan.view %own[0] : memref<8x6xf32>
    plan.launch "matmul"(a = %x, b = %w) -> (c = %c) with {accumulate = 0.0}
    %g = plan.view %own[0] : !half
    %u = plan.view %own[12] : !half
    %later = plan.buffer activations 96
    %result = plan.view %later[0] : memref<8x3xf32>
    plan.launch "swiglu"(gate = %g, up = %u) -> (y = %result)
  }

  // CHECK-LABEL: "a_shape_overrides_its_kernel"
  // CHECK: plan.launch "matmul"
  // CHECK: plan.launch "swiglu"
  plan.program "a_shape_overrides_its_kernel" {
    %own = plan.buffer activations 48
    %a = plan.view %0[0] : memref<2x2xf32>
    %c = plan.view %own[0] : memref<2x6xf32>
    plan.launch "matmul"(a = %a, b = %w) -> (c = %c) with {accumulate = 0.0}
    %g = plan.view %own[0] : memref<2x3xf32, strided<[6, 1]>>
    %u = plan.view %own[12] : memref<2x3xf32, strided<[6, 1]>>
    %result = plan.view %3[0] : memref<2x3xf32>
    plan.launch "swiglu"(gate = %g, up = %u) -> (y = %result)
  }

  // The buffer of gate and up lasts, so another program may read them.
  // CHECK-LABEL: "each_chunk_stays_beside_its_collective"
  // CHECK: plan.collective
  // CHECK: plan.launch "matmul_swiglu"({{.*}}) -> (gate
  // CHECK: plan.collective
  // CHECK: %[[GATE:.*]] = plan.view %2[96] : memref<4x3xf32, strided<[6, 1]>>
  // CHECK: %[[Y:.*]] = plan.view %3[48] : memref<4x3xf32>
  // CHECK: plan.launch "matmul_swiglu"({{.*}}) -> (gate = %[[GATE]], {{.*}}, y = %[[Y]])
  plan.program "each_chunk_stays_beside_its_collective" {
    plan.collective all_gather over <tp> %wire -> %x0 on compute
    plan.launch "matmul"(a = %x0, b = %w) -> (c = %both0) with {accumulate = 0.0}
    plan.collective all_gather over <tp> %wire -> %x1 on compute
    plan.launch "matmul"(a = %x1, b = %w) -> (c = %both1) with {accumulate = 0.0}
    plan.launch "swiglu"(gate = %gate, up = %up) -> (y = %y)
  }

  // CHECK-LABEL: "not_past_an_adapter"
  // CHECK: plan.launch "matmul"
  // CHECK: plan.launch "add"
  // CHECK: plan.launch "swiglu"
  plan.program "not_past_an_adapter" {
    plan.launch "matmul"(a = %x, b = %w) -> (c = %both) with {accumulate = 0.0}
    plan.launch "add"(a = %up, b = %dup) -> (sum = %up)
    plan.launch "swiglu"(gate = %gate, up = %up) -> (y = %y)
  }

  // CHECK-LABEL: "not_a_sum"
  // CHECK: plan.launch "matmul"
  // CHECK: plan.launch "swiglu"
  plan.program "not_a_sum" {
    plan.launch "matmul"(a = %x, b = %w) -> (c = %both) with {accumulate = 1.0}
    plan.launch "swiglu"(gate = %gate, up = %up) -> (y = %y)
  }

  // CHECK-LABEL: "not_some_of_the_rows"
  // CHECK: plan.launch "matmul"
  // CHECK: plan.launch "swiglu"
  plan.program "not_some_of_the_rows" {
    plan.launch "matmul"(a = %x0, b = %w) -> (c = %both0) with {accumulate = 0.0}
    plan.launch "swiglu"(gate = %gate, up = %up) -> (y = %y)
  }

  // CHECK-LABEL: "not_over_a_result_that_is_still_read"
  // CHECK: plan.launch "matmul"
  // CHECK: plan.launch "copy"
  // CHECK: plan.launch "swiglu"
  plan.program "not_over_a_result_that_is_still_read" {
    plan.launch "matmul"(a = %x, b = %w) -> (c = %both) with {accumulate = 0.0}
    plan.launch "copy"(from = %y) -> (to = %dup)
    plan.launch "swiglu"(gate = %gate, up = %up) -> (y = %y)
  }

  // CHECK-LABEL: "the_gradient_moves_up"
  // CHECK-NOT: plan.buffer
  // CHECK: plan.launch "matmul_swiglu_grad"
  // CHECK: plan.launch "zero"
  plan.program "the_gradient_moves_up" {
    %own = plan.buffer activations 96
    %dy = plan.view %own[0] : memref<8x3xf32>
    plan.launch "matmul"(a = %x, b = %down) -> (c = %dy) with {accumulate = 0.0}
    plan.launch "zero"() -> (to = %x)
    plan.launch "swiglu_grad"(gate = %gate, up = %up, dy = %dy) -> (dgate = %dgate, dup = %dup)
  }

  // CHECK-LABEL: "the_gemm_waits_for_recomputation"
  // CHECK: plan.launch "matmul_swiglu"
  // CHECK: plan.launch "matmul_swiglu_grad"
  plan.program "the_gemm_waits_for_recomputation" {
    %own = plan.buffer activations 96
    %dy = plan.view %own[0] : memref<8x3xf32>
    plan.launch "matmul"(a = %x, b = %down) -> (c = %dy) with {accumulate = 0.0}
    plan.launch "matmul"(a = %x, b = %w) -> (c = %both) with {accumulate = 0.0}
    plan.launch "swiglu"(gate = %gate, up = %up) -> (y = %y)
    plan.launch "swiglu_grad"(gate = %gate, up = %up, dy = %dy) -> (dgate = %dgate, dup = %dup)
  }

  // CHECK-LABEL: "neither_can_move"
  // CHECK: plan.launch "matmul"
  // CHECK-COUNT-2: plan.launch "zero"
  // CHECK: plan.launch "swiglu_grad"
  plan.program "neither_can_move" {
    %own = plan.buffer activations 96
    %dy = plan.view %own[0] : memref<8x3xf32>
    plan.launch "matmul"(a = %x, b = %down) -> (c = %dy) with {accumulate = 0.0}
    plan.launch "zero"() -> (to = %x)
    plan.launch "zero"() -> (to = %both)
    plan.launch "swiglu_grad"(gate = %gate, up = %up, dy = %dy) -> (dgate = %dgate, dup = %dup)
  }

  // CHECK-LABEL: "not_a_gradient_that_is_an_output"
  // CHECK: plan.launch "matmul"
  // CHECK: plan.launch "swiglu_grad"
  plan.program "not_a_gradient_that_is_an_output" {
    %own = plan.buffer activations 96
    %dy = plan.view %own[0] : memref<8x3xf32>
    plan.launch "matmul"(a = %x, b = %down) -> (c = %dy) with {accumulate = 0.0}
    plan.launch "swiglu_grad"(gate = %gate, up = %up, dy = %dy) -> (dgate = %dgate, dup = %dup)
    plan.output "dy" %dy of tensor<8x3xf32>
  }
}
