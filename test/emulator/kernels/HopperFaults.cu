// Mistakes with Hopper's asynchronous units, each behind a flag of a correct
// kernel.

#include "Cases.cuh"

#include <cuda/atomic>
#include <cuda/ptx>
#include <cuda_bf16.h>

namespace ptx = cuda::ptx;

constexpr int threads = 128, tileBytes = threads * sizeof(int);

__device__ void initialize(uint64_t *barrier, uint32_t arrivals) {
  if (threadIdx.x == 0)
    ptx::mbarrier_init(barrier, arrivals);
  ptx::fence_proxy_async(ptx::space_shared);
  __syncthreads();
}

__device__ void await(uint64_t *barrier, int parity) {
  while (!ptx::mbarrier_try_wait_parity(barrier, parity))
    continue;
}

__device__ void loadTile(int *tile, const int *in, uint64_t *barrier,
                         uint32_t announcedBytes = tileBytes) {
  ptx::mbarrier_arrive_expect_tx(ptx::sem_release, ptx::scope_cta,
                                 ptx::space_shared, barrier, announcedBytes);
  ptx::cp_async_bulk(ptx::space_cluster, ptx::space_global, tile, in, tileBytes,
                     barrier);
}

__device__ void storeTile(void *out, const void *tile) {
  ptx::cp_async_bulk(ptx::space_global, ptx::space_shared, out, tile,
                     tileBytes);
  ptx::cp_async_bulk_commit_group();
}

__global__ void wrongParity(const int *in, int *out, bool isFaulty) {
  __shared__ __align__(16) int tile[threads];
  __shared__ uint64_t filled;
  initialize(&filled, 1);
  if (threadIdx.x == 0)
    loadTile(tile, in, &filled);
  await(&filled, isFaulty);
  out[threadIdx.x] = tile[threads - 1 - threadIdx.x];
}

__global__ void wrongByteCount(const int *in, int *out, bool isFaulty) {
  __shared__ __align__(16) int tile[threads];
  __shared__ uint64_t filled;
  initialize(&filled, 1);
  if (threadIdx.x == 0)
    loadTile(tile, in, &filled, tileBytes + 16 * isFaulty);
  await(&filled, 0);
  out[threadIdx.x] = tile[threads - 1 - threadIdx.x];
}

/// A fifth warp refills one buffer, which the other four must first give back.
__global__ void earlyRelease(const int *in, int *out, bool isFaulty) {
  __shared__ __align__(16) int tile[threads];
  __shared__ uint64_t filled, emptied;
  initialize(&filled, 1);
  initialize(&emptied, threads);
  for (int round = 0; round < 2; ++round) {
    if (threadIdx.x == threads) {
      await(&emptied, round ^ 1);
      loadTile(tile, in + round * threads, &filled);
    } else if (threadIdx.x < threads) {
      await(&filled, round);
      if (isFaulty)
        (void)ptx::mbarrier_arrive(&emptied);
      out[(1 - round) * threads + threadIdx.x] =
          tile[threads - 1 - threadIdx.x];
      if (!isFaulty)
        (void)ptx::mbarrier_arrive(&emptied);
    }
  }
}

enum Slip { StoreFence, StoreWait, OperandFence, ProductWait, OperandWait };

template <Slip Mistake>
__global__ void bulkStore(const int *in, int *out, bool isFaulty) {
  __shared__ __align__(16) int tile[threads];
  tile[threads - 1 - threadIdx.x] = in[threadIdx.x];
  if (!isFaulty || Mistake != StoreFence)
    ptx::fence_proxy_async(ptx::space_shared);
  __syncthreads();
  if (threadIdx.x == 0) {
    storeTile(out, tile);
    if (!isFaulty || Mistake != StoreWait)
      ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
  }
}

/// The first block stores a tile, and the others add theirs in turn.
__global__ void addInTurn(int *turn, float *sums, bool isFaulty) {
  __shared__ __align__(16) float tile[threads];
  tile[threadIdx.x] = threadIdx.x + 1;
  ptx::fence_proxy_async(ptx::space_shared);
  __syncthreads();
  if (threadIdx.x != 0)
    return;
  cuda::atomic_ref<int, cuda::thread_scope_device> counter(*turn);
  while (counter.load(cuda::memory_order_acquire) != int(blockIdx.x))
    __nanosleep(20);
  ptx::fence_proxy_async(ptx::space_global);
  if (blockIdx.x == 0) {
    storeTile(sums, tile);
  } else {
    ptx::cp_reduce_async_bulk(ptx::space_global, ptx::space_shared, ptx::op_add,
                              sums, tile, tileBytes);
    ptx::cp_async_bulk_commit_group();
  }
  // That the tile has been read does not mean that the sums have been written.
  if (isFaulty && blockIdx.x == 0)
    ptx::cp_async_bulk_wait_group_read(ptx::n32_t<0>());
  else
    ptx::cp_async_bulk_wait_group(ptx::n32_t<0>());
  ptx::fence_proxy_async(ptx::space_global);
  counter.fetch_add(1, cuda::memory_order_release);
}

void expectSums(const char *name, bool isFaulty) {
  constexpr int blocks = 6;
  DeviceArray turn(std::vector{0});
  DeviceArray<float> sums(threads);
  addInTurn<<<blocks, threads>>>(turn.get(), sums.get(), isFaulty);
  auto expected = distinctIntegers<float>(threads);
  for (float &sum : expected)
    sum *= blocks;
  expectEqual(name, sums.read(), expected);
}

/// Multiplies a 64x16 matrix of ones with a 16x8 matrix of twos.
template <Slip Mistake, bool IsFaulty>
__global__ void multiplyConstants(float *out) {
  __shared__ __align__(128) __nv_bfloat16 twos[threads];
  twos[threadIdx.x] = 2;
  if (!IsFaulty || Mistake != OperandFence)
    ptx::fence_proxy_async(ptx::space_shared);
  __syncthreads();

  constexpr uint64_t leadingOffset = 128;
  uint64_t descriptor = sharedAddress(twos) / 16 | leadingOffset / 16 << 16;
  uint32_t ones = 0x3F803F80;
  float a = 0, b = 0, c = 0, d = 0;
  asm volatile("wgmma.fence.sync.aligned;\n"
               "wgmma.mma_async.sync.aligned.m64n8k16.f32.bf16.bf16 "
               "{%0, %1, %2, %3}, {%4, %4, %4, %4}, %5, 1, 1, 1, 0;\n"
               "wgmma.commit_group.sync.aligned;"
               : "+f"(a), "+f"(b), "+f"(c), "+f"(d)
               : "r"(ones), "l"(descriptor)
               : "memory");
  if (IsFaulty && Mistake == OperandWait) {
    __syncthreads();
    twos[threadIdx.x] = 0;
  }
  asm volatile("wgmma.wait_group.sync.aligned %4;"
               : "+f"(a), "+f"(b), "+f"(c), "+f"(d)
               : "n"(int{IsFaulty && Mistake == ProductWait})
               : "memory");
  out[threadIdx.x] = a + b + c + d;
}

template <Slip Mistake>
void expectProduct(const char *name, bool isFaulty) {
  DeviceArray<float> out(threads);
  (isFaulty ? multiplyConstants<Mistake, true>
            : multiplyConstants<Mistake, false>)<<<1, threads>>>(out.get());
  expectEqual(name, out.read(), std::vector<float>(threads, 4 * 16 * 2));
}

/// Three warp groups start with 168 registers a thread. Two can have 240 only
/// if the third keeps no more than 24.
template <int Kept>
__global__ void __launch_bounds__(3 * threads, 1) tradeRegisters(int *out) {
  if (threadIdx.x < threads)
    asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Kept));
  else
    asm volatile("setmaxnreg.inc.sync.aligned.u32 240;");
  out[threadIdx.x] = threadIdx.x + 1;
}

void expectTrade(const char *name, bool isFaulty) {
  DeviceArray<int> out(3 * threads);
  (isFaulty ? tradeRegisters<32>
            : tradeRegisters<24>)<<<1, 3 * threads>>>(out.get());
  expectEqual(name, out.read(), distinctIntegers<int>(3 * threads));
}

int main(int argc, char **argv) {
  return runCases(
      argc, argv,
      {{"wrong-parity", expectReversal<wrongParity, threads>},
       {"wrong-byte-count", expectReversal<wrongByteCount, threads>},
       {"early-release",
        expectReversal<earlyRelease, 2 * threads, threads + 32>},
       {"no-fence-before-store",
        expectReversal<bulkStore<StoreFence>, threads>},
       {"no-wait-for-store", expectReversal<bulkStore<StoreWait>, threads>},
       {"turn-passed-early", expectSums},
       {"no-fence-before-wgmma", expectProduct<OperandFence>},
       {"no-wait-for-wgmma", expectProduct<ProductWait>},
       {"operand-overwritten", expectProduct<OperandWait>},
       {"too-many-registers", expectTrade}});
}
