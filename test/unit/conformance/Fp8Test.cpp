#include "support/Fp8.h"
#include "Device.h"

#include <cmath>

namespace sprun {
namespace {

/// Powers of two, from 2^`first` down in `period` steps.
Array makeScales(Device &device, int64_t count, int first, int period) {
  Values scales(count);
  for (int64_t row = 0; row < count; ++row)
    scales[row] = std::ldexp(1, first - static_cast<int>(row * 7 % period));
  return device.make(DType::F32, {count}, scales);
}

/// Every finite code comes up.
Array makeCodes(Device &device, int64_t rows, int64_t columns) {
  Values values(rows * columns);
  for (size_t index = 0; index < values.size(); ++index) {
    auto bits = static_cast<uint8_t>(index * 37 % 255);
    values[index] = bits == 0x7F ? 0 : static_cast<float>(Fp8E4M3{bits});
  }
  return device.make(DType::F8, {rows, columns}, values);
}

TEST(Fp8, RoundsToTheNearestCodeAndTiesToEven) {
  for (uint8_t bits = 0; bits < 0x7E; ++bits) {
    auto low = static_cast<float>(Fp8E4M3{bits});
    auto high = static_cast<float>(Fp8E4M3{static_cast<uint8_t>(bits + 1)});
    float middle = (low + high) / 2;
    EXPECT_EQ(Fp8E4M3::nearest(std::nextafter(middle, low)).bits, bits);
    EXPECT_EQ(Fp8E4M3::nearest(middle).bits, bits + bits % 2);
    EXPECT_EQ(Fp8E4M3::nearest(-std::nextafter(middle, high)).bits,
              0x81 + bits);
  }
  EXPECT_EQ(Fp8E4M3::nearest(INFINITY).bits, 0x7E);
  EXPECT_EQ(Fp8E4M3::nearest(NAN).bits, 0x7F);
}

TEST_P(Conformance, Fp8MatmulAppliesBothScales) {
  if (!traitsOf(device.target).supportsFp8)
    GTEST_SKIP() << "the target has no FP8";
  constexpr int64_t m = 37, n = 48, k = 80;
  // As a layer's output, and as a weight's gradient.
  for (bool accumulate : {false, true}) {
    Array a = device.random(DType::F8, {m, k}, /*gap=*/16);
    Array b = device.random(DType::F8, {n, k});
    Array aScales = makeScales(device, accumulate ? 1 : m, 3, 5);
    Array bScales = makeScales(device, accumulate ? 1 : n, -6, 3);
    Array c = device.random(accumulate ? DType::F32 : dtype, {m, n}, /*gap=*/8);
    int64_t words = kernels::fp8MatmulWorkspace(device.target, m, n, k);
    device.launch(kernels::Fp8Matmul<Tensor>{
        .a = a,
        .aScales = aScales,
        .b = b,
        .bScales = bScales,
        .c = c,
        .workspace = words > 0 ? device.nans(DType::F32, {words}) : Tensor(),
        .accumulate = accumulate,
        .fastAccumulation = !accumulate});

    Values expected = accumulate ? c.values : Values(m * n);
    for (int64_t row = 0; row < m; ++row)
      for (int64_t column = 0; column < n; ++column)
        for (int64_t step = 0; step < k; ++step)
          expected[row * n + column] +=
              a[row * k + step] * aScales[accumulate ? 0 : row] *
              b[column * k + step] * bScales[accumulate ? 0 : column];
    // Hopper's FP8 tensor cores keep about 14 bits of a sum, even for f32.
    Tensor judged = c;
    if (isGpu(device.target) && c.dtype == DType::F32)
      judged = device.make(DType::BF16, c.shape, device.read(c));
    device.expectNear(judged, expected);
  }
}

TEST_P(Conformance, Fp8TransposeGivesAllRowsTheLargestScale) {
  if (!traitsOf(device.target).supportsFp8)
    GTEST_SKIP() << "the target has no FP8";
  constexpr int64_t rows = 150, padded = 160, width = 144;
  Array from = makeCodes(device, rows, width);
  Array scales = makeScales(device, rows, -3, 23);
  Array partner = makeScales(device, rows, -8, 29);
  enum Share { Whole, RoundedDown, RoundedUp };
  for (Share share : {Whole, RoundedDown, RoundedUp}) {
    Array to = device.nans(DType::F8, {width, padded});
    Array toScales = device.nans(DType::F32, {share == Whole ? width : 1});
    device.launch(kernels::Fp8Transpose<Tensor>{
        .from = from,
        .scales = scales,
        .partner = share == Whole ? Tensor() : partner,
        .to = to,
        .toScales = toScales,
        .roundsUp = share == RoundedUp});

    auto scaleOf = [&](int64_t row) {
      return scales[row] * (share == Whole ? 1 : partner[row]);
    };
    auto takeShare = [&](double factor) {
      double half = std::log2(factor) / 2;
      return share == Whole ? factor
                            : std::exp2(share == RoundedUp ? std::ceil(half)
                                                           : std::floor(half));
    };
    Values expected(width * padded);
    for (int64_t row = 0; row < rows; ++row)
      for (int64_t column = 0; column < width; ++column)
        expected[column * padded + row] = static_cast<float>(Fp8E4M3::nearest(
            static_cast<float>(from[row * width + column] /
                               takeShare(scaleOf(0) / scaleOf(row)))));
    EXPECT_EQ(device.read(to), expected);
    EXPECT_EQ(device.read(toScales),
              Values(toScales.shape[0], takeShare(scaleOf(0))));
  }
}

} // namespace
} // namespace sprun
