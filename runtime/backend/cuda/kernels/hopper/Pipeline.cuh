// How the warps of a block hand data to each other: barriers in shared memory,
// and the copies of the tensor memory accelerator (TMA).

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_PIPELINE_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_PIPELINE_CUH

#include "backend/cuda/TensorMap.h"
#include "backend/cuda/kernels/attention/Fragment.cuh"

namespace sprun::cuda {

/// A block is a group of four warps that moves data, and two that compute.
constexpr int groupWarps = 4, groupThreads = groupWarps * warpLanes;
constexpr int consumerWarps = 2 * groupWarps;
constexpr int hopperThreads = 3 * groupThreads;

/// Through a shuffle, so that the compiler knows the lanes agree and can keep
/// what follows from it in uniform registers.
__device__ inline int uniform(int value) {
  return __shfl_sync(allLanes, value, 0);
}

template <int Count>
__device__ void keepRegisters() {
  asm volatile("setmaxnreg.dec.sync.aligned.u32 %0;" ::"n"(Count));
}

template <int Count>
__device__ void takeRegisters() {
  asm volatile("setmaxnreg.inc.sync.aligned.u32 %0;" ::"n"(Count));
}

/// Makes this thread's ordinary stores visible to wgmma and TMA.
__device__ inline void publishSharedStores() {
  asm volatile("fence.proxy.async.shared::cta;" ::: "memory");
}

/// Completes a phase when its arrivals and its expected bytes are all in.
class Barrier {
public:
  __device__ void initialise(int arrivals) {
    asm volatile("mbarrier.init.shared::cta.b64 [%0], %1;" ::"r"(address()),
                 "r"(arrivals)
                 : "memory");
  }

  __device__ void arrive() {
    asm volatile("mbarrier.arrive.shared::cta.b64 _, [%0];" ::"r"(address())
                 : "memory");
  }

  /// One arrival for the whole warp.
  __device__ void arriveAsWarp() {
    __syncwarp();
    if (laneIndex() == 0)
      arrive();
  }

  /// Must come before the arrival that could complete the phase.
  __device__ void expect(int bytes) {
    asm volatile(
        "mbarrier.expect_tx.shared::cta.b64 [%0], %1;" ::"r"(address()),
        "r"(bytes)
        : "memory");
  }

  /// Waits until phase number `phase` is complete. Phase -1 is from the start.
  __device__ void await(int phase) {
    asm volatile("{\n"
                 ".reg .pred isDone;\n"
                 "again:\n"
                 "mbarrier.try_wait.parity.shared::cta.b64 isDone, [%0], %1;\n"
                 "@!isDone bra again;\n"
                 "}" ::"r"(address()),
                 "r"(phase & 1)
                 : "memory");
  }

  __device__ uint32_t address() const { return sharedAddress(&state); }

private:
  uint64_t state;
};

/// The barriers of `Stages` buffers that are filled and emptied in turn. Both
/// sides count the uses from 0.
template <int Stages>
class Ring {
public:
  __device__ void initialise(int producers, int consumers) {
    for (int stage = 0; stage < Stages; ++stage) {
      filled[stage].initialise(producers);
      emptied[stage].initialise(consumers);
    }
  }

  /// Waits for the buffer to be free, and returns the barrier that fills it.
  __device__ Barrier &acquire(uint32_t use) {
    emptied[use % Stages].await(static_cast<int>(use / Stages) - 1);
    return fillerOf(use);
  }
  __device__ Barrier &fillerOf(uint32_t use) { return filled[use % Stages]; }
  __device__ void await(uint32_t use) {
    filled[use % Stages].await(static_cast<int>(use / Stages));
  }
  __device__ void release(uint32_t use) {
    emptied[use % Stages].arriveAsWarp();
  }

private:
  Barrier filled[Stages], emptied[Stages];
};

/// For boxes of `tokens` vectors of one head, a panel wide. What is past the
/// row, or past the head's size, arrives as zeros.
inline CUtensorMap makeTensorMap(const Heads &heads, int rows, int length,
                                 uint32_t tokens) {
  return encodeTensorMap(heads.data, {heads.size, heads.count, length, rows},
                         {heads.size, heads.tokenStride, heads.rowStride},
                         {panelColumns, 1, tokens, 1});
}

/// `Tokens` vectors of one head, in panels. The swizzle repeats every 1 KiB.
template <int Tokens, int Size>
struct alignas(1024) Panels {
  static constexpr int panelBytes = Tokens * panelRowBytes;

  __device__ void load(const CUtensorMap &map, int row, int start, int head,
                       Barrier &barrier, int column = 0) {
    barrier.expect(sizeof bytes);
#pragma unroll
    for (int panel = 0; panel < Size / panelColumns; ++panel)
      asm volatile(
          "cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::"
          "complete_tx::bytes [%0], [%1, {%2, %3, %4, %5}], [%6];" ::"r"(
              sharedAddress(bytes + panel * panelBytes)),
          "l"(&map), "r"(column + panel * panelColumns), "r"(head), "r"(start),
          "r"(row), "r"(barrier.address())
          : "memory");
  }

  /// A lane's address for ldmatrix or stmatrix, a multiple of 16 columns from
  /// `origin`.
  static __device__ uint32_t across(uint32_t origin, int columns) {
    return (origin ^ columns % panelColumns * 2) +
           columns / panelColumns * panelBytes;
  }

  std::byte bytes[Size / panelColumns * panelBytes];
};

template <typename Array>
__device__ void loadArray(Array &to, const void *from, Barrier &barrier) {
  barrier.expect(sizeof to);
  asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::"
               "bytes [%0], [%1], %2, [%3];" ::"r"(sharedAddress(&to)),
               "l"(from), "n"(sizeof to), "r"(barrier.address())
               : "memory");
}

/// The first named barrier that is free for consumers.
constexpr int consumerBarrier = 1;

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_PIPELINE_CUH
