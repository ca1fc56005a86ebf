// The shared memory of the backward pass with five products, and what fills it.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_FIVEPRODUCTSLOADER_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_FIVEPRODUCTSLOADER_CUH

#include "backend/cuda/kernels/attention/Ampere.cuh"
#include "backend/cuda/kernels/attention/Turns.cuh"

namespace sprun::cuda::five {

constexpr int blockWarps = 2 * ampereWarps,
              blockThreads = blockWarps * warpLanes;
constexpr int parts = 2, warpKeys = parts * fragmentRows;
constexpr int queries = panelColumns, stages = 2;

/// A warp has 32 queries and a quarter of the columns, in its registers' order.
template <int Size>
using Term = float4[blockWarps][parts][Size / 4 / 8][warpLanes];

template <int Size>
struct Arguments : Attention {
  KeyQueue queue;
  QuerySums<Term<Size>> sums;
};

template <int Size>
struct Shared {
  Tile<maskTile, Size> k, v;
  Tile<queries, Size> q[stages], dout[stages];
  /// The weights, and then in their place the scores' gradients. Rows are keys.
  Tile<maskTile, queries> exchanged;
  float shifts[stages][queries], deltas[stages][queries];
  uint32_t hidden[stages][queries / 32][maskTile];

  /// Here, these take no registers. A head of -1 follows the last step.
  struct {
    Turn turn;
    int head, block;
  } steps[stages];
  /// The tile is -1 if the block's number in the queue stands for none.
  int row, kvHead, tile;
  TurnOrder turns;
};

/// Finds each step and loads for it. That falls to the warps of dK, which would
/// otherwise wait for the weights.
template <int Size>
class Loader {
public:
  __device__ Loader(const Attention &a, Shared<Size> &shared)
      : a(a), shared(shared), group(a, shared.kvHead),
        walk(a.maskOf(shared.row), shared.tile), head(group.last) {}

  __device__ __forceinline__ void load(int stage) {
    Turn turn;
    // Heads are the inner loop. Otherwise a tile with few queries would wait
    // for its neighbour to finish each head.
    if (head != group.last) {
      turn = shared.steps[1 - stage].turn;
      head = group.after(a, head);
    } else if (head >= 0 &&
               walk.findNext(a, shared.row, shared.tile, shared.turns)) {
      turn = walk.take();
      head = group.first;
    } else {
      if (threadIdx.x == 0)
        shared.steps[stage].head = -1;
      return;
    }
    int64_t first = a.paddedStart(shared.row, head) + turn.top;
    if (threadIdx.x == 0)
      shared.steps[stage] = {turn, head, static_cast<int>(first / queries)};
    shared.q[stage].load(a.q, shared.row, turn.top, head, a.length);
    shared.dout[stage].load(a.dout, shared.row, turn.top, head, a.length);
    if (int at = 4 * threadIdx.x; at < queries) {
      copyAsync(sharedAddress(shared.shifts[stage] + at), a.shifts + first + at,
                true);
      copyAsync(sharedAddress(shared.deltas[stage] + at), a.deltas + first + at,
                true);
    }
    if (turn.isPartial) {
      KeyBounds bounds =
          a.maskOf(shared.row).boundsOf(shared.tile * maskTile + threadIdx.x);
#pragma unroll
      for (int band = 0; band < queries / 32; ++band)
        shared.hidden[stage][band][threadIdx.x] =
            bounds.hiddenFrom(turn.top + 32 * band);
    }
  }

private:
  const Attention &a;
  Shared<Size> &shared;
  HeadGroup group;
  TurnWalk<queries> walk;
  int head;
};

} // namespace sprun::cuda::five

#endif // SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_FIVEPRODUCTSLOADER_CUH
