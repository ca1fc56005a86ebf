// wgmma on operands that CuTe placed and described, in every canonical layout.

#include "Check.cuh"

#include <cute/tensor.hpp>
#include <cutlass/arch/barrier.h>

using namespace cute;
using namespace cute::SM90;

using Element = bfloat16_t;
// Several atoms each way, so that both strides of a descriptor matter.
constexpr int m = 64, n = 128, k = 64;

template <typename Instruction, typename Atom>
__global__ void multiplyTile(const Element *a, const Element *b,
                             float *product) {
  __shared__ __align__(1024) Element storageA[m * k], storageB[n * k];
  Tensor sharedA = make_tensor(make_smem_ptr(storageA),
                               tile_to_shape(Atom{}, Shape<Int<m>, Int<k>>{}));
  Tensor sharedB = make_tensor(make_smem_ptr(storageB),
                               tile_to_shape(Atom{}, Shape<Int<n>, Int<k>>{}));
#pragma unroll 1
  for (int index = threadIdx.x; index < n * k; index += blockDim.x) {
    if (index < m * k)
      sharedA(index / k, index % k) = a[index];
    sharedB(index / k, index % k) = b[index];
  }
  cutlass::arch::fence_view_async_shared();
  __syncthreads();

  auto mma = make_tiled_mma(Instruction{});
  auto thread = mma.get_slice(threadIdx.x);
  Tensor result = thread.partition_C(make_tensor(
      make_gmem_ptr(product), Shape<Int<m>, Int<n>>{}, LayoutRight{}));
  Tensor fragmentA = thread.make_fragment_A(thread.partition_A(sharedA));
  Tensor fragmentB = thread.make_fragment_B(thread.partition_B(sharedB));
  if constexpr (std::is_same_v<typename decltype(fragmentA)::value_type,
                               Element>) {
    copy(thread.partition_A(sharedA), fragmentA);
    warpgroup_fence_operand(fragmentA);
  }
  Tensor sums = thread.make_fragment_C(result);
  clear(sums);

  warpgroup_fence_operand(sums);
  warpgroup_arrive();
  gemm(mma, fragmentA, fragmentB, sums);
  warpgroup_commit_batch();
  warpgroup_wait<0>();
  warpgroup_fence_operand(sums);
  copy(sums, result);
}

template <typename Instruction, typename Atom>
void test(const char *name) {
  auto a = smallIntegers<Element>(m * k, 1),
       b = smallIntegers<Element>(n * k, 2);
  DeviceArray deviceA(a), deviceB(b);
  DeviceArray<float> product(m * n);
  multiplyTile<Instruction, Atom>
      <<<1, 128>>>(deviceA.get(), deviceB.get(), product.get());
  expectEqual(name, product.read(), multiply(a, {k, 1}, b, {k, 1}, m, n, k));
}

int main() {
  using GMMA::Major;
  using KMajor = GMMA::MMA_64x128x16_F32BF16BF16_SS<Major::K, Major::K>;
  using MnMajor = GMMA::MMA_64x128x16_F32BF16BF16_SS<Major::MN, Major::MN>;
  using Registers = GMMA::MMA_64x128x16_F32BF16BF16_RS<Major::K, Major::MN>;
  test<KMajor, GMMA::Layout_K_INTER_Atom<Element>>("K-major, plain");
  test<KMajor, GMMA::Layout_K_SW32_Atom<Element>>("K-major, 32 bytes");
  test<KMajor, GMMA::Layout_K_SW64_Atom<Element>>("K-major, 64 bytes");
  test<KMajor, GMMA::Layout_K_SW128_Atom<Element>>("K-major, 128 bytes");
  test<MnMajor, GMMA::Layout_MN_INTER_Atom<Element>>("MN-major, plain");
  test<MnMajor, GMMA::Layout_MN_SW32_Atom<Element>>("MN-major, 32 bytes");
  test<MnMajor, GMMA::Layout_MN_SW64_Atom<Element>>("MN-major, 64 bytes");
  test<MnMajor, GMMA::Layout_MN_SW128_Atom<Element>>("MN-major, 128 bytes");
  test<Registers, GMMA::Layout_MN_SW128_Atom<Element>>("A from registers");
}
