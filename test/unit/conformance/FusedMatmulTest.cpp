#include "Layers.h"

#include <cmath>

namespace sprun {
namespace {

struct GatedSize {
  int64_t rows, depth, width, gap;
};

/// One that vectors do not fit, and two that they do. The last has more tiles
/// than an emulated GPU has blocks, and several of a CPU's blocks of rows.
constexpr GatedSize gatedSizes[] = {
    {7, 21, 38, 3}, {70, 136, 72, 8}, {300, 8, 1064, 0}};

/// Small enough that few gates are where the sigmoid is flat.
Array drawWeights(Device &device, DType dtype, const Shape &shape,
                  int64_t depth) {
  Values values = device.random(dtype, shape).values;
  for (double &value : values)
    value *= 2 / std::sqrt(depth);
  return device.make(dtype, shape, values);
}

TEST_P(Conformance, MatmulWithSwiGlu) {
  for (auto [rows, depth, width, gap] : gatedSizes) {
    SCOPED_TRACE(rows);
    Array x = device.random(dtype, {rows, depth}, gap);
    Array stacked = drawWeights(device, dtype, {2 * width, depth}, depth);
    Tensor weights{
        stacked.data, dtype, {2, width, depth}, {width * depth, depth, 1}};
    Array both = device.nans(dtype, {rows, 2 * width}, gap);
    Tensor gate = both.slice(1, 0, width), up = both.slice(1, width, width);
    Array y = device.nans(dtype, {rows, width}, gap);
    device.launch(kernels::MatmulSwiGlu<Tensor>{x, weights, gate, up, y});
    device.expectNear(both, multiply(x, stacked.transposed()));

    Array apart = device.nans(dtype, y.shape);
    Array alone = device.nans(dtype, y.shape);
    device.launch(kernels::SwiGlu<Tensor>{gate, up, apart});
    device.launch(
        kernels::MatmulSwiGlu<Tensor>{.x = x, .weights = weights, .y = alone});
    // The backward pass may recompute `y` from what was stored.
    EXPECT_EQ(device.read(y), device.read(apart));
    device.expectNear(alone, device.read(apart));
  }
}

TEST_P(Conformance, MatmulWithSwiGluGrad) {
  for (auto [rows, depth, width, gap] : gatedSizes) {
    SCOPED_TRACE(rows);
    Array dout = device.random(dtype, {rows, depth}, gap);
    Array weights = drawWeights(device, dtype, {depth, width}, depth);
    Array gate = device.random(dtype, {rows, width}, gap);
    Array up = device.random(dtype, {rows, width});
    Array both = device.nans(dtype, {rows, 2 * width}, gap);
    Tensor dgate = both.slice(1, 0, width), dup = both.slice(1, width, width);
    device.launch(
        kernels::MatmulSwiGluGrad<Tensor>{dout, weights, gate, up, dgate, dup});

    Values dy = multiply(dout, weights);
    auto sigmoidAt = [&](int64_t i) { return 1 / (1 + std::exp(-gate[i])); };
    device.expectNear(dup, tabulate(rows * width, [&](int64_t i) {
                        return dy[i] * gate[i] * sigmoidAt(i);
                      }));
    device.expectNear(dgate, tabulate(rows * width, [&](int64_t i) {
                        double s = sigmoidAt(i);
                        return dy[i] * up[i] * s * (1 + gate[i] * (1 - s));
                      }));
  }
}

} // namespace
} // namespace sprun
