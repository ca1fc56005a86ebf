// RUN: spcc-opt %s --plan-merge-update | FileCheck %s --implicit-check-not=plan.launch

// The matrix a has 12 elements, which are padded to 16, and b has 16. The vector comes last.
// The bucket is rounded into a rank's own block, so it keeps its buffers and its launches.
// CHECK-DAG: %[[GRADIENTS:.*]] = plan.buffer gradients 160
// CHECK-DAG: %[[MASTERS:.*]] = plan.buffer optimizer 128
// CHECK-DAG: %[[ROUNDED:.*]] = plan.buffer parameters 64
// CHECK-DAG: %[[VECTORS:.*]] = plan.buffer parameters 32
// CHECK: plan.view %[[GRADIENTS]][128] : memref<2x4xf32>
// CHECK: plan.view %[[ROUNDED]][32] : memref<4x4xbf16>
module attributes {graph.mesh = #graph.mesh<dp = 2>} {
  %scalars = plan.buffer activations 64
  %sum = plan.view %scalars[0] : memref<1xf32>
  %settings = plan.view %scalars[32] : memref<8xf32>
  %g_vector_all = plan.buffer gradients 32
  %g_vector = plan.view %g_vector_all[0] : memref<8xf32>
  %w_vector_all = plan.buffer parameters 32
  %w_vector = plan.view %w_vector_all[0] : memref<8xf32>
  %m_vector_all = plan.buffer optimizer 32
  %m_vector = plan.view %m_vector_all[0] : memref<8xf32>
  %v_vector_all = plan.buffer optimizer 32
  %v_vector = plan.view %v_vector_all[0] : memref<8xf32>
  %g_a_all = plan.buffer gradients 48
  %g_a = plan.view %g_a_all[0] : memref<12xf32>
  %w_a_all = plan.buffer optimizer 48
  %w_a = plan.view %w_a_all[0] : memref<12xf32>
  %m_a_all = plan.buffer optimizer 48
  %m_a = plan.view %m_a_all[0] : memref<12xf32>
  %v_a_all = plan.buffer optimizer 48
  %v_a = plan.view %v_a_all[0] : memref<12xf32>
  %r_a_all = plan.buffer parameters 24
  %r_a = plan.view %r_a_all[0] : memref<12xbf16>
  %g_b_all = plan.buffer gradients 64
  %g_b = plan.view %g_b_all[0] : memref<16xf32>
  %w_b_all = plan.buffer optimizer 64
  %w_b = plan.view %w_b_all[0] : memref<16xf32>
  %m_b_all = plan.buffer optimizer 64
  %m_b = plan.view %m_b_all[0] : memref<16xf32>
  %v_b_all = plan.buffer optimizer 64
  %v_b = plan.view %v_b_all[0] : memref<16xf32>
  %r_b_all = plan.buffer parameters 32
  %r_b = plan.view %r_b_all[0] : memref<16xbf16>
  %g_bucket_all = plan.buffer gradients 16
  %g_bucket = plan.view %g_bucket_all[0] : memref<4xf32>
  %w_bucket_all = plan.buffer parameters 16
  %w_bucket = plan.view %w_bucket_all[0] : memref<4xf32>
  %m_bucket_all = plan.buffer optimizer 16
  %m_bucket = plan.view %m_bucket_all[0] : memref<4xf32>
  %v_bucket_all = plan.buffer optimizer 16
  %v_bucket = plan.view %v_bucket_all[0] : memref<4xf32>
  %vector_elsewhere = plan.view %g_vector_all[0] : memref<2x4xf32>
  %b_elsewhere = plan.view %r_b_all[0] : memref<4x4xbf16>
  %gathered = plan.buffer parameters 16
  %own = plan.view %gathered[0 + <dp> * 8] : memref<4xbf16>

  // The norm reads the padding too.
  // CHECK: "reset_optimizer"
  // CHECK-NEXT: plan.view %[[GRADIENTS]][0] : memref<1x40xf32>
  // CHECK-NEXT: plan.launch "zero"
  plan.program "reset_optimizer" {
  ^bb0:
  }

  // A GEMM starts the sum of a, so the other two are cleared without it.
  // CHECK: "begin_step"
  // CHECK-NEXT: plan.view %[[GRADIENTS]][64] : memref<1x24xf32>
  // CHECK-NEXT: plan.launch "zero"
  plan.program "begin_step" {
    %0 = plan.view %g_vector_all[0] : memref<1x8xf32>
    plan.launch "zero"() -> (to = %0)
    %1 = plan.view %g_b_all[0] : memref<1x16xf32>
    plan.launch "zero"() -> (to = %1)
  }

  // CHECK: "update"
  // CHECK-NEXT: plan.view %[[GRADIENTS]][0] : memref<40xf32>
  // CHECK-NEXT: plan.launch "sum_squares"
  // CHECK-NEXT: plan.launch "sum_squares"
  // CHECK-DAG: %[[MASTER:.*]] = plan.view %[[MASTERS]][0] : memref<32xf32>
  // CHECK-DAG: %[[VECTOR:.*]] = plan.view %[[VECTORS]][0] : memref<8xf32>
  // CHECK: plan.launch "adamw"{{.*}}master = %[[MASTER]], {{.*}} vectors = %[[VECTOR]]) with {decay = 1.0
  // CHECK-NEXT: plan.launch "adamw"
  plan.program "update" {
    plan.launch "sum_squares"(x = %g_vector) -> (sum = %sum)
    plan.launch "sum_squares"(x = %g_a) -> (sum = %sum)
    plan.launch "sum_squares"(x = %g_b) -> (sum = %sum)
    plan.launch "sum_squares"(x = %g_bucket) -> (sum = %sum)
    plan.launch "adamw"(gradient = %g_vector, norm = %sum, settings = %settings)
        -> (master = %w_vector, first = %m_vector, second = %v_vector) with {decay = 0.0}
    plan.launch "adamw"(gradient = %g_a, norm = %sum, settings = %settings)
        -> (master = %w_a, first = %m_a, second = %v_a, rounded = %r_a) with {decay = 1.0}
    plan.launch "adamw"(gradient = %g_b, norm = %sum, settings = %settings)
        -> (master = %w_b, first = %m_b, second = %v_b, rounded = %r_b) with {decay = 1.0}
    plan.launch "adamw"(gradient = %g_bucket, norm = %sum, settings = %settings)
        -> (master = %w_bucket, first = %m_bucket, second = %v_bucket, rounded = %own) with {decay = 1.0}
  }
}
