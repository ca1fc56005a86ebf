#include "Device.h"

namespace sprun {
namespace {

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

Values multiply(const Array &a, const Array &b) {
  int64_t depth = a.shape[1], columns = b.shape[1];
  return tabulate(a.shape[0] * columns, [&](int64_t index) {
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += a[index / columns * depth + k] * b[k * columns + index % columns];
    return sum;
  });
}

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
      device.launch("matmul", {{"a", a}, {"b", b}, {"c", c}},
                    {{"accumulate", 0}});
      device.expectNear(c, product);

      Array sum = device.random(DType::F32, {m, n});
      device.launch("matmul", {{"a", a}, {"b", b}, {"c", sum}},
                    {{"accumulate", 1}});
      device.expectNear(sum, tabulate(std::ssize(product), [&](int64_t i) {
                          return sum[i] + product[i];
                        }));
    }
  }
}

TEST_P(Conformance, SumsAndBiases) {
  for (auto [rows, width, gap] : sizes) {
    Array a = device.random(dtype, {rows, width}, gap);
    Array b = device.random(dtype, {rows, width});
    Array bias = device.random(DType::F32, {width});
    Array y = device.nans(dtype, {rows, width}, gap);
    device.launch("add", {{"a", a}, {"b", b}, {"sum", y}});
    device.expectNear(
        y, tabulate(rows * width, [&](int64_t i) { return a[i] + b[i]; }));

    device.launch("add_bias", {{"x", a}, {"bias", bias}, {"y", y}});
    device.expectNear(y, tabulate(rows * width, [&](int64_t i) {
                        return a[i] + bias[i % width];
                      }));

    device.launch("sum_rows", {{"x", a}, {"sum", bias}});
    Values sums = bias.values;
    for (int64_t i = 0; i < rows * width; ++i)
      sums[i % width] += a[i];
    device.expectNear(bias, sums);
  }
}

constexpr double epsilon = 0.01;

Values inverseRms(const Values &x, int64_t width) {
  return tabulate(std::ssize(x) / width, [&](int64_t row) {
    auto start = x.begin() + row * width;
    return 1 / std::sqrt(std::inner_product(start, start + width, start, 0.0) /
                             width +
                         epsilon);
  });
}

TEST_P(Conformance, RmsNormOfAResidualSum) {
  for (auto [rows, width, gap] : sizes) {
    const Shape shape = {rows, 2, width};
    Array x = device.random(dtype, shape, gap),
          around = device.random(dtype, shape);
    Array weight = device.random(DType::F32, {width});
    Array sum = device.nans(dtype, shape),
          fused = device.nans(dtype, shape, gap);
    device.launch("rms_norm",
                  {{"x", x},
                   {"residual", around},
                   {"weight", weight},
                   {"sum", sum},
                   {"y", fused}},
                  {{"epsilon", epsilon}});
    int64_t count = elementCount(shape);
    device.expectNear(
        sum, tabulate(count, [&](int64_t i) { return x[i] + around[i]; }));
    Values stored = device.read(sum), scales = inverseRms(stored, width);
    device.expectNear(fused, tabulate(count, [&](int64_t i) {
                        return stored[i] * scales[i / width] *
                               weight[i % width];
                      }));

    Array plain = device.nans(dtype, shape);
    device.launch("rms_norm", {{"x", sum}, {"weight", weight}, {"y", plain}},
                  {{"epsilon", epsilon}});
    EXPECT_EQ(device.read(plain), device.read(fused));
  }
}

TEST_P(Conformance, RmsNormGrad) {
  for (auto [rows, width, gap] : sizes) {
    const Shape shape = {rows, 1, width};
    Array x = device.random(dtype, shape, gap),
          dy = device.random(dtype, shape);
    Array around = device.random(dtype, shape),
          dx = device.nans(dtype, shape, gap);
    Array weight = device.random(DType::F32, {width});
    Array dweight = device.random(DType::F32, {width});
    device.launch("rms_norm_grad",
                  {{"x", x},
                   {"weight", weight},
                   {"dy", dy},
                   {"residual", around},
                   {"dx", dx},
                   {"dweight", dweight}},
                  {{"epsilon", epsilon}});

    Values scales = inverseRms(x.values, width), along(rows),
           sums = dweight.values;
    for (int64_t i = 0; i < rows * width; ++i) {
      along[i / width] += dy[i] * weight[i % width] * x[i] / width;
      sums[i % width] += dy[i] * x[i] * scales[i / width];
    }
    device.expectNear(dweight, sums);
    device.expectNear(dx, tabulate(rows * width, [&](int64_t i) {
                        double scale = scales[i / width];
                        return around[i] + scale * dy[i] * weight[i % width] -
                               std::pow(scale, 3) * x[i] * along[i / width];
                      }));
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
    device.launch("rotary_table", {{"positions", positions},
                                   {"frequencies", frequencies},
                                   {"table", table}});

    // As in an all-to-all's packing, each group of heads goes to its own block.
    Array x = device.random(dtype, {rows, 2, 3, width}, gap);
    Array y = device.nans(dtype, {2, rows, 3, width});
    std::swap(y.shape[0], y.shape[1]);
    std::swap(y.strides[0], y.strides[1]);
    for (int inverse : {0, 1}) {
      device.launch("rope", {{"x", x}, {"table", table}, {"y", y}},
                    {{"inverse", inverse}});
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

TEST_P(Conformance, SwiGluAndItsGradient) {
  for (auto [rows, width, gap] : sizes) {
    const Shape shape = {rows, width};
    Values gates = device.random(dtype, shape).values;
    gates[0] = -200;
    Array gate = device.make(dtype, shape, gates, gap);
    Array up = device.random(dtype, shape), dy = device.random(dtype, shape);
    Array y = device.nans(dtype, shape);
    Array dgate = device.nans(dtype, shape, gap),
          dup = device.nans(dtype, shape);
    device.launch("swiglu", {{"gate", gate}, {"up", up}, {"y", y}});
    device.launch("swiglu_grad", {{"gate", gate},
                                  {"up", up},
                                  {"dy", dy},
                                  {"dgate", dgate},
                                  {"dup", dup}});

    auto silu = [](double x) { return x / (1 + std::exp(-x)); };
    device.expectNear(y, tabulate(rows * width, [&](int64_t i) {
                        return silu(gate[i]) * up[i];
                      }));
    device.expectNear(dup, tabulate(rows * width, [&](int64_t i) {
                        return silu(gate[i]) * dy[i];
                      }));
    device.expectNear(
        dgate, tabulate(rows * width, [&](int64_t i) {
          double slope = (silu(gate[i] + 1e-5) - silu(gate[i] - 1e-5)) / 2e-5;
          return slope * up[i] * dy[i];
        }));
  }
}

} // namespace
} // namespace sprun
