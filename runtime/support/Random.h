// Counter-based random numbers. A value depends on a key and an index alone,
// never on which rank or thread asks for it, or in what order.

#ifndef SPRUN_SUPPORT_RANDOM_H
#define SPRUN_SUPPORT_RANDOM_H

#include <cmath>
#include <cstdint>
#include <numbers>
#include <span>
#include <utility>

namespace sprun {

class Random {
public:
  explicit Random(uint64_t seed) : key(mix(seed)) {}

  /// An independent generator.
  Random fork(uint64_t stream) const { return Random(bits(stream)); }

  uint64_t bits(uint64_t index) const {
    return mix(key + (index + 1) * 0x9E3779B97F4A7C15);
  }

  /// From -1 to 1.
  float uniform(uint64_t index) const {
    return static_cast<float>(bits(index) >> 40) * 0x1p-23F - 1;
  }

  /// Standard normal, by the Box-Muller transform.
  float normal(uint64_t index) const {
    uint64_t value = bits(index);
    float radial = static_cast<float>((value >> 40) + 1) * 0x1p-24F;
    float angular = static_cast<float>(value & 0xFFFFFF) * 0x1p-24F;
    return std::sqrt(-2 * std::log(radial)) *
           std::cos(2 * std::numbers::pi_v<float> * angular);
  }

  /// std::shuffle's order differs between standard libraries; this does not.
  template <typename Item>
  void shuffle(std::span<Item> items) const {
    for (size_t count = items.size(); count > 1; --count)
      std::swap(items[count - 1], items[bits(count) % count]);
  }

private:
  /// The finaliser of SplitMix64.
  static uint64_t mix(uint64_t value) {
    value = (value ^ (value >> 30)) * 0xBF58476D1CE4E5B9;
    value = (value ^ (value >> 27)) * 0x94D049BB133111EB;
    return value ^ (value >> 31);
  }

  uint64_t key;
};

} // namespace sprun

#endif // SPRUN_SUPPORT_RANDOM_H
