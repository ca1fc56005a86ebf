// One warp of a block takes tiles from a queue that the whole grid shares, and
// walks the mask. It keeps ahead of the others, and tells them each step.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_HOPPER_PLAN_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_HOPPER_PLAN_CUH

#include "backend/cuda/kernels/hopper/Pipeline.cuh"

namespace sprun::cuda {

enum StepFlag {
  IsPartial = 1,
  /// Among the steps of the tile from the queue.
  IsFirst = 2,
  IsLast = 4,
  /// No step, but a tile that has none, or the end of the queue.
  IsEmpty = 8,
  IsEnd = 16,
  /// In the backward pass: whether other tiles of keys add to these queries'
  /// gradients before this one, and whether none does after it.
  FollowsOthers = 32,
  FinishesQueries = 64
};

/// The queries from `top` on meet the tile of keys from `left` on.
struct alignas(16) Step {
  int flags, row, head, top, kvHead, left;
  /// With `FollowsOthers`.
  int awaitedTurn;
};

template <int Depth>
class Plan {
public:
  __device__ void initialise(int readers) { ring.initialise(1, readers); }

  __device__ void write(uint32_t use, const Step &step) {
    Barrier &filled = ring.acquire(use);
    if (laneIndex() == 0)
      steps[use % Depth] = step;
    filled.arriveAsWarp();
  }
  __device__ Step read(uint32_t use) {
    ring.await(use);
    return steps[use % Depth];
  }
  __device__ void release(uint32_t use) { ring.release(use); }

private:
  Step steps[Depth];
  Ring<Depth> ring;
};

/// The queue's next number, for a whole warp. Every tile comes from here, so a
/// lower one has always gone to a block that is running.
__device__ inline int takeNumber(int32_t *queue) {
  return uniform(laneIndex() == 0 ? atomicAdd(queue, 1) : 0);
}

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_HOPPER_PLAN_CUH
