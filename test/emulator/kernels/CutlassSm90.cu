// CUTLASS's persistent, warp-specialised GEMM is proven on hardware, so it
// checks the emulator's reading of TMA, mbarrier, wgmma and the proxy fences.

#include "Check.cuh"

#include <cutlass/cutlass.h>
#include <cutlass/epilogue/collective/collective_builder.hpp>
#include <cutlass/gemm/collective/collective_builder.hpp>
#include <cutlass/gemm/device/gemm_universal_adapter.h>
#include <cutlass/gemm/kernel/gemm_universal.hpp>

using namespace cute;

using Element = cutlass::bfloat16_t;
using RowMajor = cutlass::layout::RowMajor;
using Tile = Shape<_128, _64, _64>;
using Cluster = Shape<_1, _1, _1>;

// A bf16 result leaves through stmatrix and a TMA store.
using Epilogue = cutlass::epilogue::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, ::Tile, Cluster,
    cutlass::epilogue::collective::EpilogueTileAuto, float, float, void,
    RowMajor, 8, Element, RowMajor, 8,
    cutlass::epilogue::TmaWarpSpecializedCooperative>::CollectiveOp;
using Mainloop = cutlass::gemm::collective::CollectiveBuilder<
    cutlass::arch::Sm90, cutlass::arch::OpClassTensorOp, Element, RowMajor, 8,
    Element, RowMajor, 8, float, ::Tile, Cluster,
    cutlass::gemm::collective::StageCount<3>,
    cutlass::gemm::KernelTmaWarpSpecializedCooperative>::CollectiveOp;
using Gemm = cutlass::gemm::device::GemmUniversalAdapter<
    cutlass::gemm::kernel::GemmUniversal<Shape<int, int, int>, Mainloop,
                                         Epilogue>>;

// CuTe calls this one function of the driver directly. Asking the runtime
// instead lets the program start on a machine that has no driver.
CUresult cuDriverGetVersion(int *version) {
  check(cudaDriverGetVersion(version));
  return CUDA_SUCCESS;
}

int main() {
  // No extent is a multiple of its tile.
  int m = 200, n = 136, k = 328;
  auto a = smallIntegers<Element>(m * k, 1),
       b = smallIntegers<Element>(k * n, 2);
  DeviceArray deviceA(a), deviceB(b);
  DeviceArray<Element> product(m * n);

  auto byRows = [](int64_t stride) {
    return make_stride(stride, _1{}, int64_t{0});
  };
  Gemm::Arguments arguments{
      cutlass::gemm::GemmUniversalMode::kGemm,
      {m, n, k},
      {deviceA.get(), byRows(k), deviceB.get(),
       make_stride(_1{}, int64_t{n}, int64_t{0})},
      {{1, 0}, nullptr, byRows(n), product.get(), byRows(n)}};
  // With fewer blocks than tiles, each block reuses its stages and barriers.
  arguments.hw_info.sm_count = 2;
  require(Gemm().run(arguments) == cutlass::Status::kSuccess, "the launch");

  std::vector<Element> expected;
  for (float value : multiply(a, {k, 1}, b, {1, n}, m, n, k))
    expected.emplace_back(value);
  expectEqual("sm_90 GEMM", product.read(), expected);
}
