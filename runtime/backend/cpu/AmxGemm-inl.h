// A block of a GEMM on AMX. Whichever way round the operands lie, the units get
// a row-major left one and a packed right one, both in the L2 cache.

#if defined(SPRUN_BACKEND_CPU_AMXGEMM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_AMXGEMM_INL_H
#undef SPRUN_BACKEND_CPU_AMXGEMM_INL_H
#else
#define SPRUN_BACKEND_CPU_AMXGEMM_INL_H
#endif

#include "backend/cpu/GemmBlock-inl.h"
#include "backend/cpu/PanelProduct-inl.h"

#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE::amx_gemm {

/// A block's sums, its left factor and a slab of its right one take about the
/// 2 MiB of a core's L2.
constexpr int64_t maxRows = 512, maxColumns = 576, maxWords = 288;
constexpr int64_t slabColumns = 3 * amxPanelWidth;
/// The units work on two registers of 16 rows at a time.
constexpr int64_t rowUnit = 32;
constexpr int64_t leftFloats = maxRows * leftStride<float>(maxWords);
constexpr int64_t slabFloats = slabColumns * panelLength(maxWords);
constexpr GemmLimits limits{maxRows, maxColumns, rowUnit, /*columnUnit=*/16,
                            (leftFloats + slabFloats + maxRows * maxColumns) *
                                sizeof(float)};

/// `sums` has a [rows, panel width] matrix for each panel of the slab.
template <typename T, typename Result>
void finishSlab(const GemmBlock<T, Result> &block, int64_t first, int64_t count,
                const float *sums, int64_t rows) {
  for (int64_t row = 0; row < block.left.count; ++row) {
    Result *to = block.result[row] + first;
    for (Lanes at : over(count)) {
      int64_t lane = at.start % amxPanelWidth;
      Vec sum = hn::Load(f32s, sums + (at.start - lane) * rows +
                                   row * amxPanelWidth + lane);
      if (block.bias)
        sum += load(block.bias + first, at);
      store(block.accumulates ? sum + load(to, at) : sum, to, at);
    }
  }
}

/// Rows and columns past the block's are computed from whatever the scratch
/// holds, and never read.
template <typename T, typename Result>
void compute(const GemmBlock<T, Result> &block, AmxProducts &amx,
             float *scratch) {
  using U = Operand<T>;
  int64_t rows = roundUp(block.left.count, rowUnit);
  int64_t allDepth = block.left.depth;
  int64_t step = evenPart(block.left.words(), maxWords, laneCount) * perWord<U>;
  Matrix<U> left{reinterpret_cast<U *>(scratch), leftStride<U>(step)};
  float *slab = scratch + leftFloats, *allSums = slab + slabFloats;
  for (int64_t k = 0; k < allDepth; k += step) {
    copyLines(block.left.part(0, block.left.count, k, step), left);
    for (int64_t first = 0; first < block.right.count; first += slabColumns) {
      Lines<T> right = block.right.part(first, slabColumns, k, step);
      int64_t length = panelLength(right.words());
      if (right.words() % laneCount != 0)
        std::memset(slab, 0, slabColumns * length * sizeof(float));
      packLines<amxPanelWidth>(right, slab, length);
      float *sums = allSums + (step < allDepth ? first * rows : 0);
      for (int64_t column = 0; column < right.count; column += amxPanelWidth)
        (k == 0 ? multiplyPanel<false, U>
                : multiplyPanel<true, U>)(&amx, left,
                                          reinterpret_cast<U *>(
                                              slab + column * length),
                                          {sums + column * rows, amxPanelWidth},
                                          rows,
                                          std::min(amxPanelWidth,
                                                   roundUp(right.count - column,
                                                           16)),
                                          right.depth);
      if (k + step >= allDepth)
        finishSlab(block, first, right.count, sums, rows);
    }
  }
}

} // namespace sprun::cpu::HWY_NAMESPACE::amx_gemm
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_AMXGEMM_INL_H
