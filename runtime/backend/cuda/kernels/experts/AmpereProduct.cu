// Grouped GEMMs with mma.sync. Four warps each have a quarter of a tile. Two
// blocks share a multiprocessor, so one's stores run beside the other's sums.

#include "backend/cuda/kernels/attention/Ampere.cuh"
#include "backend/cuda/kernels/experts/Epilogue.cuh"

namespace sprun::cuda {
namespace {

constexpr int warpLines = 64, tileLines = 2 * warpLines;
constexpr int stepDepth = panelColumns, warpParts = warpLines / fragmentRows;
constexpr int blocksTogether = 2;
/// For SwiGLU, a warp's sums are so many columns of the gate, and then the same
/// columns of up.
constexpr int pairedLines = warpLines / 2;

template <Product Kind>
using AmpereDealer =
    TileDealer<Kind, tileLines, countResultColumns(Kind, tileLines)>;

/// A step's part of one factor. Its lines, which are the result's rows or
/// columns, are its stored columns if `IsAcross`.
template <bool IsAcross>
struct FactorStep {
  using Stored = std::conditional_t<IsAcross, Tile<stepDepth, tileLines>,
                                    Tile<tileLines, stepDepth>>;

  __device__ __forceinline__ void load(const Matrices<Bf16> &from, int expert,
                                       int line, int lines, int depth,
                                       int end) {
    if constexpr (IsAcross)
      stored.load(asOneHead(from, expert, line), 0, depth, 0, end);
    else
      stored.load(asOneHead(from, expert, depth), 0, line, 0, lines);
  }

  /// Each half of the tile has the same lines of one of two matrices.
  __device__ __forceinline__ void loadPair(const Matrices<Bf16> &from, int line,
                                           int depth) {
    auto *halves = reinterpret_cast<Tile<warpLines, stepDepth> *>(&stored);
#pragma unroll
    for (int half = 0; half < 2; ++half)
      halves[half].load(asOneHead(from, half, depth), 0, line, 0, from.rows);
  }

  /// Sixteen lines of one half of the tile, by 16 steps of depth. mma.sync
  /// wants the four 8×8 matrices in another order on its left than its right.
  template <bool IsLeft>
  __device__ __forceinline__ void read(uint32_t (&to)[4], int half, int line,
                                       int depth) const {
    int lane = laneIndex();
    uint32_t origin =
        sharedAddress(&stored) + half * sizeof stored / 2 +
        (IsLeft != IsAcross ? swizzle(lane % 16, lane / 16)
                            : swizzle(lane % 8 + lane / 16 * 8, lane / 8 % 2));
    if constexpr (IsAcross)
      loadTransposed(to, Stored::move(origin, depth, line));
    else
      loadMatrices(to, Stored::move(origin, line, depth));
  }

  Stored stored;
};

template <Product Kind>
struct AmpereStage {
  __device__ __forceinline__ void load(const GroupedProduct &p,
                                       const ProductTile &tile, int depth) {
    left.load(p.a, 0, tile.top, tile.bottom, depth, tile.end);
    if constexpr (Kind == Product::SwiGlu)
      right.loadPair(p.b, tile.column, depth);
    else
      right.load(p.b, tile.expert, tile.column, p.b.rows, depth, tile.end);
    commitCopies();
  }

  __device__ __forceinline__ void addTo(Fragment<warpLines> (&sums)[warpParts],
                                        int lower, int further) const {
#pragma unroll
    for (int depth = 0; depth < stepDepth; depth += 16) {
      uint32_t down[warpParts][4], across[4];
#pragma unroll
      for (int part = 0; part < warpParts; ++part)
        left.template read<true>(down[part], lower, fragmentRows * part, depth);
#pragma unroll
      for (int column = 0; column < warpLines; column += 16) {
        if constexpr (Kind == Product::SwiGlu)
          right.template read<false>(
              across, column / pairedLines,
              further * pairedLines + column % pairedLines, depth);
        else
          right.template read<false>(across, further, column, depth);
#pragma unroll
        for (int part = 0; part < warpParts; ++part)
          multiplyAdd(sums[part].values + column / 8, down[part], across);
      }
    }
  }

  FactorStep<Kind == Product::WeightGrad> left;
  FactorStep<!transposesB(Kind)> right;
};

template <Product Kind>
struct AmpereShared {
  AmpereStage<Kind> stages[2];
  std::byte staging[ampereWarps][fragmentRows * panelRowBytes];
};

/// Two fragments' gates fill a panel, side by side, and so do their ups.
__device__ __forceinline__ void
finishPairedSums(const Fragment<warpLines> (&sums)[warpParts],
                 const GroupedProduct &p, int top, int column,
                 std::byte *staging) {
  constexpr int groups = pairedLines / 8;
#pragma unroll
  for (int part = 0; part < warpParts; part += 2) {
    auto gather = [&](int firstGroup) {
      Fragment<panelColumns> panel;
      panel.forEach([&](float &value, int group, int half, int i) {
        value = sums[part + group / groups]
                    .values[firstGroup + group % groups][2 * half + i];
      });
      return panel;
    };
    int own = LaneVectors::column();
    finishSwiGlu(gather(0), gather(groups), p,
                 {top + fragmentRows * (part + own / pairedLines) +
                      LaneVectors::firstRow(),
                  column + own % pairedLines},
                 staging);
  }
}

template <Product Kind>
__global__ void __launch_bounds__(ampereThreads, blocksTogether)
    ampereProductKernel(const __grid_constant__ GroupedProduct p) {
  extern __shared__ __align__(128) std::byte productMemory[];
  auto &shared = *reinterpret_cast<AmpereShared<Kind> *>(productMemory);
  int warp = threadIdx.x / warpLanes, lower = warp / 2, further = warp % 2;
  AmpereDealer<Kind> dealer(p);
  // Stages alternate across tiles too, so each step's one barrier also frees
  // the stage that the next tile starts with.
  int stage = 0;
  for (ProductTile tile; dealer.next(tile);) {
    int top = tile.top + lower * warpLines;
    Fragment<warpLines> sums[warpParts] = {};
    shared.stages[stage].load(p, tile, tile.first);
    for (int depth = tile.first; depth < tile.end; depth += stepDepth) {
      awaitCopies<0>();
      if (depth + stepDepth < tile.end)
        shared.stages[stage ^ 1].load(p, tile, depth + stepDepth);
      if (top < tile.bottom)
        shared.stages[stage].addTo(sums, lower, further);
      stage ^= 1;
    }
    if constexpr (Kind == Product::SwiGlu) {
      finishPairedSums(sums, p, top, tile.column + further * pairedLines,
                       shared.staging[warp]);
    } else {
#pragma unroll
      for (int part = 0; part < warpParts; ++part)
        finishFragment<Kind>(sums[part], p, tile, top + fragmentRows * part,
                             tile.column + further * warpLines,
                             shared.staging[warp]);
    }
  }
}

} // namespace

void addAmpereProduct(const GroupedProduct &p, Launcher &launcher) {
  withKind(p, [&](auto kind) {
    constexpr Product known = decltype(kind)::value;
    launcher.add(ampereProductKernel<known>,
                 {AmpereDealer<known>::countBlocks(
                      p, blocksTogether * launcher.multiprocessors),
                  ampereThreads, sizeof(AmpereShared<known>)},
                 p);
  });
}

} // namespace sprun::cuda
