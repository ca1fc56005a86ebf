// In a backward pass with five products, each tile of keys yields a term of the
// gradient of every query that sees it. The tiles take turns to add their terms
// in global memory, so that every run gives the same bits.
//
// A tile waits only for tiles that left the queue before it. Those are in
// blocks that are running, so no order of scheduling the blocks can deadlock.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_TURNS_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_TURNS_CUH

#include "backend/cuda/kernels/attention/Attention.cuh"

namespace sprun::cuda {

/// The order in which a head's tiles of keys leave the queue and take turns.
struct TurnOrder {
  __device__ int tileAt(int place, int tileCount) const {
    return isMirrored
               ? earlyTiles - 1 - place + (place < earlyTiles ? 0 : tileCount)
               : place;
  }

  bool isMirrored;
  /// A mirrored order starts with this many of the row's first tiles.
  int earlyTiles;
};

/// The tiles of keys of all heads. A mirrored order would leave global keys,
/// the longest work, to the very end. So it starts with those of the last
/// heads.
class KeyQueue {
public:
  KeyQueue(const Attention &a, const Launcher &launcher)
      : order(orderKeys(a, 1, launcher)) {
    // The heaviest tiles do not come first here, so a wider one would not help.
    order.lastSection = order.section;
    earlyHeads = std::min(2 * order.section, order.allHeads / 2);
  }

  /// Some of these numbers stand for no tile.
  __host__ __device__ int countNumbers() const {
    return countEarly() + order.count();
  }

  /// Calls `body(row, kvHead, tile, turns)` if the number stands for a tile.
  template <typename Body>
  __device__ __forceinline__ void visit(const Attention &a, int number,
                                        Body body) const {
    int early = countEarly(), firstEarlyHead = order.allHeads - earlyHeads;
    auto [row, kvHead, place] =
        number < early ? order.at(firstEarlyHead + number % earlyHeads,
                                  number / earlyHeads)
                       : order[number - early];
    const MaskTile &summary = a.maskOf(row).tiles[0];
    TurnOrder turns{summary.isMirrored != 0, 0};
    if (turns.isMirrored && row * order.heads + kvHead >= firstEarlyHead)
      turns.earlyTiles = summary.globalTiles;
    if ((number < early) == (place < turns.earlyTiles))
      body(row, kvHead, turns.tileAt(place, a.tileCount), turns);
  }

  WorkOrder order;

private:
  __host__ __device__ int countEarly() const {
    return earlyHeads * mostGlobalTiles(order.blocks);
  }

  /// How many of the last heads start their global keys before all else.
  int earlyHeads;
};

/// The workspace after the queue. A `Term` is a block of queries' gradients.
template <typename Term>
struct QuerySums {
  /// Also has the launch start by clearing the queue and the turns.
  static QuerySums reserve(const Attention &a, Launcher &launcher) {
    int64_t counters = AttentionWorkspace::queue + a.layout.turns();
    launcher.addClear(a.spare, counters * sizeof(int32_t));
    return {a.spare + AttentionWorkspace::queue,
            reinterpret_cast<Term *>(a.spare + counters)};
  }

  /// For each block of queries: one more than the last tile of keys that has
  /// added its term, or 0.
  int32_t *turns;
  Term *terms;
};

__device__ inline int loadTurn(const int32_t *turn) {
  int value;
  asm volatile("ld.acquire.gpu.global.b32 %0, [%1];"
               : "=r"(value)
               : "l"(turn)
               : "memory");
  return value;
}

__device__ inline void awaitTurn(const int32_t *turn, int awaited) {
  while (awaited != 0 && loadTurn(turn) != awaited)
    ;
}

__device__ inline void passTurn(int32_t *turn, int next) {
  asm volatile("st.release.gpu.global.b32 [%0], %1;" ::"l"(turn), "r"(next)
               : "memory");
}

/// A tile of keys at a block of queries.
struct Turn {
  int top;
  /// The turn to wait for, or 0 if this one is the first.
  int awaited;
  bool isPartial, isLast;
};

/// Visits the blocks of queries that see a tile of keys. A whole warp walks
/// together.
template <int Queries>
class TurnWalk {
public:
  __device__ TurnWalk(const RowMask &mask, int tile)
      : walk(mask.tiles[tile].queries) {}

  __device__ __forceinline__ bool findNext(const Attention &a, int row,
                                           int tile, const TurnOrder &turns) {
    return walk.findNext(
        [&](int top) {
          RowMask mask = a.maskOf(row);
          Visibility seen =
              mask.classify(top, Queries, tile * maskTile, maskTile);
          if (seen != Visibility::None) {
            ownAwaited = findNeighbour(mask, top, tile, turns, true);
            isOwnLast = findNeighbour(mask, top, tile, turns, false) == 0;
          }
          return seen;
        },
        turns.isMirrored);
  }

  __device__ __forceinline__ Turn take() {
    WalkStep block = walk.take();
    return {block.start, __shfl_sync(allLanes, ownAwaited, block.lane),
            block.isPartial,
            __shfl_sync(allLanes, int{isOwnLast}, block.lane) != 0};
  }

private:
  /// One more than the tile of keys that has the turn just before `tile`, or
  /// just after it, at the queries from `top` on; or 0.
  static __device__ __forceinline__ int findNeighbour(const RowMask &mask,
                                                      int top, int tile,
                                                      const TurnOrder &turns,
                                                      bool isBefore) {
    const TileSpan &seen = mask.tiles[top / maskTile].keys;
    int way = isBefore == turns.isMirrored ? 1 : -1;
    // The early tiles count as if they came again after the last.
    int count = seen.count(), first = seen.countBelow(turns.earlyTiles);
    int own = seen.countBelow(tile) + (tile < turns.earlyTiles ? count : 0);
    for (int index = own + way; index >= first && index < first + count;
         index += way) {
      int other = seen[index < count ? index : index - count];
      if (mask.classify(top, Queries, other * maskTile, maskTile) !=
          Visibility::None)
        return other + 1;
    }
    return 0;
  }

  Walk<Queries> walk;
  int ownAwaited = 0;
  bool isOwnLast = false;
};

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_TURNS_CUH
