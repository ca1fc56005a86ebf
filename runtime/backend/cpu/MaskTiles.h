// What is known of a mask a tile at a time, so that attention's time follows
// the tiles that are kept and not the square of the row.

#ifndef SPRUN_BACKEND_CPU_MASKTILES_H
#define SPRUN_BACKEND_CPU_MASKTILES_H

#include "plan/TileBounds.h"
#include "schema/KernelLayout.h"

namespace sprun::cpu {

struct MaskTile : TileBounds {
  /// As a tile of queries: it sees no tile of keys outside this range.
  int32_t firstKeyTile, endKeyTile;
};

static_assert(sizeof(MaskTile) == maskTileFields * sizeof(int32_t));

} // namespace sprun::cpu

#endif // SPRUN_BACKEND_CPU_MASKTILES_H
