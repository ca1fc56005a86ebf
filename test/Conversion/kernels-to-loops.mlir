// RUN: spcc-opt %s --plan-kernels-to-loops="instruction-set=avx2" | FileCheck %s --check-prefix=CPU --implicit-check-not=math.exp
// RUN: spcc-opt %s --plan-kernels-to-loops="instruction-set=sse2" | FileCheck %s --check-prefix=CPU --implicit-check-not=math.fma --implicit-check-not=math.floor
// RUN: spcc-opt %s --plan-kernels-to-loops="instruction-set=sm_90" | FileCheck %s --check-prefix=GPU
// RUN: not spcc-opt %s --plan-kernels-to-loops="instruction-set=neon" 2>&1 | FileCheck %s --check-prefix=UNKNOWN

// UNKNOWN: there is no instruction set neon

// One loop over a row reduces, and a second stores. 520 leaves a short vector.
// CPU-LABEL: llvm.func @generated_0(%{{.*}}: !llvm.ptr, %{{.*}}: i64, %{{.*}}: i64)
// CPU: scf.for
// CPU: scf.for {{.*}} -> (vector<16xf32>)
// CPU: llvm.load {{.*}} -> vector<16xi16>
// CPU: llvm.load {{.*}} -> vector<8xi16>
// CPU: llvm.extractelement
// CPU: math.rsqrt %{{.*}} : f32
// CPU: scf.for
// CPU: llvm.store {{.*}} : vector<16xi16>
// CPU: llvm.store {{.*}} : vector<8xi16>

// 65 vectors take a block of four warps.
// GPU: llvm.mlir.global internal @exchange_0() {{.*}} : !llvm.array<4 x f32>
// GPU-LABEL: llvm.func ptx_kernelcc @generated_0(%{{.*}}: !llvm.array<2 x ptr<1>>)
// GPU-SAME: "nvvm.maxntid", "128"
// GPU: llvm.load {{.*}}alignment = 16{{.*}} -> vector<8xbf16>
// GPU-COUNT-5: llvm.nvvm.shfl.sync.bfly.f32
// GPU: llvm.nvvm.barrier
// GPU: math.exp2
// GPU: llvm.store {{.*}}alignment = 16{{.*}} : vector<8xbf16>
plan.kernel 0 over [8, 1, 520] reads [memref<8x1x520xbf16>] writes [memref<8x1x520xbf16>] aligned [16, 16] {
^bb0(%x: f32):
  %total = graph.across sum %x
  %scale = math.rsqrt %total : f32
  %power = math.exp %x : f32
  %y = arith.mulf %power, %scale : f32
  plan.yield %y
}
