// Small matrix products for attention, and the layouts that they read.
//
// The unit of depth is a 32-bit word: one f32, or two bf16 that the CPU
// multiplies and adds in one instruction. The left operand is row-major. The
// right one is "packed": a row of words for each unit of depth.

#if defined(SPRUN_BACKEND_CPU_TILEGEMM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_TILEGEMM_INL_H
#undef SPRUN_BACKEND_CPU_TILEGEMM_INL_H
#else
#define SPRUN_BACKEND_CPU_TILEGEMM_INL_H
#endif

#include "backend/cpu/Simd-inl.h"
#include "schema/KernelLayout.h"

#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

constexpr int64_t tile = attentionTile;

template <typename T>
constexpr int64_t perWord = std::is_same_v<T, float> ? 1 : 2;

template <typename T>
struct Matrix {
  T *data;
  int64_t stride;

  HWY_INLINE T *operator[](int64_t row) const { return data + row * stride; }
  HWY_INLINE Matrix from(int64_t row, int64_t column) const {
    return {(*this)[row] + column, stride};
  }
};

/// Words travel as f32 lanes, whatever they hold.
template <typename T>
HWY_INLINE Vec multiplyAdd(Vec a, Vec b, Vec sum) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::MulAdd(a, b, sum);
  } else {
    constexpr hn::Repartition<hwy::bfloat16_t, F32Tag> pairs;
    auto left = hn::BitCast(pairs, a), right = hn::BitCast(pairs, b);
#if HWY_NATIVE_DOT_BF16
    Vec unused = splat(0);
    return hn::ReorderWidenMulAccumulate(f32s, left, right, sum, unused);
#else
    sum = hn::MulAdd(hn::PromoteEvenTo(f32s, left),
                     hn::PromoteEvenTo(f32s, right), sum);
    return hn::MulAdd(hn::PromoteOddTo(f32s, left),
                      hn::PromoteOddTo(f32s, right), sum);
#endif
  }
}

/// A block of the product whose sums all stay in registers.
template <int64_t Rows, int64_t Vectors, typename T>
HWY_INLINE void multiplyBlock(Matrix<T> a, Matrix<T> b, Matrix<float> c,
                              int64_t depth, bool accumulate) {
  Vec sums[Rows][Vectors];
  HWY_UNROLL(4) for (int64_t row = 0; row < Rows; ++row) {
    HWY_UNROLL(4) for (int64_t column = 0; column < Vectors; ++column) {
      sums[row][column] =
          accumulate ? hn::LoadU(f32s, c[row] + column * laneCount) : splat(0);
    }
  }
  constexpr hn::Repartition<uint8_t, F32Tag> bytes;
  for (int64_t word = 0; word < depth / perWord<T>; ++word) {
    Vec right[Vectors];
    const auto *packed = reinterpret_cast<const uint8_t *>(b[word]);
    HWY_UNROLL(4) for (int64_t column = 0; column < Vectors; ++column) {
      right[column] =
          hn::BitCast(f32s, hn::LoadU(bytes, packed + column * sizeof(Vec)));
    }
    HWY_UNROLL(4) for (int64_t row = 0; row < Rows; ++row) {
      float left = 0;
      std::memcpy(&left, a[row] + word * perWord<T>, sizeof left);
      HWY_UNROLL(4) for (int64_t column = 0; column < Vectors; ++column) {
        sums[row][column] =
            multiplyAdd<T>(splat(left), right[column], sums[row][column]);
      }
    }
  }
  HWY_UNROLL(4) for (int64_t row = 0; row < Rows; ++row) {
    HWY_UNROLL(4) for (int64_t column = 0; column < Vectors; ++column) {
      hn::StoreU(sums[row][column], f32s, c[row] + column * laneCount);
    }
  }
}

template <int64_t Vectors, typename T>
HWY_INLINE void multiplyColumns(Matrix<T> a, Matrix<T> b, Matrix<float> c,
                                int64_t rows, int64_t depth, bool accumulate) {
  int64_t row = 0;
  for (; row + 4 <= rows; row += 4)
    multiplyBlock<4, Vectors>(a.from(row, 0), b, c.from(row, 0), depth,
                              accumulate);
  for (; row < rows; ++row)
    multiplyBlock<1, Vectors>(a.from(row, 0), b, c.from(row, 0), depth,
                              accumulate);
}

/// c = a * b, or c += a * b. `b` is packed, and `columns` is a multiple of 16.
template <typename T>
HWY_NOINLINE void multiply(Matrix<T> a, Matrix<T> b, Matrix<float> c,
                           int64_t rows, int64_t columns, int64_t depth,
                           bool accumulate) {
  // AVX-512 has twice the registers.
  constexpr int64_t wide = laneCount == 16 ? 4 : 2;
  int64_t column = 0;
  for (; column + wide * laneCount <= columns; column += wide * laneCount)
    multiplyColumns<wide>(a, b.from(0, column * perWord<T>), c.from(0, column),
                          rows, depth, accumulate);
  for (; column < columns; column += laneCount)
    multiplyColumns<1>(a, b.from(0, column * perWord<T>), c.from(0, column),
                       rows, depth, accumulate);
}

/// Writes lanes of `perWord` consecutive rows into their packed row.
HWY_INLINE void storePacked(const Vec (&rows)[1], float *packed, Lanes at) {
  hn::StoreU(rows[0], f32s, packed + at.start);
}

HWY_INLINE void storePacked(const Vec (&rows)[2], BFloat16 *packed, Lanes at) {
  hn::StoreInterleaved2(
      hn::DemoteTo(bf16s, rows[0]), hn::DemoteTo(bf16s, rows[1]), bf16s,
      reinterpret_cast<hwy::bfloat16_t *>(packed) + 2 * at.start);
}

/// Packs up to a tile of rows, so that the rows are the depth. The rest of the
/// tile, and of each row's last vector, is zero.
template <typename T>
void packRows(Matrix<T> from, int64_t rows, int64_t width, Matrix<T> packed) {
  for (int64_t word = 0; word < tile / perWord<T>; ++word) {
    for (Lanes at : over(packed.stride / perWord<T>)) {
      Vec values[perWord<T>];
      for (int64_t part = 0; part < perWord<T>; ++part) {
        int64_t row = word * perWord<T> + part;
        values[part] = row < rows && at.start < width
                           ? load(from[row], {at.start, width})
                           : splat(0);
      }
      storePacked(values, packed[word], at);
    }
  }
}

/// Transposes up to a tile of rows in units of `Unit` elements, and fills the
/// rest of the tile with zeros. In words, this packs the rows as columns.
template <int64_t Unit, typename T>
void transposeIn(Matrix<T> from, int64_t rows, int64_t width, T *to) {
  if (rows < tile)
    std::memset(to, 0, tile * width * sizeof(T));
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < width; column += Unit)
      std::memcpy(to + column * tile + row * Unit, from[row] + column,
                  Unit * sizeof(T));
}

/// Rounds [width, tile] sums, each column times its factor, and writes the
/// columns as rows. `spare` is as large as the sums.
template <typename T>
void transposeOut(const float *sums, const float *factors, int64_t rows,
                  int64_t width, T *spare, Matrix<T> to) {
  for (int64_t column = 0; column < width; column += perWord<T>) {
    for (Lanes at : over(tile)) {
      Vec values[perWord<T>];
      for (int64_t part = 0; part < perWord<T>; ++part)
        values[part] =
            load(sums + (column + part) * tile, at) * load(factors, at);
      storePacked(values, spare + column * tile, at);
    }
  }
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = 0; column < width; column += perWord<T>)
      std::memcpy(to[row] + column, spare + column * tile + row * perWord<T>,
                  sizeof(float));
}

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_TILEGEMM_INL_H
