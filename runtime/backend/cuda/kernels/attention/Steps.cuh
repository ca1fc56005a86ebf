// The blocks of tokens that one block of queries, or of keys, meets in turn,
// and what the mask hides in each. A whole warp works these out together.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_STEPS_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_STEPS_CUH

#include "backend/cuda/kernels/attention/Fragment.cuh"

namespace sprun::cuda {

/// The tokens of one head that a thread block computes results for.
/// It is padded, since nvcc reads it as 16 bytes.
struct alignas(16) OwnedTokens {
  /// The tiles with the most work come first.
  template <int Count>
  static __device__ OwnedTokens find(const Attention &a, WorkOrder::Item item,
                                     int MaskTile::*heavy) {
    constexpr int perTile = maskTile / Count;
    int tile = a.maskOf(item.row).tiles[item.place / perTile].*heavy;
    return {item.row, item.head,
            tile * maskTile + item.place % perTile * Count};
  }

  int row, head, start;
};

/// The blocks of keys that some queries see.
template <int Queries, int Keys>
class KeySteps {
public:
  __device__ KeySteps(const Attention &a, const OwnedTokens &own)
      : walk(a.maskOf(own.row).tiles[own.start / maskTile].keys) {}

  /// Returns false if there is no next step.
  __device__ __forceinline__ bool advance(const Attention &a,
                                          const OwnedTokens &own) {
    if (!walk.findNext([&](int left) {
          return a.maskOf(own.row).classify(own.start, Queries, left, Keys);
        }))
      return false;
    step = walk.take();
    return true;
  }

  WalkStep step;

private:
  Walk<Keys> walk;
};

/// The blocks of queries that see some keys, in each head that reads them.
template <int Queries, int Keys>
class QuerySteps {
public:
  __device__ QuerySteps(const Attention &a, const OwnedTokens &own)
      : group(a, own.head),
        walk(a.maskOf(own.row).tiles[own.start / maskTile].queries) {
    head = group.last;
  }

  __device__ __forceinline__ bool advance(const Attention &a,
                                          const OwnedTokens &own) {
    if (head != group.last) {
      head = group.after(a, head);
      return true;
    }
    if (head < 0 || !walk.findNext([&](int top) {
          return a.maskOf(own.row).classify(top, Queries, own.start, Keys);
        }))
      return false;
    step = walk.take();
    head = group.first;
    return true;
  }

  WalkStep step;
  int head;

private:
  HeadGroup group;
  Walk<Queries> walk;
};

/// Which of 32 queries each key of a block is hidden from. A lane works out one
/// key in 32, and the others take it from there.
template <int Keys>
class KeyMask {
public:
  __device__ KeyMask(const RowMask &mask, int top, WalkStep step)
      : isPartial(step.isPartial) {
    if (isPartial)
#pragma unroll
      for (int band = 0; band < Keys / warpLanes; ++band)
        own[band] = mask.boundsOf(step.start + band * warpLanes + laneIndex())
                        .hiddenFrom(top);
  }

  template <int Count>
  __device__ __forceinline__ void apply(Fragment<Keys> (&scores)[Count]) const {
    if (isPartial)
#pragma unroll
      for (int part = 0; part < Count; ++part)
        hideKeys(scores[part], fragmentRows * part, [&](int group) {
          int lane = group % 4 * 8 + ownColumn();
          return uint2{__shfl_sync(allLanes, own[group / 4], lane),
                       __shfl_sync(allLanes, own[group / 4], lane + 1)};
        });
  }

private:
  bool isPartial;
  uint32_t own[Keys / warpLanes] = {};
};

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_STEPS_CUH
