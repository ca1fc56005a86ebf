// Works out a mask's tiles once for all layers. A warp takes a tile.

#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/Reduce.cuh"
#include "backend/cuda/kernels/attention/Mask.cuh"

namespace sprun::cuda {
namespace {

constexpr int tileWarps = 4;

struct TileArguments {
  const int32_t *mask;
  MaskTile *tiles;
  int rows, length, tileCount;
};

struct OwnTile {
  __device__ explicit OwnTile(const TileArguments &a) {
    int number = blockIdx.x * tileWarps + threadIdx.y;
    row = number / a.tileCount;
    index = number % a.tileCount;
    tiles = a.tiles + (number - index);
  }

  int row, index;
  /// Those of the row.
  MaskTile *tiles;
};

__global__ void findBoundsKernel(const TileArguments a) {
  OwnTile own(a);
  if (own.row >= a.rows)
    return;
  int end = min((own.index + 1) * maskTile, a.length);
  for (int plane = 0; plane < maskPlanes; ++plane) {
    const int32_t *values = a.mask + (own.row * maskPlanes + plane) * a.length;
    int least = INT32_MAX, most = INT32_MIN;
    for (int key = own.index * maskTile + threadIdx.x; key < end;
         key += warpLanes) {
      least = min(least, values[key]);
      most = max(most, values[key]);
    }
    least = reduceLanes(least, Smaller());
    most = reduceLanes(most, Larger());
    if (threadIdx.x == 0) {
      own.tiles[own.index].least[plane] = least;
      own.tiles[own.index].most[plane] = most;
    }
  }
}

template <typename IsKept>
__device__ TileSpan findSpan(int tileCount, IsKept isKept) {
  int first = tileCount, last = -1;
  // The longest gap that this lane has seen the end of: its length, its end.
  long long gap = 0;
  for (int start = 0; start < tileCount; start += warpLanes) {
    int tile = start + threadIdx.x;
    bool isOwnKept = tile < tileCount && isKept(tile);
    uint32_t kept = __ballot_sync(allLanes, isOwnKept);
    if (kept == 0)
      continue;
    auto highest = [&](uint32_t lanes) {
      return start + 31 - __clz(static_cast<int>(lanes));
    };
    uint32_t earlier = kept & ((1U << threadIdx.x) - 1);
    int previous = earlier ? highest(earlier) : last;
    if (isOwnKept && previous >= 0)
      gap = max(gap, static_cast<long long>(tile - previous - 1) << 32 | tile);
    first = min(first, start + __ffs(static_cast<int>(kept)) - 1);
    last = highest(kept);
  }
  if (last < 0)
    return {};
  gap = reduceLanes(gap, Larger());
  auto gapEnd = static_cast<int>(gap);
  return {first, gapEnd - static_cast<int>(gap >> 32), gapEnd, last + 1};
}

__global__ void findSpansKernel(const TileArguments a) {
  OwnTile own(a);
  if (own.row >= a.rows)
    return;
  auto sees = [mask = RowMask{nullptr, own.tiles, a.length}](int queries,
                                                             int keys) {
    return mask.classify(queries * maskTile, maskTile, keys * maskTile,
                         maskTile) != Visibility::None;
  };
  TileSpan keys =
      findSpan(a.tileCount, [&](int tile) { return sees(own.index, tile); });
  TileSpan queries =
      findSpan(a.tileCount, [&](int tile) { return sees(tile, own.index); });
  if (threadIdx.x == 0) {
    own.tiles[own.index].keys = keys;
    own.tiles[own.index].queries = queries;
  }
}

/// In a backward pass with turns, a tile of keys waits at each tile of queries
/// until its neighbour has been there. Under a shared prompt or global keys it
/// waits far less if both orders are reversed. Returns the steps that this
/// saves between two neighbours.
__device__ int gainOfMirroring(const TileSpan &left, const TileSpan &right) {
  int first = max(left.first, right.first), end = min(left.end, right.end);
  if (first >= end)
    return 0;
  auto excessBelow = [&](int tile) {
    return right.countBelow(tile) - left.countBelow(tile);
  };
  int excess = max(excessBelow(first), excessBelow(end));
  int plainWait = left.count() - right.count() + excess;
  return max(plainWait, 0) - max(excess, 0);
}

/// A tile's place in an order is the number of tiles that come before it.
__global__ void orderByWorkKernel(const TileArguments a) {
  OwnTile own(a);
  if (own.row >= a.rows)
    return;
  auto placeBy = [&](auto work) {
    int ownWork = work(own.tiles[own.index]), place = 0;
    for (int tile = threadIdx.x; tile < a.tileCount; tile += warpLanes)
      place += work(own.tiles[tile]) + (tile < own.index) > ownWork;
    return reduceLanes(place);
  };
  int asQueries = placeBy([](const MaskTile &t) { return t.keys.count(); });
  int asKeys = placeBy([](const MaskTile &t) { return t.queries.count(); });
  if (threadIdx.x == 0) {
    own.tiles[asQueries].heavyQueries = own.index;
    own.tiles[asKeys].heavyKeys = own.index;
  }
  if (own.index != 0)
    return;
  int gain = 0, kept = 0, heaviest = 0;
  for (int tile = threadIdx.x; tile < a.tileCount; tile += warpLanes) {
    kept += own.tiles[tile].queries.count();
    heaviest = max(heaviest, own.tiles[tile].queries.count());
    if (tile > 0)
      gain +=
          gainOfMirroring(own.tiles[tile - 1].queries, own.tiles[tile].queries);
  }
  gain = reduceLanes(gain);
  kept = reduceLanes(kept);
  heaviest = reduceLanes(heaviest, Larger());
  int tile = threadIdx.x;
  bool isGlobal = tile < mostGlobalTiles(a.tileCount) &&
                  own.tiles[tile].queries.count() > 2 * (kept / a.tileCount);
  int globalTiles = reduceLanes(isGlobal ? warpLanes : tile, Smaller());
  if (threadIdx.x == 0) {
    // Mirrored, causal neighbours never start at the same queries, but the
    // heaviest tiles come last. That is the better bargain if they are short.
    own.tiles[0].isMirrored = gain > 0 || 2 * heaviest <= a.tileCount;
    own.tiles[0].globalTiles = globalTiles;
  }
}

} // namespace

void addKernel(const kernels::MaskTiles<Tensor> &call, Launcher &launcher) {
  const Tensor &mask = call.mask, &tiles = call.tiles;
  launcher.require(hasAlignedRows(tiles), "tiles aligned to 16 bytes");
  TileArguments arguments{
      mask.at<int32_t>(), tiles.at<MaskTile>(), static_cast<int>(mask.shape[0]),
      static_cast<int>(mask.shape[2]), static_cast<int>(tiles.shape[1])};
  Grid grid{divideUp(tiles.shape[0] * tiles.shape[1], tileWarps),
            {warpLanes, tileWarps}};
  for (auto *kernel : {findBoundsKernel, findSpansKernel, orderByWorkKernel})
    launcher.add(kernel, grid, arguments);
}

} // namespace sprun::cuda
