// A row's mask and its tiles, drawn for people.

#ifndef SPRUN_CLI_MASKPICTURE_H
#define SPRUN_CLI_MASKPICTURE_H

#include "plan/TileBounds.h"

namespace sprun {

class MaskPicture {
public:
  /// `planes` are one row's. The kernels' tiles have `tile` tokens a side.
  MaskPicture(std::vector<int32_t> planes, int64_t tile);

  std::string asText() const;
  std::string asSvg() const;

private:
  enum Shade { Skipped, HiddenInPartial, SeenInPartial, Full };

  Visibility classify(int64_t queryTile, int64_t keyTile) const;
  /// What lies at the middle of a cell, in a picture of `cells` a side.
  Shade shadeAt(int64_t down, int64_t across, int64_t cells) const;
  std::string describeTiles() const;

  std::vector<int32_t> planes;
  int64_t length, tile;
  std::vector<TileBounds> bounds;
};

} // namespace sprun

#endif // SPRUN_CLI_MASKPICTURE_H
