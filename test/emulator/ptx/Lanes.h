// What every part of the interpreter speaks of: lanes, registers and faults.

#ifndef SPCC_TEST_EMULATOR_PTX_LANES_H
#define SPCC_TEST_EMULATOR_PTX_LANES_H

#include "Interpreter.h"

#include <bit>
#include <fmt/format.h>

namespace emulator::ptx {

template <typename... Args>
[[noreturn, gnu::cold, gnu::noinline]] void
fail(fmt::format_string<Args...> format, Args... args) {
  throw Fault(fmt::vformat(format.get(), fmt::make_format_args(args...)));
}

constexpr unsigned warpSize = 32, maxWarps = 32;

/// A set of a warp's lanes.
using Mask = uint32_t;
constexpr Mask allLanes = ~Mask{0};

inline unsigned firstLane(Mask lanes) { return std::countr_zero(lanes); }

template <typename Body>
void forEachLane(Mask lanes, Body body) {
  for (; lanes; lanes &= lanes - 1)
    body(firstLane(lanes));
}

/// 32 bits of each lane. A narrower register or a predicate takes one row, and
/// a 64-bit register two, the low half first.
struct alignas(64) Row : std::array<uint32_t, warpSize> {};

inline Row broadcast(uint32_t word) {
  Row row;
  row.fill(word);
  return row;
}

/// NaN in every floating-point format, and far out of bounds as an index.
constexpr uint32_t poison = 0x7FFF7FFF;

inline void fillWithPoison(std::span<std::byte> bytes) {
  for (size_t index = 0; index < bytes.size(); ++index)
    bytes[index] = std::byte(index % 2 ? poison >> 8 & 0xFF : poison & 0xFF);
}

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_LANES_H
