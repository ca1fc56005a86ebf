// Grouped GEMMs on Hopper. A block stays on its multiprocessor. One thread
// loads by TMA, running ahead into the next tile, and two groups of consumers
// each sum half of a tile's rows.

#include "backend/cuda/kernels/experts/Epilogue.cuh"
#include "backend/cuda/kernels/hopper/Wgmma.cuh"

namespace sprun::cuda {
namespace {

constexpr int tileHeight = 2 * groupRows, tileBreadth = 256;
constexpr int tileDepth = panelColumns, productStages = 4;

template <Product Kind>
using HopperDealer =
    TileDealer<Kind, tileHeight, countResultColumns(Kind, tileBreadth)>;

struct ProductArguments {
  GroupedProduct product;
  CUtensorMap aMap, bMap;
};

/// A step's part of one factor. Its lines, which are the result's rows or
/// columns, are its stored columns if `IsAcross`.
template <int Lines, bool IsAcross>
struct FactorPanels {
  static constexpr bool isAcross = IsAcross;
  static constexpr int boxRows = IsAcross ? tileDepth : Lines;

  static CUtensorMap mapMatrices(const Matrices<Bf16> &x, int count) {
    return encodeTensorMap(
        x.data, {x.columns, x.rows, count, 1},
        {x.rowStride, count > 1 ? x.expertStride : x.rowStride, x.rowStride},
        {panelColumns, boxRows, 1, 1});
  }

  /// A box has the same lines of two matrices, one after the other.
  static CUtensorMap mapPair(const Matrices<Bf16> &x) {
    return encodeTensorMap(x.data, {x.columns, x.rows, 2, 1},
                           {x.rowStride, x.expertStride, x.rowStride},
                           {panelColumns, boxRows / 2, 2, 1});
  }

  /// A weight's gradient must stop at the end of a run, which no map knows. So
  /// this one has a short matrix that starts at every row. A box that begins
  /// above such a matrix gets zeros, and then only as many rows as are wanted.
  static CUtensorMap mapWindows(const Matrices<Bf16> &x) {
    return encodeTensorMap(x.data, {x.columns, tileDepth, x.rows, 1},
                           {x.rowStride, x.rowStride, x.rowStride},
                           {panelColumns, boxRows, 1, 1});
  }

  __device__ void load(const CUtensorMap &map, int matrix, int line, int depth,
                       Barrier &barrier) {
    stored.load(map, 0, matrix, IsAcross ? depth : line, barrier,
                IsAcross ? line : depth);
  }

  /// For the lines from a multiple of 64 on, and 16 steps of depth.
  __device__ uint64_t describe(int line, int depth) const {
    return Descriptor(stored, line * panelRowBytes)
        .plus(depth * (IsAcross ? panelRowBytes : sizeof(Bf16)));
  }

  Panels<boxRows, IsAcross ? Lines : tileDepth> stored;
};

template <Product Kind>
struct ProductShared {
  using Left = FactorPanels<tileHeight, Kind == Product::WeightGrad>;
  using Right = FactorPanels<tileBreadth, !transposesB(Kind)>;

  Left left[productStages];
  Right right[productStages];
  std::byte staging[consumerWarps][fragmentRows * panelRowBytes];
  Ring<productStages> ring;
};

template <Product Kind>
__device__ void loadTiles(const ProductArguments &a,
                          ProductShared<Kind> &shared) {
  HopperDealer<Kind> dealer(a.product);
  uint32_t use = 0;
  for (ProductTile tile; dealer.next(tile);) {
    for (int depth = tile.first; depth < tile.end; depth += tileDepth, ++use) {
      Barrier &barrier = shared.ring.acquire(use);
      auto &left = shared.left[use % productStages];
      auto &right = shared.right[use % productStages];
      if constexpr (Kind == Product::WeightGrad) {
        int above = min(tile.end - depth - tileDepth, 0);
        left.load(a.aMap, depth, tile.top, above, barrier);
        right.load(a.bMap, depth, tile.column, above, barrier);
      } else {
        // Rows past the run only reach sums that are never stored.
        left.load(a.aMap, 0, tile.top, depth, barrier);
        right.load(a.bMap, tile.expert, tile.column, depth, barrier);
      }
      barrier.arrive();
    }
  }
}

/// In parts, since the registers cannot hold all that the sums are added to.
template <Product Kind>
__device__ __forceinline__ void
finishSums(const Fragment<tileBreadth> &sums, const GroupedProduct &p,
           const ProductTile &tile, int top, std::byte *staging) {
  constexpr int partColumns = Kind == Product::WeightGrad ? 128 : 64;
  constexpr int breadth = countResultColumns(Kind, tileBreadth);
  auto takePart = [&](int first) {
    Fragment<partColumns> part;
    part.forEach([&](float &value, int group, int half, int i) {
      value = sums.values[first / 8 + group][2 * half + i];
    });
    return part;
  };
#pragma unroll
  for (int first = 0; first < breadth; first += partColumns) {
    Fragment<partColumns> part = takePart(first);
    if constexpr (Kind == Product::SwiGlu)
      finishSwiGlu(part, takePart(breadth + first), p,
                   LanePlace::within(top, tile.column + first), staging);
    else
      finishFragment<Kind>(part, p, tile, top, tile.column + first, staging);
  }
}

template <Product Kind>
__device__ __forceinline__ void
sumTiles(const GroupedProduct &p, ProductShared<Kind> &shared, int warp) {
  using Shared = ProductShared<Kind>;
  HopperDealer<Kind> dealer(p);
  int line = warp / groupWarps * groupRows;
  uint32_t use = 0;
  for (ProductTile tile; dealer.next(tile);) {
    uint32_t end =
        use +
        uniform(static_cast<int>(divideUp(tile.end - tile.first, tileDepth)));
    // A group with no rows leaves the tensor cores to the other.
    if (uniform(tile.top + line >= tile.bottom)) {
      for (; use != end; ++use) {
        shared.ring.await(use);
        shared.ring.release(use);
      }
      continue;
    }
    int top = tile.top + warp * fragmentRows;
    if constexpr (Kind == Product::SwiGluGrad)
      prefetchSwiGlu<tileBreadth>(p, top, tile.column);
    Fragment<tileBreadth> sums{};
    auto startStep = [&] {
      shared.ring.await(use);
      beginGemms();
#pragma unroll
      for (int depth = 0; depth < tileDepth; depth += 16)
        multiplyWide<Shared::Left::isAcross, Shared::Right::isAcross>(
            sums, shared.left[use % productStages].describe(line, depth),
            shared.right[use % productStages].describe(0, depth));
      commitGemms();
    };
    pin(sums);
    uint32_t begin = use;
#pragma unroll 1
    do {
      startStep();
      awaitGemms<1>();
      if (use != begin)
        shared.ring.release(use - 1);
    } while (++use != end);
    awaitGemms<0>(sums);
    shared.ring.release(use - 1);
    finishSums<Kind>(sums, p, tile, top, shared.staging[warp]);
  }
}

template <Product Kind>
__global__ void __launch_bounds__(hopperThreads, 1)
    hopperProductKernel(const __grid_constant__ ProductArguments a) {
  extern __shared__ __align__(1024) std::byte hopperMemory[];
  auto &shared = *reinterpret_cast<ProductShared<Kind> *>(hopperMemory);
  if (threadIdx.x == 0) {
    shared.ring.initialise(1, consumerWarps);
    publishSharedStores();
  }
  __syncthreads();
  int warp = uniform(threadIdx.x / warpLanes);
  if (warp < groupWarps) {
    keepRegisters<40>();
    if (threadIdx.x == 0)
      loadTiles(a, shared);
  } else {
    takeRegisters<232>();
    sumTiles(a.product, shared, warp - groupWarps);
  }
}

template <Product Kind>
void addProduct(const GroupedProduct &p, Launcher &launcher) {
  using Left = typename ProductShared<Kind>::Left;
  using Right = typename ProductShared<Kind>::Right;
  bool sumsRows = Kind == Product::WeightGrad;
  launcher.add(hopperProductKernel<Kind>,
               {HopperDealer<Kind>::countBlocks(p, launcher.multiprocessors),
                hopperThreads, sizeof(ProductShared<Kind>)},
               {p, sumsRows ? Left::mapWindows(p.a) : Left::mapMatrices(p.a, 1),
                sumsRows ? Right::mapWindows(p.b)
                : Kind == Product::SwiGlu
                    ? Right::mapPair(p.b)
                    : Right::mapMatrices(p.b, p.runs.experts)});
}

} // namespace

void addHopperProduct(const GroupedProduct &p, Launcher &launcher) {
  withKind(p,
           [&](auto kind) { addProduct<decltype(kind)::value>(p, launcher); });
}

} // namespace sprun::cuda
