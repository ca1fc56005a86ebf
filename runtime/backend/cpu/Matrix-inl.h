// Blocks of matrices, and the copies that lay them out for a product.
//
// A product's unit of depth is a 32-bit word: one f32, or two bf16 that the CPU
// multiplies and adds in one instruction. The left operand is row-major. The
// right one is "packed": a row of words for each unit of depth.

#if defined(SPRUN_BACKEND_CPU_MATRIX_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_MATRIX_INL_H
#undef SPRUN_BACKEND_CPU_MATRIX_INL_H
#else
#define SPRUN_BACKEND_CPU_MATRIX_INL_H
#endif

#include "backend/cpu/Simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

/// The type in which this CPU multiplies a tensor of T. Widening bf16 once for
/// a block is far cheaper than at each product.
template <typename T>
using Operand = std::conditional_t<HWY_NATIVE_DOT_BF16, T, float>;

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

/// Writes lanes of `perWord` consecutive rows into their packed row.
HWY_INLINE void storePacked(const Vec (&rows)[1], float *packed, Lanes at) {
  hn::StoreU(rows[0], f32s, packed + at.start);
}

HWY_INLINE void storePacked(const Vec (&rows)[2], BFloat16 *packed, Lanes at) {
  auto *to = reinterpret_cast<hwy::bfloat16_t *>(packed) + 2 * at.start;
#if HWY_NATIVE_DOT_BF16
  // One instruction rounds both rows, and one more interleaves them.
  constexpr hn::Repartition<hwy::bfloat16_t, F32Tag> pairs;
  constexpr hn::RebindToUnsigned<decltype(pairs)> halves;
  auto lane = hn::Iota(halves, 0);
  auto source = hn::ShiftRight<1>(lane) +
                (lane & hn::Set(halves, 1)) * hn::Set(halves, laneCount);
  auto rounded =
      hn::BitCast(halves, hn::OrderedDemote2To(pairs, rows[0], rows[1]));
  hn::StoreU(
      hn::BitCast(pairs, hn::TableLookupLanes(
                             rounded, hn::IndicesFromVec(halves, source))),
      pairs, to);
#else
  hn::StoreInterleaved2(hn::DemoteTo(bf16s, rows[0]),
                        hn::DemoteTo(bf16s, rows[1]), bf16s, to);
#endif
}

/// Copies to f32, with zeros in the rest of each row's last vector.
template <typename T>
HWY_INLINE void widen(Matrix<T> from, int64_t rows, int64_t columns,
                      Matrix<float> to) {
  int64_t whole = columns / laneCount * laneCount;
  for (int64_t row = 0; row < rows; ++row) {
    for (int64_t column = 0; column < whole; column += laneCount)
      hn::StoreU(load(from[row] + column, over(laneCount)), f32s,
                 to[row] + column);
    if (whole < columns)
      hn::StoreU(load(from[row], {whole, columns}), f32s, to[row] + whole);
  }
}

template <typename T>
HWY_INLINE void transposeFourByFour(Matrix<T> from, Matrix<float> to) {
  constexpr hn::FixedTag<float, 4> four;
  auto row = [&](int64_t index) HWY_ATTR {
    if constexpr (std::is_same_v<T, float>)
      return hn::LoadU(four, from[index]);
    else
      return hn::PromoteTo(
          four,
          hn::LoadU(hn::FixedTag<hwy::bfloat16_t, 4>(),
                    reinterpret_cast<const hwy::bfloat16_t *>(from[index])));
  };
  auto topLeft = hn::InterleaveLower(four, row(0), row(1));
  auto topRight = hn::InterleaveUpper(four, row(0), row(1));
  auto lowLeft = hn::InterleaveLower(four, row(2), row(3));
  auto lowRight = hn::InterleaveUpper(four, row(2), row(3));
  hn::StoreU(hn::ConcatLowerLower(four, lowLeft, topLeft), four, to[0]);
  hn::StoreU(hn::ConcatUpperUpper(four, lowLeft, topLeft), four, to[1]);
  hn::StoreU(hn::ConcatLowerLower(four, lowRight, topRight), four, to[2]);
  hn::StoreU(hn::ConcatUpperUpper(four, lowRight, topRight), four, to[3]);
}

/// Copies to f32, where the rows become columns.
template <typename T>
HWY_INLINE void widenTransposed(Matrix<T> from, int64_t rows, int64_t columns,
                                Matrix<float> to) {
  int64_t wholeRows = rows / 4 * 4, wholeColumns = columns / 4 * 4;
  for (int64_t column = 0; column < wholeColumns; column += 4)
    for (int64_t row = 0; row < wholeRows; row += 4)
      transposeFourByFour(from.from(row, column), to.from(column, row));
  for (int64_t row = 0; row < rows; ++row)
    for (int64_t column = row < wholeRows ? wholeColumns : 0; column < columns;
         ++column)
      to[column][row] = static_cast<float>(from[row][column]);
}

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_MATRIX_INL_H
