// CUTLASS's multistage GEMM is proven on hardware, so it checks the emulator's
// reading of cp.async, ldmatrix and mma.sync.

#include "Check.cuh"

#include <cutlass/gemm/device/gemm.h>

using Element = cutlass::bfloat16_t;
using RowMajor = cutlass::layout::RowMajor;
template <int M, int N, int K>
using Shape = cutlass::gemm::GemmShape<M, N, K>;

// With both operands by rows, A goes through ldmatrix and B through its .trans.
using Gemm =
    cutlass::gemm::device::Gemm<Element, RowMajor, Element, RowMajor, float,
                                RowMajor, float, cutlass::arch::OpClassTensorOp,
                                cutlass::arch::Sm80, Shape<128, 128, 64>,
                                Shape<64, 64, 64>, Shape<16, 8, 16>>;

int main() {
  // No extent is a multiple of its tile.
  int m = 200, n = 136, k = 328;
  auto a = smallIntegers<Element>(m * k, 1),
       b = smallIntegers<Element>(k * n, 2);
  DeviceArray deviceA(a), deviceB(b);
  DeviceArray<float> product(m * n);
  Gemm::Arguments arguments({m, n, k}, {deviceA.get(), k}, {deviceB.get(), n},
                            {product.get(), n}, {product.get(), n}, {1, 0});
  require(Gemm()(arguments) == cutlass::Status::kSuccess, "the launch");
  expectEqual("sm_80 GEMM", product.read(),
              multiply(a, {k, 1}, b, {1, n}, m, n, k));
}
