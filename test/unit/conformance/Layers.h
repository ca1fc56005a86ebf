// What the tests of the kernels that treat each token alone share.

#ifndef SPCC_TEST_UNIT_CONFORMANCE_LAYERS_H
#define SPCC_TEST_UNIT_CONFORMANCE_LAYERS_H

#include "Device.h"

namespace sprun {

struct Size {
  int64_t rows, width, gap;
};

/// One that vectors do not fit, and two that they do: a long one and a wide
/// one.
constexpr Size sizes[] = {{7, 38, 4}, {300, 80, 8}, {9, 1552, 0}};

/// The values of `formula(index)`.
template <typename Formula>
Values tabulate(int64_t count, Formula formula) {
  Values values(count);
  for (int64_t index = 0; index < count; ++index)
    values[index] = formula(index);
  return values;
}

inline Values multiply(const Array &a, const Array &b) {
  int64_t depth = a.shape[1], columns = b.shape[1];
  return tabulate(a.shape[0] * columns, [&](int64_t index) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += a[index / columns * depth + k] * b[k * columns + index % columns];
    return sum;
  });
}

} // namespace sprun

#endif // SPCC_TEST_UNIT_CONFORMANCE_LAYERS_H
