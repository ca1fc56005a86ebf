// Mistakes that any kernel can make, each behind a flag of a correct kernel.

#include "Cases.cuh"

#include <cuda/atomic>
#include <cuda_pipeline.h>

constexpr int threads = 128;

__global__ void droppedBarrier(const int *in, int *out, bool isFaulty) {
  __shared__ int tile[threads];
  tile[threadIdx.x] = in[threadIdx.x];
  if (!isFaulty)
    __syncthreads();
  out[threadIdx.x] = tile[threads - 1 - threadIdx.x];
}

/// The second round may overwrite what the first still reads.
__global__ void droppedSecondBarrier(const int *in, int *out, bool isFaulty) {
  __shared__ int tile[threads];
#pragma unroll 1
  for (int round = 0; round < 2; ++round) {
    tile[threadIdx.x] = in[round * threads + threadIdx.x];
    __syncthreads();
    out[(1 - round) * threads + threadIdx.x] = tile[threads - 1 - threadIdx.x];
    if (!isFaulty)
      __syncthreads();
  }
}

__global__ void droppedSyncwarp(const int *in, int *out, bool isFaulty) {
  __shared__ int tile[32];
  tile[threadIdx.x] = in[threadIdx.x];
  if (!isFaulty)
    __syncwarp();
  out[threadIdx.x] = tile[31 - threadIdx.x];
}

__global__ void earlyCopyWait(const int *in, int *out, bool isFaulty) {
  __shared__ int tile[2 * threads];
  for (int index = threadIdx.x; index < 2 * threads; index += threads) {
    __pipeline_memcpy_async(tile + index, in + index, sizeof(int));
    __pipeline_commit();
  }
  __pipeline_wait_prior(1);
  __syncthreads();
  out[threads + threadIdx.x] = tile[threads - 1 - threadIdx.x];
  if (!isFaulty)
    __pipeline_wait_prior(0);
  __syncthreads();
  out[threadIdx.x] = tile[2 * threads - 1 - threadIdx.x];
}

constexpr int oddCount = 101;

__global__ void readPastTail(const int *in, int *out, bool isFaulty) {
  __shared__ int tile[threads];
  if (threadIdx.x < oddCount + isFaulty)
    tile[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  if (threadIdx.x < oddCount)
    out[threadIdx.x] = tile[oddCount - 1 - threadIdx.x];
}

__global__ void sharedOverrun(const int *in, int *out, bool isFaulty) {
  __shared__ int tile[threads];
  tile[threadIdx.x + isFaulty] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[threads - 1 - threadIdx.x];
}

__global__ void unwrittenShared(const int *in, int *out, bool isFaulty) {
  __shared__ int tile[threads];
  if (threadIdx.x >= isFaulty)
    tile[threadIdx.x] = in[threadIdx.x];
  __syncthreads();
  out[threadIdx.x] = tile[threads - 1 - threadIdx.x];
}

__global__ void misalignedVector(const int *in, int *out, bool isFaulty) {
  int4 four = *reinterpret_cast<const int4 *>(in + isFaulty);
  *reinterpret_cast<int4 *>(out) = {four.w, four.z, four.y, four.x};
}

/// The first warp hands its values to the second at a named barrier.
__global__ void missingArrival(const int *in, int *out, bool isFaulty) {
  __shared__ int tile[32];
  if (threadIdx.x < 32) {
    tile[threadIdx.x] = in[threadIdx.x];
    if (!isFaulty)
      asm volatile("bar.arrive 1, 64;" ::: "memory");
  } else {
    asm volatile("bar.sync 1, 64;" ::: "memory");
    out[threadIdx.x - 32] = tile[63 - threadIdx.x];
  }
}

/// Each block appends its number when its turn comes. The faulty order starts
/// with a block that cannot run before the waiting ones have ended.
__global__ void takeTurns(int *turn, int *order, bool isFaulty) {
  cuda::atomic_ref<int, cuda::thread_scope_device> counter(*turn);
  int own = isFaulty ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  while (__syncthreads_or(threadIdx.x == 0 &&
                          counter.load(cuda::memory_order_acquire) != own))
    continue;
  if (threadIdx.x == 0) {
    order[own] = own == 0 ? 1 : order[own - 1] + 1;
    counter.store(own + 1, cuda::memory_order_release);
  }
}

void expectTurns(const char *name, bool isFaulty) {
  constexpr int blocks = 9;
  DeviceArray turn(std::vector{0});
  DeviceArray<int> order(blocks);
  takeTurns<<<blocks, 64>>>(turn.get(), order.get(), isFaulty);
  expectEqual(name, order.read(), distinctIntegers<int>(blocks));
}

__global__ void unknownInstruction(int *out) {
  asm("sad.s32 %0, %1, 3, 0;" : "=r"(out[0]) : "r"(out[0]));
}

__global__ void unknownModifier(int *out) {
  asm("sub.sat.s32 %0, %1, 3;" : "=r"(out[0]) : "r"(out[0]));
}

__global__ void subtractThree(int *out) { out[0] -= 3; }

/// Hardware runs all three kernels alike. The emulator must not guess.
template <auto Kernel>
void expectDifference(const char *name, bool isFaulty) {
  DeviceArray value(std::vector{10});
  (isFaulty ? Kernel : subtractThree)<<<1, 1>>>(value.get());
  expectEqual(name, value.read(), {7});
}

int main(int argc, char **argv) {
  return runCases(
      argc, argv,
      {{"dropped-barrier", expectReversal<droppedBarrier, threads>},
       {"dropped-second-barrier",
        expectReversal<droppedSecondBarrier, 2 * threads, threads>},
       {"dropped-syncwarp", expectReversal<droppedSyncwarp, 32>},
       {"early-copy-wait", expectReversal<earlyCopyWait, 2 * threads, threads>},
       {"read-past-tail", expectReversal<readPastTail, oddCount, threads>},
       {"shared-overrun", expectReversal<sharedOverrun, threads>},
       {"unwritten-shared", expectReversal<unwrittenShared, threads>},
       {"misaligned-vector", expectReversal<misalignedVector, 4, 1>},
       {"missing-arrival", expectReversal<missingArrival, 32, 64>},
       {"turn-of-a-later-block", expectTurns},
       {"unknown-instruction", expectDifference<unknownInstruction>},
       {"unknown-modifier", expectDifference<unknownModifier>}});
}
