#include "Layers.h"
#include "plan/Candidates.h"
#include "schema/Dropout.h"

#include "support/BFloat16.h"

#include <set>

namespace sprun {
namespace {

TEST_P(Conformance, MatmulInEveryLayout) {
  constexpr int64_t gap = 4;
  auto operand = [&](int64_t m, int64_t n, bool isTransposed) {
    return isTransposed ? device.random(dtype, {n, m}, gap).transposed()
                        : device.random(dtype, {m, n}, gap);
  };
  for (auto [m, k, n] : {std::tuple(33, 50, 19),
                         {1, 7, 5},
                         {68, 132, 36},
                         {5, 1, 1},
                         {520, 530, 9},
                         {9, 1031, 1590}}) {
    for (int layout = 0; layout < 4; ++layout) {
      SCOPED_TRACE(fmt::format("{}x{}x{}, layout {}", m, k, n, layout));
      Array a = operand(m, k, layout & 1), b = operand(k, n, layout & 2);
      Values product = multiply(a, b);
      Array c = device.nans(dtype, {m, n}, gap);
      device.launch(
          kernels::Matmul<Tensor>{.a = a, .b = b, .c = c, .accumulate = false});
      device.expectNear(c, product);

      for (DType type : std::set{DType::F32, dtype}) {
        Array sum = device.random(type, {m, n});
        device.launch(kernels::Matmul<Tensor>{
            .a = a, .b = b, .c = sum, .accumulate = true});
        device.expectNear(sum, tabulate(std::ssize(product), [&](int64_t i) {
                            return sum[i] + product[i];
                          }));
      }
    }
  }
}

TEST_P(Conformance, MatmulByEveryAlgorithm) {
  // Deep and narrow, so that some of cuBLASLt's candidates split the sum.
  Array a = device.random(dtype, {520, 72}).transposed();
  Array b = device.random(dtype, {520, 40});
  Values product = multiply(a, b);
  // The last is one that no backend has.
  for (int64_t algorithm = 0; algorithm <= mostAlgorithms; ++algorithm) {
    SCOPED_TRACE(algorithm);
    for (DType type : std::set{DType::F32, dtype}) {
      Array c = device.nans(type, {72, 40});
      device.launch(kernels::Matmul<Tensor>{
          .a = a, .b = b, .c = c, .algorithm = algorithm});
      device.expectNear(c, product);
    }
  }
}

TEST_P(Conformance, MatmulOfMatricesThatSpan2To31Elements) {
  if (!isGpu(device.target))
    GTEST_SKIP() << "it takes 4 GiB of addresses, and the limit is cuBLASLt's";
  constexpr int64_t size = 3, stride = int64_t{1} << 30;
  Array near = device.random(dtype, {size, size}), far = near;
  far.strides[0] = stride;
  far.data =
      device.backend->allocate(((size - 1) * stride + size) * sizeOf(dtype));
  for (int64_t row = 0; row < size; ++row) {
    std::vector<BFloat16> values(size);
    for (int64_t column = 0; column < size; ++column)
      values[column] = BFloat16(static_cast<float>(near[row * size + column]));
    device.backend->upload(far.data + row * stride * sizeOf(dtype),
                           std::as_bytes(std::span(values)), Stream::Compute);
  }
  for (const auto &[a, b] : {std::pair(far, near),
                             {far.transposed(), near},
                             {near, far},
                             {near, far.transposed()}}) {
    Array c = device.nans(DType::F32, {size, size});
    device.launch(
        kernels::Matmul<Tensor>{.a = a, .b = b, .c = c, .accumulate = false});
    device.expectNear(c, multiply(a, b));
  }
}

TEST_P(Conformance, SumsAndBiases) {
  for (auto [rows, width, gap] : sizes) {
    Array a = device.random(dtype, {rows, width}, gap);
    Array b = device.random(dtype, {rows, width});
    Array bias = device.random(DType::F32, {width});
    Array y = device.nans(dtype, {rows, width}, gap);
    device.launch(kernels::Add<Tensor>{.a = a, .b = b, .sum = y});
    device.expectNear(
        y, tabulate(rows * width, [&](int64_t i) { return a[i] + b[i]; }));

    device.launch(kernels::AddBias<Tensor>{.x = a, .bias = bias, .y = y});
    device.expectNear(y, tabulate(rows * width, [&](int64_t i) {
                        return a[i] + bias[i % width];
                      }));

    device.launch(kernels::SumRows<Tensor>{.x = a, .sum = bias});
    Values sums = bias.values;
    for (int64_t i = 0; i < rows * width; ++i)
      sums[i % width] += a[i];
    device.expectNear(bias, sums);
  }
}

// bf16 holds neither 257 nor 131,071.
TEST_P(Conformance, RopeAtFarPositions) {
  for (auto [rows, width, gap] : sizes) {
    int64_t half = width / 2;
    Values far = {0, 1, 2, 256, 257, 131'070, 131'071};
    far.resize(rows, 5'000'001);
    Array positions = device.ints(far);
    Array frequencies =
        device.make(DType::F32, {half},
                    tabulate(half, [](int64_t i) { return std::pow(0.6, i); }));
    Array table = device.nans(DType::F32, {rows, width});
    device.launch(kernels::RotaryTable<Tensor>{
        .positions = positions, .frequencies = frequencies, .table = table});

    // As in an all-to-all's packing, each group of heads goes to its own block.
    Array x = device.random(dtype, {rows, 2, 3, width}, gap);
    Array y = device.nans(dtype, {2, rows, 3, width});
    std::swap(y.shape[0], y.shape[1]);
    std::swap(y.strides[0], y.strides[1]);
    for (bool inverse : {false, true}) {
      device.launch(kernels::Rope<Tensor>{
          .x = x, .table = table, .y = y, .inverse = inverse});
      device.expectNear(y, tabulate(rows * 6 * width, [&](int64_t i) {
                          double angle =
                              static_cast<float>(positions[i / (6 * width)] *
                                                 frequencies[i % half]);
                          double turned =
                              i % width < half ? -x[i + half] : x[i - half];
                          return x[i] * std::cos(angle) +
                                 turned * std::sin(inverse ? -angle : angle);
                        }));
    }
  }
}

TEST_P(Conformance, LongRopeOnPartOfAHead) {
  constexpr int64_t rows = 3, heads = 2;
  constexpr double gain = 1.25;
  Array positions = device.ints({1, 7, 300}), isLong = device.ints({0, 1, 0});
  for (auto [width, half] :
       {std::pair<int64_t, int64_t>{48, 16}, {32, 3}, {20, 8}}) {
    auto powersOf = [&](double base) {
      return device.make(DType::F32, {half}, tabulate(half, [&](int64_t i) {
                           return std::pow(base, i + 1);
                         }));
    };
    Array frequencies[] = {powersOf(0.6), powersOf(0.3)};
    Array table = device.nans(DType::F32, {rows, 2 * half});
    device.launch(
        kernels::RotaryTable<Tensor>{.positions = positions,
                                     .frequencies = frequencies[0],
                                     .isLong = isLong,
                                     .longFrequencies = frequencies[1],
                                     .table = table,
                                     .gain = gain});
    Array x = device.random(dtype, {rows, 1, heads, width});
    Array y = device.nans(dtype, x.shape);
    Values expected = tabulate(rows * heads * width, [&](int64_t i) {
      int64_t row = i / (heads * width), column = i % width;
      if (column >= 2 * half)
        return x[i];
      double angle = static_cast<float>(
          positions[row] * frequencies[isLong[row] != 0][column % half]);
      double turned = column < half ? -x[i + half] : x[i - half];
      return gain * (x[i] * std::cos(angle) + turned * std::sin(angle));
    });
    for (const Array &to : {y, x}) {
      device.launch(kernels::Rope<Tensor>{
          .x = x, .table = table, .y = to, .inverse = false});
      device.expectNear(to, expected);
    }
  }
}

TEST_P(Conformance, InterleavedRopeOnTheEndOfAHead) {
  constexpr int64_t rows = 3, groups = 2, heads = 2;
  for (auto [width, half] :
       {std::pair<int64_t, int64_t>{192, 32}, {32, 3}, {20, 10}}) {
    for (bool inverse : {false, true}) {
      Array table = device.random(DType::F32, {rows, 2 * half});
      Array x = device.random(dtype, {rows, groups, heads, width});
      Values expected = tabulate(std::ssize(x.values), [&](int64_t i) {
        int64_t column = i % width - (width - 2 * half);
        if (column < 0)
          return x[i];
        int64_t angle = i / (groups * heads * width) * 2 * half + column / 2;
        double turned = column % 2 ? x[i - 1] : -x[i + 1];
        return x[i] * table[angle] +
               (inverse ? -turned : turned) * table[angle + half];
      });
      for (const Array &to : {device.nans(dtype, x.shape), x}) {
        device.launch(kernels::Rope<Tensor>{.x = x,
                                            .table = table,
                                            .y = to,
                                            .inverse = inverse,
                                            .interleaved = true});
        device.expectNear(to, expected);
      }
    }
  }
}

TEST_P(Conformance, ScaleAndDropout) {
  Dropout rule(0.3);
  for (auto [rows, width, gap] : sizes) {
    Array x = device.random(dtype, {rows, width}, gap);
    Array y = device.nans(dtype, {rows, width});
    device.launch(kernels::Scale<Tensor>{.x = x, .y = y, .factor = -1.5});
    device.expectNear(
        y, tabulate(rows * width, [&](int64_t i) { return -1.5 * x[i]; }));

    Array noise = device.ints(tabulate(rows, [](int64_t row) {
      return static_cast<int32_t>(Random(1).bits(row));
    }));
    device.launch(kernels::Dropout<Tensor>{.x = x,
                                           .noise = noise,
                                           .salts = device.ints({-77}),
                                           .y = y,
                                           .dropout = 0.3});
    device.expectNear(
        y, tabulate(rows * width, [&](int64_t i) {
          uint32_t row =
              Dropout::rowFactor(static_cast<int32_t>(noise[i / width]), -77);
          return rule.keeps(row, Dropout::featureFactor(i % width)) ? x[i] / 0.7
                                                                    : 0;
        }));
  }
}

TEST_P(Conformance, ScaleOfSumsInPlace) {
  for (int64_t count : {1, 1031, 4096}) {
    Array sums = device.random(DType::F32, {1, count});
    device.launch(kernels::Scale<Tensor>{.x = sums, .y = sums, .factor = 0.3});
    device.expectNear(
        sums, tabulate(count, [&](int64_t i) { return 0.3 * sums[i]; }));
  }
}

TEST_P(Conformance, DropoutOfARanksFeaturesIsPartOfTheWhole) {
  constexpr int64_t rows = 5, width = 48;
  Array noise = device.ints({11, -2, 3003, 4, 5});
  auto drop = [&](int64_t count, const Tensor &firstFeature) {
    Array y = device.nans(dtype, {rows, count});
    device.launch(kernels::Dropout<Tensor>{
        .x = device.make(dtype, {rows, count}, Values(rows * count, 1)),
        .noise = noise,
        .salts = device.ints({7}),
        .firstFeature = firstFeature,
        .y = y,
        .dropout = 0.5});
    return device.read(y);
  };
  Values whole = drop(width, {});
  for (int64_t first : {24, 29}) {
    int64_t count = width - first;
    EXPECT_EQ(drop(count, device.ints({1.0 * first})),
              tabulate(rows * count, [&](int64_t i) {
                return whole[i / count * width + first + i % count];
              }));
  }
}

} // namespace
} // namespace sprun
