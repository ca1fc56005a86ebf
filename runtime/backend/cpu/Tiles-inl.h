// The copies that take attention's tiles to and from its products' layouts.

#if defined(SPRUN_BACKEND_CPU_TILES_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_TILES_INL_H
#undef SPRUN_BACKEND_CPU_TILES_INL_H
#else
#define SPRUN_BACKEND_CPU_TILES_INL_H
#endif

#include "backend/cpu/PanelProduct-inl.h"
#include "schema/KernelLayout.h"

#include <cstring>

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

constexpr int64_t tile = attentionTile;
static_assert(tile == amxPanelWidth, "a tile of queries is one panel");

/// Packs up to a tile of rows as the columns of a panel. The missing ones are
/// finite.
template <typename T>
void packAsColumns(Matrix<T> from, int64_t rows, int64_t width,
                   Operand<T> *panel) {
  using U = Operand<T>;
  if (rows < tile)
    std::memset(panel, 0, tile * paddedDepth<U>(width) * sizeof(U));
  packLines<tile>(Lines<T>{from.data, rows, width, from.stride, 1},
                  reinterpret_cast<float *>(panel), /*length=*/0);
}

/// Packs up to a tile of rows as the depth of panels, which have room for
/// `depth` rows each. The missing ones are zero.
template <typename T>
void packAsDepth(Matrix<T> from, int64_t rows, int64_t width,
                 Operand<T> *panels, int64_t depth) {
  using U = Operand<T>;
  if (rows < tile || width % 16 != 0)
    for (int64_t column = 0; column < width; column += tile)
      std::memset(panels + column * depth, 0, tile * tile * sizeof(U));
  packLines<tile>(Lines<T>{from.data, width, rows, 1, from.stride},
                  reinterpret_cast<float *>(panels), depth / perWord<U>);
}

/// Transposes up to a tile of rows, and fills the rest of the tile with zeros.
template <typename T>
void transposeIn(Matrix<T> from, int64_t rows, int64_t width, Matrix<T> to) {
  if (rows < tile)
    std::memset(to.data, 0, tile * width * sizeof(T));
  if constexpr (std::is_same_v<T, Operand<T>>) {
    copyLines(Lines<T>{from.data, width, rows, 1, from.stride}, to);
  } else {
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < width; ++column)
        to[column][row] = from[row][column];
  }
}

/// Rounds [width, tile] sums, each column times its factor, and writes the
/// columns as rows.
template <typename T>
void transposeOut(const float *sums, const float *factors, int64_t rows,
                  int64_t width, Matrix<T> to) {
  constexpr int64_t unit = perWord<T>;
  constexpr hn::Repartition<uint8_t, F32Tag> bytes;
  for (Lanes at : over(rows)) {
    Lanes lanes{at.start, tile};
    for (Lanes words : over(width / unit)) {
      HWY_ALIGN T packed[laneCount][laneCount * unit] = {};
      for (size_t word = 0; word < words.count(); ++word) {
        const float *from = sums + (words.start + word) * unit * tile;
        Vec values[unit];
        for (int64_t part = 0; part < unit; ++part)
          values[part] = load(from + part * tile, lanes) * load(factors, lanes);
        storePacked(values, packed[word], over(laneCount));
      }
      Vec square[laneCount];
      HWY_UNROLL(16) for (int64_t word = 0; word < laneCount; ++word) {
        square[word] = hn::BitCast(
            f32s, hn::Load(bytes, reinterpret_cast<uint8_t *>(packed[word])));
      }
      transposeSquare(square);
      for (size_t row = 0; row < at.count(); ++row) {
        T *place = to[at.start + row] + words.start * unit;
        if (words.isFull())
          std::memcpy(place, &square[row], sizeof(Vec));
        else
          std::memcpy(place, &square[row], words.count() * sizeof(float));
      }
    }
  }
}

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_TILES_INL_H
