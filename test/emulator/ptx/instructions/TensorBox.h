// Which bytes a TMA instruction moves.

#ifndef SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_TENSORBOX_H
#define SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_TENSORBOX_H

#include "machine/Grid.h"

namespace emulator::ptx {

/// Where the hardware keeps a chunk: address bits 7 and up flip bits 4 and up.
inline uint32_t swizzle(uint32_t address, uint32_t swizzleBytes) {
  return swizzleBytes ? address ^ (address >> 3 & (swizzleBytes - 16))
                      : address;
}

/// The chunks of the box that starts at `corner`.
std::vector<Transfer::Piece> piecesOfBox(Grid &grid, const TensorMap &map,
                                         std::span<const int32_t> corner,
                                         uint32_t shared, bool writes);

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_TENSORBOX_H
