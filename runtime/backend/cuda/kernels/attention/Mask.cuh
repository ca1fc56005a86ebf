// What is known of a mask a tile at a time, so that attention's time follows
// the tiles that are kept and not the square of the row.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_MASK_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_MASK_CUH

#include "backend/cuda/kernels/Vector.cuh"
#include "plan/TrainingContract.h"
#include "schema/KernelLayout.h"

namespace sprun::cuda {

enum class Visibility { None, Some, All };

/// The tiles [first, end) without [gapFirst, gapEnd). The gap is the longest
/// run of skipped tiles, such as that between global keys and a window.
struct alignas(16) TileSpan {
  int first, gapFirst, gapEnd, end;

  __device__ int count() const { return end - first - (gapEnd - gapFirst); }
  __device__ int countBelow(int tile) const {
    auto clamp = [tile](int from, int to) {
      return min(max(tile, from), to) - from;
    };
    return clamp(first, end) - clamp(gapFirst, gapEnd);
  }
  __device__ int operator[](int index) const {
    return first + index + (first + index < gapFirst ? 0 : gapEnd - gapFirst);
  }
};

__host__ __device__ constexpr int mostGlobalTiles(int tileCount) {
  return std::min(tileCount / 4, int{warpLanes});
}

struct MaskTile {
  /// As a tile of keys: the extremes of each plane of the mask over them.
  int least[maskPlanes], most[maskPlanes];
  /// If this is tile n: the tiles of queries, and of keys, that have the n-th
  /// most work.
  int heavyQueries, heavyKeys;
  /// The keys that these queries may see, and the queries that may see these
  /// keys.
  TileSpan keys, queries;
  /// If this is tile 0: whether the row's tiles of keys should take their turns
  /// from right to left, and visit their queries from the first on.
  int isMirrored;
  /// Also in tile 0: how many of the row's first tiles of keys have far more
  /// work than the mean, up to `mostGlobalTiles`.
  int globalTiles;

  /// What the queries [top, bottom) see of the keys [left, right) of this tile.
  /// Either may reach past the row.
  __device__ Visibility classify(int top, int bottom, int left, int right,
                                 int length) const {
    bottom = min(bottom, length);
    auto covers = [&](MaskPlane start) {
      return (most[start] <= top) & (bottom <= least[start + 1]);
    };
    auto misses = [&](MaskPlane start) {
      return (bottom <= least[start]) | (most[start + 1] <= top);
    };
    // No short circuits, so that all the loads are in flight at once.
    bool isHidden = (top >= length) | (left >= length) |
                    ((least[Causal] != 0) & (bottom <= left)) |
                    covers(FirstStart) | covers(SecondStart);
    bool isWhole = (right <= length) &
                   ((most[Causal] == 0) | (top >= right - 1)) &
                   misses(FirstStart) & misses(SecondStart);
    return isHidden  ? Visibility::None
           : isWhole ? Visibility::All
                     : Visibility::Some;
  }
};

static_assert(sizeof(MaskTile) == maskTileFields * sizeof(int32_t));

/// The queries that do not see one key.
struct KeyBounds {
  int causalEnd, firstStart, firstEnd, secondStart, secondEnd;

  /// Bit i is set if query `top + i` is one of them.
  __device__ uint32_t hiddenFrom(int top) const {
    auto below = [top](int bound) {
      return __funnelshift_lc(allLanes, 0, max(bound, top) - top);
    };
    return below(causalEnd) | (below(firstEnd) & ~below(firstStart)) |
           (below(secondEnd) & ~below(secondStart));
  }
};

/// The mask of one row.
struct RowMask {
  const int32_t *planes;
  const MaskTile *tiles;
  int length;

  __device__ KeyBounds boundsOf(int key) const {
    if (key >= length)
      return {INT32_MAX, 0, 0, 0, 0};
    auto plane = [&](MaskPlane index) {
      return planes[int64_t{index} * length + key];
    };
    return {plane(Causal) ? key : 0, plane(FirstStart), plane(FirstEnd),
            plane(SecondStart), plane(SecondEnd)};
  }

  /// The keys lie in one tile.
  __device__ Visibility classify(int top, int queries, int left,
                                 int keys) const {
    return tiles[left / maskTile].classify(top, top + queries, left,
                                           left + keys, length);
  }
};

struct WalkStep {
  int start;
  bool isPartial;
  /// The lane that classified this block.
  int lane;
};

/// Visits the kept blocks of `Block` tokens in a span, by default the last
/// first. A whole warp walks together, and looks at 32 blocks at a time.
template <int Block>
class Walk {
public:
  __device__ explicit Walk(const TileSpan &span)
      : span(&span), unseen(span.count() * blocksPerTile) {}

  /// Whether there is a step to take. `classify` takes a block's first token.
  template <typename Classify>
  __device__ bool findNext(Classify classify, bool isAscending = false) {
    for (; kept == 0 && unseen > 0; unseen -= warpLanes) {
      int index = unseen - 1 - static_cast<int>(threadIdx.x % warpLanes);
      Visibility visibility = Visibility::None;
      if (index >= 0) {
        if (isAscending)
          index = span->count() * blocksPerTile - 1 - index;
        ownStart = (*span)[index / blocksPerTile] * maskTile +
                   index % blocksPerTile * Block;
        visibility = classify(ownStart);
      }
      ownStart |= visibility == Visibility::Some;
      kept = __ballot_sync(allLanes, visibility != Visibility::None);
    }
    return kept != 0;
  }

  __device__ WalkStep take() {
    int lane = __ffs(static_cast<int>(kept)) - 1;
    kept &= kept - 1;
    int start = __shfl_sync(allLanes, ownStart, lane);
    return {start & ~1, (start & 1) != 0, lane};
  }

private:
  static constexpr int blocksPerTile = maskTile / Block;

  const TileSpan *span;
  int unseen;
  uint32_t kept = 0;
  /// Its lowest bit says that the block is partial, which saves a register.
  int ownStart = 0;
};

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_MASK_CUH
