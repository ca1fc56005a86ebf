// The sizes of attention's internal buffers, in 32-bit words. The compiler
// reserves memory by these formulas, and the kernels lay it out. Released plans
// were allocated by them, so no size may grow.

#ifndef SPRUN_SCHEMA_KERNELLAYOUT_H
#define SPRUN_SCHEMA_KERNELLAYOUT_H

#include "schema/Target.h"

#include <cstdint>

namespace sprun {

/// `headSize` is that of Q and K. Narrower values take as much room.
struct AttentionShape {
  int64_t rows, length, heads, kvHeads, headSize, elementBytes;
  int64_t algorithm = 0;
};

namespace cpu {

/// Attention works on tiles of this many queries and keys.
constexpr int64_t attentionTile = traitsOf(Target::Cpu).maskTile;
/// The integers that mask_tiles keeps for each tile.
constexpr int64_t maskTileFields = 12;

constexpr int64_t maskTileCount(int64_t length) {
  return (length + attentionTile - 1) / attentionTile;
}

struct AttentionWorkspace : AttentionShape {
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

} // namespace cpu

namespace cuda {

/// Mask bounds are kept for tiles of this many queries and keys.
constexpr int maskTile = traitsOf(Target::Sm80).maskTile;
static_assert(maskTile == traitsOf(Target::Sm90).maskTile);
constexpr int64_t maskTileFields = 24;

constexpr int64_t maskTileCount(int64_t length) {
  return (length + maskTile - 1) / maskTile;
}

constexpr int64_t maxHeadSize = traitsOf(Target::Sm80).maxHeadSize;

constexpr int64_t scratchWords = traitsOf(Target::Sm80).scratchWords;

/// The backward pass on `mma.sync` that computes no product twice.
constexpr int64_t fiveProducts = 1;

struct AttentionWorkspace : AttentionShape {
  Target target;

  /// The size that the kernels are built for; they fill the rest with zeros.
  constexpr int64_t paddedHeadSize() const {
    return headSize <= 64    ? 64
           : headSize <= 128 ? 128
           : headSize <= 256 ? 256
                             : 512;
  }
  /// Whether the backward pass sums the queries' gradients in the workspace.
  constexpr bool hasQuerySums() const {
    return (target == Target::Sm90 || algorithm == fiveProducts) &&
           paddedHeadSize() <= 128;
  }
  constexpr int64_t queries() const {
    return rows * heads * maskTileCount(length) * maskTile;
  }

  /// The head of a persistent grid's queue of work.
  static constexpr int64_t queue = 64;
  /// For each 64 queries, the last tile of keys that has added to their sums.
  constexpr int64_t turns() const { return (queries() / 64 + 63) / 64 * 64; }

  constexpr int64_t forward() const { return queue; }
  /// Two statistics for each query, and perhaps its gradient in f32.
  constexpr int64_t backward() const {
    return 2 * queries() + (hasQuerySums()
                                ? queue + turns() + queries() * paddedHeadSize()
                                : 0);
  }
};

} // namespace cuda

struct MaskTilesShape {
  int64_t count, fields;
};

constexpr MaskTilesShape maskTilesShape(Target target, int64_t length) {
  if (isGpu(target))
    return {cuda::maskTileCount(length), cuda::maskTileFields};
  return {cpu::maskTileCount(length), cpu::maskTileFields};
}

constexpr int64_t forwardWorkspace(Target target, AttentionShape shape) {
  return isGpu(target) ? cuda::AttentionWorkspace{shape, target}.forward()
                       : cpu::AttentionWorkspace{shape}.forward();
}

constexpr int64_t backwardWorkspace(Target target, AttentionShape shape) {
  return isGpu(target) ? cuda::AttentionWorkspace{shape, target}.backward()
                       : cpu::AttentionWorkspace{shape}.backward();
}

} // namespace sprun

#endif // SPRUN_SCHEMA_KERNELLAYOUT_H
