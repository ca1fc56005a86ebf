// Matrix products whose operands are in the nearest caches.

#if defined(SPRUN_BACKEND_CPU_PRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_PRODUCT_INL_H
#undef SPRUN_BACKEND_CPU_PRODUCT_INL_H
#else
#define SPRUN_BACKEND_CPU_PRODUCT_INL_H
#endif

#include "backend/cpu/Matrix-inl.h"

#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

/// The largest block of sums that stays in registers, of which AVX-512 has
/// twice as many.
constexpr int64_t registerRows = laneCount == 16 ? 4 : 6;
constexpr int64_t registerVectors = laneCount == 16 ? 4 : 2;

/// Words travel as f32 lanes, whatever they hold.
template <typename T>
HWY_INLINE Vec multiplyAdd(Vec a, Vec b, Vec sum) {
  if constexpr (std::is_same_v<T, float>) {
    return hn::MulAdd(a, b, sum);
  } else {
    constexpr hn::Repartition<hwy::bfloat16_t, F32Tag> pairs;
    Vec odd = splat(0);
    sum = hn::ReorderWidenMulAccumulate(f32s, hn::BitCast(pairs, a),
                                        hn::BitCast(pairs, b), sum, odd);
    return hn::RearrangeToOddPlusEven(sum, odd);
  }
}

/// Multiplies `Rows` rows of `a` by `Vectors` vectors' worth of columns of the
/// packed `b`, and hands each vector of sums to finish(row, column, sums). The
/// words in a row of `a` are `Gap` words apart.
template <int64_t Rows, int64_t Vectors, typename T, int64_t Gap = 1,
          typename Finish>
HWY_INLINE void multiplyBlock(Matrix<T> a, Matrix<T> b, int64_t depth,
                              const Finish &finish) {
  Vec sums[Rows][Vectors];
  HWY_UNROLL(8) for (int64_t row = 0; row < Rows; ++row) {
    HWY_UNROLL(4) for (int64_t column = 0; column < Vectors; ++column) {
      sums[row][column] = splat(0);
    }
  }
  constexpr hn::Repartition<uint8_t, F32Tag> bytes;
  HWY_UNROLL(2) for (int64_t word = 0; word < depth / perWord<T>; ++word) {
    Vec right[Vectors];
    const auto *packed = reinterpret_cast<const uint8_t *>(b[word]);
    HWY_UNROLL(4) for (int64_t column = 0; column < Vectors; ++column) {
      right[column] =
          hn::BitCast(f32s, hn::LoadU(bytes, packed + column * sizeof(Vec)));
    }
    HWY_UNROLL(8) for (int64_t row = 0; row < Rows; ++row) {
      float left = 0;
      std::memcpy(&left, a[row] + word * Gap * perWord<T>, sizeof left);
      HWY_UNROLL(4) for (int64_t column = 0; column < Vectors; ++column) {
        sums[row][column] =
            multiplyAdd<T>(splat(left), right[column], sums[row][column]);
      }
    }
  }
  HWY_UNROLL(8) for (int64_t row = 0; row < Rows; ++row) {
    HWY_UNROLL(4) for (int64_t column = 0; column < Vectors; ++column) {
      finish(row, column * laneCount, sums[row][column]);
    }
  }
}

/// Calls body.operator()<Rows>(firstRow) on blocks that cover the rows.
template <typename Body>
HWY_INLINE void forEachRegisterBlock(int64_t rows, const Body &body) {
  int64_t row = 0;
  for (; row + registerRows <= rows; row += registerRows)
    body.template operator()<registerRows>(row);
  for (; row + 4 <= rows; row += 4)
    body.template operator()<4>(row);
  for (; row < rows; ++row)
    body.template operator()<1>(row);
}

template <int64_t Vectors, bool Accumulates, typename T>
HWY_INLINE void multiplyColumns(Matrix<T> a, Matrix<T> b, Matrix<float> c,
                                int64_t rows, int64_t depth) {
  forEachRegisterBlock(rows, [&]<int64_t Rows>(int64_t first) HWY_ATTR {
    multiplyBlock<Rows, Vectors>(
        a.from(first, 0), b, depth,
        [to = c.from(first, 0)](int64_t row, int64_t column, Vec sums)
            HWY_ATTR {
              if constexpr (Accumulates)
                sums += hn::LoadU(f32s, to[row] + column);
              hn::StoreU(sums, f32s, to[row] + column);
            });
  });
}

/// c = a * b, or c += a * b. `b` is packed, and `columns` is a multiple of 16.
template <bool Accumulates, typename T>
HWY_NOINLINE void multiply(Matrix<T> a, Matrix<T> b, Matrix<float> c,
                           int64_t rows, int64_t columns, int64_t depth) {
  constexpr int64_t wide = registerVectors * laneCount;
  int64_t column = 0;
  for (; column + wide <= columns; column += wide)
    multiplyColumns<registerVectors, Accumulates>(
        a, b.from(0, column * perWord<T>), c.from(0, column), rows, depth);
  for (; column < columns; column += laneCount)
    multiplyColumns<1, Accumulates>(a, b.from(0, column * perWord<T>),
                                    c.from(0, column), rows, depth);
}

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_PRODUCT_INL_H
