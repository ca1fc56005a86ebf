#include "spcc/Dialect/Graph/IR/Fp8.h"

#include "support/Fp8.h"

using namespace mlir;

namespace spcc::graph {

Scalar across(Reduction kind, Scalar value) {
  Value input = value.getValue();
  OpBuilder builder(input.getContext());
  builder.setInsertionPointToEnd(input.getParentBlock());
  return Scalar(
      AcrossOp::create(builder, input.getLoc(), input.getType(), kind, input));
}

/// Added to 2^24 times itself, x rounds to that sum's last place, which is the
/// next power of two. If x is one already, it is a tie, and rounds to nothing.
static Scalar roundUpToPowerOfTwo(Scalar x) {
  Scalar large = x * 0x1p24, lastPlace = large + x - large;
  return select(isEqual(lastPlace, 0), x, lastPlace);
}

SmallVector<Scalar> scaleForFp8(ArrayRef<Scalar> values) {
  Scalar size = abs(values.front());
  for (Scalar value : values.drop_front())
    size = max(size, abs(value));
  // The product of two scales must not underflow, even for rows of zeros.
  Scalar largest = max(across(Reduction::Max, size), 0x1p-50);
  // A power of two changes no value's digits. So a row's codes are the same
  // whichever part of it a rank has, but for those that are subnormal.
  Scalar scale = roundUpToPowerOfTwo(largest * (1 / sprun::Fp8E4M3::largest));
  Scalar inverse = 1 / scale;
  auto scaled = llvm::map_to_vector(
      values, [&](Scalar value) { return value * inverse; });
  scaled.push_back(scale);
  return scaled;
}

} // namespace spcc::graph
