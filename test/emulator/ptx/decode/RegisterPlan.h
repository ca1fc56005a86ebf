// Gives each of PTX's unbounded registers a place in a warp's register file.

#ifndef SPCC_TEST_EMULATOR_PTX_DECODE_REGISTERPLAN_H
#define SPCC_TEST_EMULATOR_PTX_DECODE_REGISTERPLAN_H

#include <cstdint>
#include <vector>

namespace emulator::ptx {

/// The registers of one instruction, numbered in the order of first mention.
struct RegisterUse {
  std::vector<uint32_t> reads, writes;
  /// What a wgmma holds until it is waited for.
  std::vector<uint32_t> held;
  bool isGuarded = false, isMove = false, followsLabel = false;
};

struct RegisterPlan {
  std::vector<uint32_t> rowOf;
  /// Whether a wgmma holds the register, or one that it is a copy of.
  std::vector<bool> isWatched;
  uint32_t rows = 0;
};

/// Most registers are written and last read with no label in between. They
/// share rows, which keeps a warp in the cache. Any register that might be read
/// before it is written has rows of its own, and so shows its poison.
RegisterPlan planRegisters(const std::vector<RegisterUse> &uses,
                           const std::vector<unsigned> &rowsOfRegister);

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_DECODE_REGISTERPLAN_H
