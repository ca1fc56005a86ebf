// NF4, the 4-bit type of QLoRA (Dettmers et al., 2023), with the values that
// bitsandbytes gives it.

#ifndef SPRUN_SCHEMA_NF4_H
#define SPRUN_SCHEMA_NF4_H

#include <array>
#include <cstdint>

namespace sprun::nf4 {

/// So many elements of a checkpoint's tensor, in row-major order, share a
/// scale: the largest of their magnitudes.
constexpr int64_t blockSize = 64;

/// An element is its block's scale times one of these.
constexpr std::array<float, 16> levels = {-1.0F,
                                          -0.6961928009986877F,
                                          -0.5250730514526367F,
                                          -0.39491748809814453F,
                                          -0.28444138169288635F,
                                          -0.18477343022823334F,
                                          -0.09105003625154495F,
                                          0.0F,
                                          0.07958029955625534F,
                                          0.16093020141124725F,
                                          0.24611230194568634F,
                                          0.33791524171829224F,
                                          0.44070982933044434F,
                                          0.5626170039176941F,
                                          0.7229568362236023F,
                                          1.0F};

constexpr int codesPerWord = 8;

/// A rank holds its elements as records of 32-bit words: a scale, and then the
/// codes of `span` elements, the first in the lowest bits. The span is the
/// block's size, or a divisor of it where tensor parallelism cuts blocks.
constexpr int64_t countRecordWords(int64_t span) {
  return 1 + (span + codesPerWord - 1) / codesPerWord;
}

constexpr bool isSpan(int64_t span) {
  return span > 0 && blockSize % span == 0;
}

} // namespace sprun::nf4

#endif // SPRUN_SCHEMA_NF4_H
