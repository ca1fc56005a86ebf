// c = a * b, or c += a * b, in bf16 where the depth is the slow dimension of
// both operands, as in a weight's gradient, which sums over tokens.
//
// oneDNN transposes `a` for this, and on AMD's cores loses speed. But `a` is
// only ever broadcast, so it can be packed just as `b` is: by interleaving
// pairs of rows.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/OuterProducts.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/Matmul.h"
#include "backend/cpu/Product-inl.h"

#include <hwy/cache_control.h>

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

// Elsewhere oneDNN has matrix units, or there are no bf16 products to use.
#if HWY_TARGET == HWY_AVX3_ZEN4

/// The sums in registers: so many rows, of so many vectors.
constexpr int64_t microRows = 8, microVectors = 3;
constexpr int64_t microColumns = microVectors * laneCount;
/// A panel of `b` of this depth stays in the L1 cache.
constexpr int64_t panelDepth = 256;
/// A thread's block of `a` stays in L2, and the shared block of `b` in L3.
constexpr int64_t blockRows = 192, blockColumns = 1536, blockDepth = 1024;

using Factor = Matrix<BFloat16>;

/// Packs rows [begin, end) of `depth` into panels of `Width` columns, with
/// zeros past the edges.
template <int64_t Width>
void packPanels(Factor from, int64_t begin, int64_t end, int64_t depth,
                int64_t columns, BFloat16 *panels) {
  for (int64_t row = begin; row < end; row += 2) {
    // Rows are short and far apart, which the hardware does not foresee.
    for (int64_t ahead = row + 8; ahead < std::min(row + 10, depth); ++ahead)
      for (int64_t column = 0; column < columns; column += 2 * laneCount)
        hwy::Prefetch(from[ahead] + column);
    for (int64_t first = 0; first < columns; first += Width) {
      BFloat16 *to = panels + first * blockDepth + row * Width;
      for (Lanes at : over(Width)) {
        Lanes source{first + at.start, columns};
        bool isInside = source.start < columns;
        Vec pair[2] = {isInside ? load(from[row], source) : splat(0),
                       isInside && row + 1 < depth ? load(from[row + 1], source)
                                                   : splat(0)};
        storePacked(pair, to, at);
      }
    }
  }
}

HWY_INLINE void addProducts(BFloat16 *a, BFloat16 *b, int64_t depth,
                            Matrix<float> c, int64_t rows, int64_t columns,
                            bool overwrites) {
  HWY_UNROLL(8) for (int64_t row = 0; row < microRows; ++row) {
    HWY_UNROLL(4) for (int64_t part = 0; part < microVectors; ++part) {
      hwy::Prefetch(c[std::min(row, rows - 1)] + part * laneCount);
    }
  }
  multiplyBlock<microRows, microVectors, BFloat16, laneCount>(
      Factor{a, 2}, Factor{b, 2 * microColumns}, hwy::RoundUpTo(depth, 2),
      [&](int64_t row, int64_t column, Vec sums) HWY_ATTR {
        if (Lanes at{column, columns}; row < rows && column < columns)
          store(overwrites ? sums : load(c[row], at) + sums, c[row], at);
      });
}

void addBlock(BFloat16 *a, BFloat16 *b, Matrix<float> c, int64_t rows,
              int64_t columns, int64_t depth, bool overwrites) {
  for (int64_t column = 0; column < columns; column += microColumns)
    for (int64_t k = 0; k < depth; k += panelDepth)
      for (int64_t row = 0; row < rows; row += microRows) {
        int64_t lane = row % laneCount;
        addProducts(a + (row - lane) * blockDepth + k * laneCount + 2 * lane,
                    b + column * blockDepth + k * microColumns,
                    std::min(panelDepth, depth - k), c.from(row, column),
                    rows - row, columns - column, overwrites && k == 0);
      }
}

void addOuterProducts(const kernels::Matmul<Tensor> &call, Team &team) {
  const Tensor &left = call.a, &right = call.b, &sums = call.c;
  Factor a{left.at<BFloat16>(), left.strides[1]};
  Factor b{right.at<BFloat16>(), right.strides[0]};
  Matrix<float> c{sums.at<float>(), sums.strides[0]};
  int64_t allRows = sums.shape[0], allColumns = sums.shape[1];
  // Equal blocks, as many for each thread.
  int64_t blocks =
      hwy::RoundUpTo(hwy::DivCeil(allRows, blockRows), team.size());
  int64_t step = hwy::RoundUpTo(hwy::DivCeil(allRows, blocks), laneCount);
  auto *packedB = team.scratch<BFloat16>(0);

  for (int64_t column = 0; column < allColumns; column += blockColumns) {
    int64_t columns = std::min(blockColumns, allColumns - column);
    for (int64_t k = 0; k < left.shape[1]; k += blockDepth) {
      int64_t depth = std::min(blockDepth, left.shape[1] - k);
      team.forEachPart((depth + 1) / 2, [&](int64_t begin, int64_t end, int) {
        packPanels<microColumns>(b.from(k, column), 2 * begin, 2 * end, depth,
                                 columns, packedB);
      });
      team.forEachUneven(hwy::DivCeil(allRows, step), [&](int64_t block,
                                                          int thread) {
        int64_t row = block * step, rows = std::min(step, allRows - row);
        BFloat16 *packedA =
            packedB + (blockColumns + thread * blockRows) * blockDepth;
        packPanels<laneCount>(a.from(k, row), 0, depth, depth, rows, packedA);
        addBlock(packedA, packedB, c.from(row, column), rows, columns, depth,
                 !call.accumulate && k == 0);
      });
    }
  }
}

Task taskForOuterProducts(const kernels::Matmul<Tensor> &call, Team &team) {
  team.reserve((blockColumns + blockRows) * blockDepth * sizeOf(DType::BF16));
  return makeTask(call, team, addOuterProducts);
}

#else

Task taskForOuterProducts(const kernels::Matmul<Tensor> &, Team &) {
  return {};
}

#endif

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForOuterProducts);
Task prepareOuterProducts(const kernels::Matmul<Tensor> &call, Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForOuterProducts)(call, team);
}
} // namespace sprun::cpu
#endif
