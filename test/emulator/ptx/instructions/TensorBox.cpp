#include "instructions/TensorBox.h"

#include "machine/SharedMemory.h"

namespace emulator::ptx {
namespace {

constexpr uint32_t chunkBytes = SharedMemory::chunkBytes;

void checkBox(const TensorMap &map, std::span<const int32_t> corner,
              uint32_t shared, bool writes) {
  if (map.magic != TensorMap::tag)
    fail("the operand is not a tensor map");
  if (map.rank != corner.size())
    fail("the tensor map has {} dimensions, not {}", map.rank, corner.size());
  if (shared % 128)
    fail("shared address {} is misaligned: a box needs 128 bytes", shared);
  if (map.swizzleBytes && map.box[0] * map.elementBytes != map.swizzleBytes)
    fail("the emulator knows only boxes that are as wide as their swizzle");
  if (corner[0] * map.elementBytes % int(chunkBytes))
    fail("coordinate {} is misaligned: a box needs 16 bytes", corner[0]);
  if (writes && std::ranges::min(corner) < 0)
    fail("a tensor store cannot start at a negative coordinate");
}

} // namespace

std::vector<Transfer::Piece> piecesOfBox(Grid &grid, const TensorMap &map,
                                         std::span<const int32_t> corner,
                                         uint32_t shared, bool writes) {
  checkBox(map, corner, shared, writes);
  uint32_t rows = 1, rowBytes = map.box[0] * map.elementBytes;
  for (unsigned axis = 1; axis < map.rank; ++axis)
    rows *= map.box[axis];
  int64_t tensorRowBytes = map.extents[0] * map.elementBytes;

  std::vector<Transfer::Piece> pieces;
  pieces.reserve(rows * rowBytes / chunkBytes);
  for (uint32_t row = 0; row < rows; ++row) {
    uint64_t start = map.address;
    bool isInside = true;
    for (uint32_t axis = 1, rest = row; axis < map.rank; ++axis) {
      int64_t coordinate = int64_t{corner[axis]} + rest % map.box[axis];
      rest /= map.box[axis];
      isInside &= uint64_t(coordinate) < map.extents[axis];
      start += coordinate * map.strideBytes[axis];
    }
    for (uint32_t column = 0; column < rowBytes; column += chunkBytes) {
      int64_t offset = int64_t{corner[0]} * map.elementBytes + column;
      uint32_t bytes =
          isInside && offset >= 0
              ? std::clamp<int64_t>(tensorRowBytes - offset, 0, chunkBytes)
              : 0;
      pieces.push_back(
          {bytes ? grid.global(start + offset, bytes, writes) : nullptr,
           swizzle(shared + row * rowBytes + column, map.swizzleBytes), bytes});
    }
  }
  return pieces;
}

} // namespace emulator::ptx
