// GEMMs for which oneDNN has only its reference code, as for bf16 with AVX2.
//
// The operands are widened to f32 as they are packed, so that costs no pass of
// its own. Threads take whole blocks of the result and share nothing, and a sum
// is the same whichever block it falls in.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/WidenedProduct.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/Matmul.h"
#include "backend/cpu/Product-inl.h"

#include <hwy/cache_control.h>

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

constexpr int64_t panelColumns = registerVectors * laneCount;
/// A slab of `b` stays in L2 while a block's rows of `a` pass by from L3.
constexpr int64_t maxDepth = 576, slabColumns = 128;
constexpr int64_t maxRows = 516, maxColumns = 1152;
constexpr int64_t lineFloats = 16;
/// An odd number of cache lines, so that the rows fall in different sets.
constexpr int64_t packedStride = (maxDepth / lineFloats | 1) * lineFloats;

int64_t partSize(int64_t total, int64_t parts, int64_t multiple) {
  return hwy::DivCeil(hwy::DivCeil(total, parts), multiple) * multiple;
}

/// The sizes of the blocks that a product is cut into.
struct Blocking {
  Blocking(const kernels::Matmul<Tensor> &call, int threads) {
    const Shape &shape = call.c.shape;
    auto [down, across] = countBlocks(shape, maxRows, maxColumns, threads);
    rows = partSize(shape[0], down, registerRows);
    columns = partSize(shape[1], across, panelColumns);
    int64_t allDepth = call.a.shape[1];
    depth = partSize(allDepth, hwy::DivCeil(allDepth, maxDepth), lineFloats);
  }

  int64_t rows, columns, depth;
};

/// Widens [rows, columns] of a matrix that lies either way round, into panels
/// of `width` columns; destination(row, column) is the place of an element.
///
/// It goes by strips of the stored rows, and fetches each during the one
/// before, as they are too short and far apart for the hardware to foresee.
template <typename T, typename Destination>
HWY_INLINE void pack(const Tensor &matrix, int64_t row, int64_t column,
                     int64_t rows, int64_t columns, int64_t width,
                     const Destination &destination) {
  constexpr int64_t strip = 16, line = 64 / sizeof(T);
  bool isTransposed = !isRowMajor(matrix);
  Matrix<T> from{matrix.at<T>(row, column), matrix.strides[isTransposed]};
  int64_t lines = isTransposed ? columns : rows;
  int64_t length = isTransposed ? rows : columns;
  int64_t step = std::min(strip, width);
  for (int64_t first = 0; first < lines; first += step) {
    int64_t count = std::min(step, lines - first);
    for (int64_t next = first + step; next < std::min(first + 2 * step, lines);
         ++next)
      for (int64_t at = 0; at < length; at += line)
        hwy::Prefetch(from[next] + at);
    if (isTransposed)
      widenTransposed(from.from(first, 0), count, length,
                      destination(0, first));
    else
      for (int64_t at = 0; at < length; at += width)
        widen(from.from(first, at), count, std::min(width, length - at),
              destination(first, at));
  }
}

/// result = a * b, plus `earlier` if there is that.
template <typename Result>
HWY_NOINLINE void multiplySlab(float *a, float *b, Matrix<float> earlier,
                               Matrix<Result> result, int64_t rows,
                               int64_t columns, int64_t depth) {
  forEachRegisterBlock(rows, [&]<int64_t Rows>(int64_t first) HWY_ATTR {
    float *left = a + first * packedStride;
    for (int64_t column = 0; column < columns; column += panelColumns) {
      for (int64_t row = first; row < first + Rows; ++row) {
        hwy::Prefetch(result[row] + column + panelColumns - 1);
        if (earlier.data)
          hwy::Prefetch(earlier[row] + column + panelColumns - 1);
      }
      float sums[Rows][panelColumns];
      multiplyBlock<Rows, registerVectors, float>(
          {left, packedStride}, {b + column * maxDepth, panelColumns}, depth,
          [&](int64_t row, int64_t at, Vec sum)
              HWY_ATTR { hn::StoreU(sum, f32s, sums[row] + at); });
      for (int64_t row = 0; row < Rows; ++row) {
        for (Lanes at : over(std::min(panelColumns, columns - column))) {
          Vec sum = hn::LoadU(f32s, sums[row] + at.start);
          if (earlier.data)
            sum += load(earlier[first + row] + column, at);
          store(sum, result[first + row] + column, at);
        }
      }
    }
  });
}

template <typename T, typename Result>
void multiplyBlockAt(const kernels::Matmul<Tensor> &call, Blocking size,
                     int64_t row, int64_t column, float *scratch) {
  const Tensor &a = call.a, &b = call.b, &c = call.c;
  bool accumulates = call.accumulate;
  int64_t rows = std::min(size.rows, c.shape[0] - row);
  int64_t columns = std::min(size.columns, c.shape[1] - column);
  float *slab = scratch, *packedA = slab + slabColumns * maxDepth;
  Matrix<Result> result{c.at<Result>(row, column), c.strides[0]};
  Matrix<float> partial{packedA + size.rows * packedStride, size.columns};
  if constexpr (std::is_same_v<Result, float>)
    partial = result;
  else if (accumulates)
    widen(result, rows, columns, partial);

  for (int64_t k = 0; k < a.shape[1]; k += size.depth) {
    int64_t depth = std::min(size.depth, a.shape[1] - k);
    pack<T>(a, row, k, rows, depth, maxDepth,
            [&](int64_t down, int64_t across) {
              return Matrix<float>{packedA, packedStride}.from(down, across);
            });
    for (int64_t first = 0; first < columns; first += slabColumns) {
      int64_t count = std::min(slabColumns, columns - first);
      pack<T>(b, k, column + first, depth, count, panelColumns,
              [&](int64_t down, int64_t across) {
                int64_t lane = across % panelColumns;
                return Matrix<float>{slab + (across - lane) * maxDepth,
                                     panelColumns}
                    .from(down, lane);
              });
      Matrix<float> earlier =
          accumulates || k > 0 ? partial.from(0, first) : Matrix<float>{};
      if (k + depth < a.shape[1])
        multiplySlab(packedA, slab, earlier, partial.from(0, first), rows,
                     count, depth);
      else
        multiplySlab(packedA, slab, earlier, result.from(0, first), rows, count,
                     depth);
    }
  }
}

template <typename T>
void widenedProduct(const kernels::Matmul<Tensor> &call, Team &team) {
  const Tensor &c = call.c;
  Blocking size(call, team.size());
  int64_t down = hwy::DivCeil(c.shape[0], size.rows);
  auto run =
      c.dtype == DType::F32 ? multiplyBlockAt<T, float> : multiplyBlockAt<T, T>;
  team.forEachUneven(down * hwy::DivCeil(c.shape[1], size.columns),
                     [&](int64_t block, int thread) {
                       run(call, size, block % down * size.rows,
                           block / down * size.columns,
                           team.scratch<float>(thread));
                     });
}

int64_t widenedProductScratch(const kernels::Matmul<Tensor> &call) {
  Blocking size(call, /*threads=*/1);
  return (slabColumns * maxDepth + size.rows * (packedStride + size.columns)) *
         sizeOf(DType::F32);
}

Task taskForWidenedProduct(const kernels::Matmul<Tensor> &call, Team &team) {
  team.reserve(widenedProductScratch(call));
  return makeTask(call, team, widenedProduct<float>, widenedProduct<BFloat16>);
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForWidenedProduct);
Task prepareWidenedProduct(const kernels::Matmul<Tensor> &call, Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForWidenedProduct)(call, team);
}
} // namespace sprun::cpu
#endif
