// What is known of a mask a tile at a time, so that attention's time follows
// the tiles that are kept and not the square of the row.

#ifndef SPRUN_BACKEND_CPU_MASKTILES_H
#define SPRUN_BACKEND_CPU_MASKTILES_H

#include "plan/TrainingContract.h"
#include "schema/KernelLayout.h"

namespace sprun::cpu {

enum class Visibility { None, Some, All };

struct MaskTile {
  /// As a tile of keys: the extremes of each plane of the mask over them.
  int32_t least[maskPlanes], most[maskPlanes];
  /// As a tile of queries: it sees no tile of keys outside this range.
  int32_t firstKeyTile, endKeyTile;

  /// What the queries [top, bottom) see of these keys, [left, right).
  Visibility classify(int64_t top, int64_t bottom, int64_t left,
                      int64_t right) const {
    auto covers = [&](MaskPlane start) {
      return most[start] <= top && bottom <= least[start + 1];
    };
    auto misses = [&](MaskPlane start) {
      return bottom <= least[start] || most[start + 1] <= top;
    };
    if ((least[Causal] && bottom <= left) || covers(FirstStart) ||
        covers(SecondStart))
      return Visibility::None;
    if ((!most[Causal] || top >= right - 1) && misses(FirstStart) &&
        misses(SecondStart))
      return Visibility::All;
    return Visibility::Some;
  }
};

static_assert(sizeof(MaskTile) == maskTileFields * sizeof(int32_t));

} // namespace sprun::cpu

#endif // SPRUN_BACKEND_CPU_MASKTILES_H
