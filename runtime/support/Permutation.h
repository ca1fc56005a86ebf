#ifndef SPRUN_SUPPORT_PERMUTATION_H
#define SPRUN_SUPPORT_PERMUTATION_H

#include "support/Random.h"

#include <algorithm>
#include <bit>

namespace sprun {

/// A random order of [0, size) that takes no memory: a Feistel network over the
/// next power of four, applied until the value falls in range.
class Permutation {
public:
  Permutation(int64_t size, Random random)
      : size(size), random(random),
        // Narrower halves would reach only a few of the possible orders.
        halfBits(std::max<int>(3, (std::bit_width(this->size - 1) + 1) / 2)) {}

  int64_t operator[](int64_t index) const {
    constexpr uint64_t rounds = 6;
    uint64_t value = index, mask = (uint64_t{1} << halfBits) - 1;
    do {
      for (uint64_t round = 0; round < rounds; ++round) {
        uint64_t low = value & mask, high = value >> halfBits;
        value = low << halfBits |
                ((high ^ random.bits(low * rounds + round)) & mask);
      }
    } while (value >= size);
    return static_cast<int64_t>(value);
  }

private:
  uint64_t size;
  Random random;
  int halfBits;
};

} // namespace sprun

#endif // SPRUN_SUPPORT_PERMUTATION_H
