// RUN: echo '{"target": "sm_80", "winners": {"matmul": 1, "matmul m=8 n=4 k=2 NT bf16": 3, "matmul m=8 n=4 k=2 TN bf16 to f32 accumulate": 0, "flash_mask_grad rows=1 length=128 heads=2 kv_heads=1 size=64 bf16": 1}}' > %t.json
// RUN: spcc-opt %s --plan-apply-winners=device=%t.json | FileCheck %s

%0 = plan.buffer activations 65536
%a = plan.view %0[0] : memref<8x2xbf16>
%at = plan.view %0[0] : memref<8x2xbf16, strided<[1, 8]>>
%b = plan.view %0[256] : memref<2x4xbf16>
%bt = plan.view %0[256] : memref<2x4xbf16, strided<[1, 2]>>
%c = plan.view %0[512] : memref<8x4xbf16>
%sum = plan.view %0[512] : memref<8x4xf32>
%q = plan.view %0[0] : memref<1x128x2x64xbf16>
%k = plan.view %0[0] : memref<1x128x1x64xbf16>
%ints = plan.view %0[0] : memref<2xi32>
%lse = plan.view %0[0] : memref<1x2x128xf32>

// A launch takes its own key, or else its kernel's.
// CHECK-LABEL: "gemms"
// CHECK-NEXT: with {accumulate = 0.000000e+00 : f64, algorithm = 3.
// CHECK-NEXT: with {accumulate = 0.000000e+00 : f64, algorithm = 1.
// CHECK-NEXT: with {accumulate = 1.000000e+00 : f64} {deferrable}
plan.program "gemms" {
  plan.launch "matmul"(a = %a, b = %bt) -> (c = %c) with {accumulate = 0.0}
  plan.launch "matmul"(a = %a, b = %b) -> (c = %c) with {accumulate = 0.0}
  plan.launch "matmul"(a = %at, b = %b) -> (c = %sum) with {accumulate = 1.0} {deferrable}
}

// Five products need the queries' gradients in f32.
// CHECK-LABEL: "attention"
// CHECK-NEXT: %[[BUFFER:.*]] = plan.buffer workspace 68096
// CHECK-NEXT: %[[VIEW:.*]] = plan.view %[[BUFFER]][0] : memref<17024xf32>
// CHECK-NEXT: workspace = %[[VIEW]]) with {algorithm = 1.
plan.program "attention" {
  %small = plan.buffer workspace 2048
  %workspace = plan.view %small[0] : memref<512xf32>
  plan.launch "flash_mask_grad"(q = %q, k = %k, v = %k, kv_heads = %ints, mask = %ints, tiles = %ints, out = %q, lse = %lse, dout = %q)
      -> (dq = %q, dk = %k, dv = %k, workspace = %workspace) with {scale = 1.0}
}
