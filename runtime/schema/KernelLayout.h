// The sizes of the buffers whose contents are the kernels' own business. The
// compiler reserves them by these formulas, and the kernels lay them out.

#ifndef SPRUN_SCHEMA_KERNELLAYOUT_H
#define SPRUN_SCHEMA_KERNELLAYOUT_H

#include <cstdint>

namespace sprun {

/// Attention works on tiles of this many queries and keys.
constexpr int64_t attentionTile = 64;

/// The integers that mask_tiles keeps for each tile.
constexpr int64_t maskTileFields = 12;

constexpr int64_t maskTileCount(int64_t length) {
  return (length + attentionTile - 1) / attentionTile;
}

/// The workspace of flash_mask and its gradient. Sizes are in 32-bit words.
struct AttentionWorkspace {
  int64_t rows, length, heads, kvHeads, headSize, elementBytes;

  /// A head's size, rounded up to whole vectors.
  constexpr int64_t paddedHeadSize() const { return (headSize + 15) / 16 * 16; }
  /// One vector for each token of each of `count` heads.
  constexpr int64_t vectors(int64_t count) const {
    return rows * count * maskTileCount(length) * attentionTile;
  }

  /// A transposed copy of V, or of K.
  constexpr int64_t packed() const {
    return vectors(kvHeads) * headSize * elementBytes / 4;
  }
  constexpr int64_t querySums() const { return vectors(heads) * headSize; }
  constexpr int64_t keySums() const {
    return vectors(kvHeads) * paddedHeadSize();
  }

  constexpr int64_t forward() const { return packed(); }
  constexpr int64_t backward() const {
    return packed() + querySums() + 2 * keySums();
  }
};

} // namespace sprun

#endif // SPRUN_SCHEMA_KERNELLAYOUT_H
