// What the tests of the kernels that start anew at each document share.

#ifndef SPCC_TEST_UNIT_CONFORMANCE_RECURRENT_H
#define SPCC_TEST_UNIT_CONFORMANCE_RECURRENT_H

#include "Layers.h"

#include <bit>
#include <cmath>
#include <numeric>

namespace sprun {

/// The lengths of each row's documents.
using DocumentLengths = std::vector<std::vector<int64_t>>;

/// Documents start at a chunk's first, second and last token and in its middle,
/// one spans three chunks, and the last chunk is short.
inline DocumentLengths packedRows() {
  return {{1, 2, 61, 63, 64, 65, 13}, {65, 170, 1, 33}};
}

/// Column 0 starts a document though it is not marked.
inline Array markStarts(Device &device, const DocumentLengths &rows) {
  Values starts;
  for (const auto &row : rows) {
    size_t first = starts.size();
    for (int64_t length : row) {
      starts.push_back(starts.size() == first ? 0 : 7);
      starts.resize(starts.size() + length - 1);
    }
  }
  return device.make(DType::I32,
                     {std::ssize(rows), std::ssize(starts) / std::ssize(rows)},
                     starts);
}

/// `token` counts through all the rows.
inline bool isStart(const Array &starts, int64_t token) {
  return token % starts.shape[1] == 0 || starts[token] != 0;
}

/// A tensor of [rows, tokens, ...] with `gap` NaNs after each token. With no
/// values, it is all NaN.
inline Array makeTokens(Device &device, DType dtype, const Shape &shape,
                        const Values &values, int64_t gap) {
  Shape flat(shape.begin() + 1, shape.end());
  flat[0] *= shape[0];
  Array array = device.make(dtype, flat, values, gap);
  array.shape = shape;
  array.strides.insert(array.strides.begin(), shape[1] * array.strides[0]);
  return array;
}

inline Values drawNormals(const Shape &shape, uint64_t seed) {
  return tabulate(elementCount(shape),
                  [&](int64_t index) { return Random(seed).normal(index); });
}

/// By the relative L2 error of each index of dimension `dim`, so that a head
/// with small values is held to its own scale, and one of zeros must be zeros.
inline void expectEachNear(Device &device, const Tensor &actual, size_t dim,
                           const Values &expected, double tolerance,
                           std::string_view name) {
  Values values = device.read(actual);
  ASSERT_EQ(values.size(), expected.size()) << name;
  int64_t count = actual.shape[dim];
  int64_t inner = elementCount(std::span(actual.shape).subspan(dim + 1));
  Values errors(count), norms(count);
  for (int64_t i = 0; i < std::ssize(values); ++i) {
    errors[i / inner % count] += std::pow(values[i] - expected[i], 2);
    norms[i / inner % count] += std::pow(expected[i], 2);
  }
  for (int64_t head = 0; head < count; ++head)
    EXPECT_LE(std::sqrt(errors[head]), tolerance * std::sqrt(norms[head]))
        << name << " of head " << head;
}

/// The tokens [first, end) of a tensor, counted through all its rows.
struct TokenRange {
  bool has(const Tensor &tensor, int64_t index) const {
    int64_t token = index / elementCount(std::span(tensor.shape).subspan(2));
    return token >= first && token < end;
  }

  /// A copy in which these tokens' values are halved.
  Array halve(Device &device, const Array &array) const {
    return makeTokens(device, array.dtype, array.shape,
                      tabulate(std::ssize(array.values),
                               [&](int64_t i) {
                                 return has(array, i) ? array[i] / 2 : array[i];
                               }),
                      0);
  }

  void expectOnlyTheseDiffer(Device &device, const Tensor &a,
                             const Tensor &b) const {
    Values one = device.read(a), other = device.read(b);
    int64_t inside = 0, outside = 0;
    for (int64_t i = 0; i < std::ssize(one); ++i)
      (has(a, i) ? inside : outside) +=
          std::bit_cast<uint64_t>(one[i]) != std::bit_cast<uint64_t>(other[i]);
    EXPECT_GT(inside, 0);
    EXPECT_EQ(outside, 0);
  }

  int64_t first, end;
};

} // namespace sprun

#endif // SPCC_TEST_UNIT_CONFORMANCE_RECURRENT_H
