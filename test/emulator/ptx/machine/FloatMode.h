// Makes the host's arithmetic round and flush as an instruction asks.

#ifndef SPCC_TEST_EMULATOR_PTX_MACHINE_FLOATMODE_H
#define SPCC_TEST_EMULATOR_PTX_MACHINE_FLOATMODE_H

#include <pmmintrin.h>

namespace emulator::ptx {

struct FloatMode {
  unsigned rounding = _MM_ROUND_NEAREST;
  bool flushesSubnormals = false;

  bool operator==(const FloatMode &) const = default;
};

class ScopedFloatMode {
public:
  explicit ScopedFloatMode(FloatMode mode) : saved(_mm_getcsr()) {
    constexpr unsigned flush = _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON;
    _mm_setcsr((saved & ~(flush | _MM_ROUND_MASK)) | mode.rounding |
               (mode.flushesSubnormals ? flush : 0));
  }
  ScopedFloatMode(const ScopedFloatMode &) = delete;
  ~ScopedFloatMode() { _mm_setcsr(saved); }

private:
  unsigned saved;
};

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_MACHINE_FLOATMODE_H
