// The arithmetic of mma and wgmma.
//
// A Row holds an 8x8 matrix of bf16, row by row. That is also how ldmatrix and
// mma spread one over the lanes.

#ifndef SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_TENSORCORE_H
#define SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_TENSORCORE_H

#include "Lanes.h"

namespace emulator::ptx {

Row transposed(const Row &matrix);

/// A 16x16 left operand, widened once for all the columns that it meets.
class LeftOperand {
public:
  /// The upper and lower matrix of the first eight k, then of the last.
  explicit LeftOperand(const std::array<const Row *, 4> &matrices);

  /// Adds the product with eight columns, each of which is a row of `firstK`
  /// and of `lastK`. The sums are f32 in the accumulators' layout.
  void accumulate(const Row &firstK, const Row &lastK,
                  const std::array<Row *, 4> &sums) const;

private:
  /// By k and by upper or lower: the value that each lane's sums need.
  alignas(64) float values[16][2][warpSize];
};

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_INSTRUCTIONS_TENSORCORE_H
