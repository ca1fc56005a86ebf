// The copies that take attention's tiles to and from its products' layouts.

#if defined(SPRUN_BACKEND_CPU_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_TILES_INL_H
#undef SPRUN_BACKEND_CPU_TILES_INL_H
#else
#define SPRUN_BACKEND_CPU_TILES_INL_H
#endif

#include "backend/cpu/Matrix-inl.h"
#include "schema/KernelLayout.h"

#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

constexpr int64_t tile = attentionTile;

/// A left operand: the matrix itself, or its copy in `spare`, which has room
/// for whole vectors in each row.
template <typename T>
HWY_INLINE Matrix<Operand<T>> asOperand(Matrix<T> matrix, int64_t rows,
                                        int64_t columns, Operand<T> *spare) {
  if constexpr (std::is_same_v<T, Operand<T>>) {
    return matrix;
  } else {
    Matrix<float> copy{spare, hwy::DivCeil(columns, laneCount) * laneCount};
    widen(matrix, rows, columns, copy);
    return copy;
  }
}

/// Packs up to a tile of rows, so that the rows are the depth. The rest of the
/// tile, and of each row's last vector, is zero.
template <typename T, typename U>
void packRows(Matrix<T> from, int64_t rows, int64_t width, Matrix<U> packed) {
  for (int64_t word = 0; word < tile / perWord<U>; ++word) {
    for (Lanes at : over(packed.stride / perWord<U>)) {
      Vec values[perWord<U>];
      for (int64_t part = 0; part < perWord<U>; ++part) {
        int64_t row = word * perWord<U> + part;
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
template <int64_t Unit, typename T, typename U>
void transposeIn(Matrix<T> from, int64_t rows, int64_t width, U *to) {
  if (rows < tile)
    std::memset(to, 0, tile * width * sizeof(U));
  if constexpr (std::is_same_v<U, float>) {
    widenTransposed(from, rows, width, {to, tile});
  } else {
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < width; column += Unit)
        std::memcpy(to + column * tile + row * Unit, from[row] + column,
                    Unit * sizeof(T));
  }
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

#endif // SPRUN_BACKEND_CPU_TILES_INL_H
