#include "Layers.h"

#include <ranges>

#include <numbers>

namespace sprun {
namespace {

/// Experts' runs in a buffer with room to spare.
struct Sorted {
  Sorted(Device &device, const std::vector<int> &counts) : device(device) {
    Values starts = {0};
    for (int count : counts) {
      expertOf.insert(expertOf.end(), count, experts++);
      starts.push_back(static_cast<double>(expertOf.size()));
    }
    used = std::ssize(expertOf);
    capacity = used + 9;
    offsets = device.ints(starts);
  }

  /// The spare rows hold NaN.
  Array input(DType dtype, int64_t width, int64_t gap = 0) const {
    Values values = device.random(dtype, {capacity, width}).values;
    values.resize(used * width);
    return device.make(dtype, {capacity, width}, values, gap);
  }

  /// The spare rows hold numbers, which must stay. The rest hold NaN, unless
  /// the kernel adds to them.
  Array output(DType dtype, int64_t width, int64_t gap = 0,
               bool accumulates = false) const {
    Values values = device.random(dtype, {capacity, width}).values;
    if (!accumulates)
      std::fill_n(values.begin(), used * width, std::nan(""));
    return device.make(dtype, {capacity, width}, values, gap);
  }

  template <typename Formula>
  void expect(const Array &result, Formula formula) const {
    int64_t width = result.shape[1];
    device.expectNear(result, tabulate(capacity * width, [&](int64_t i) {
                        return i < used * width ? formula(i / width, i % width)
                                                : result[i];
                      }));
    EXPECT_TRUE(std::ranges::equal(
        std::span(result.values).subspan(used * width),
        device.read(result) | std::views::drop(used * width)));
  }

  Device &device;
  std::vector<int64_t> expertOf;
  int64_t experts = 0, used = 0, capacity = 0;
  Array offsets;
};

TEST_P(Conformance, DispatchCombineAndTheirGradients) {
  constexpr int64_t tokens = 23, k = 3;
  for (auto [unused, width, gap] : sizes) {
    Sorted sorted(device, {20, 0, 21});
    Values slots(sorted.capacity, -1), places(tokens * k, -1);
    for (int row = 0; row < sorted.used; ++row) {
      // The last token gets no rows.
      int slot = row * 5 % ((tokens - 1) * k);
      slots[row] = slot;
      places[slot] = row;
    }
    Array placed = device.make(DType::I32, {tokens, k}, places);
    Array x = device.random(dtype, {tokens, width}, gap);
    Array y = sorted.input(dtype, width, gap);
    Array weights = device.random(DType::F32, {tokens, k});
    auto valueAt = [&](int64_t slot, int64_t column) {
      return places[slot] < 0
                 ? 0
                 : y[static_cast<int64_t>(places[slot]) * width + column];
    };

    for (const Tensor &given : {Tensor(), Tensor(weights)}) {
      auto weight = [&](int64_t slot) { return given ? weights[slot] : 1; };
      Array rows = sorted.output(dtype, width);
      device.launch(kernels::Dispatch<Tensor>{.x = x,
                                              .slots = device.ints(slots),
                                              .offsets = sorted.offsets,
                                              .weights = given,
                                              .y = rows,
                                              .k = k});
      sorted.expect(rows, [&](int64_t row, int64_t column) {
        auto slot = static_cast<int64_t>(slots[row]);
        return weight(slot) * x[slot / k * width + column];
      });

      Array out = device.nans(dtype, {tokens, width}, gap);
      device.launch(kernels::Combine<Tensor>{
          .y = y, .places = placed, .weights = given, .out = out});
      Values sums(tokens * width);
      for (int64_t slot = 0; slot < tokens * k; ++slot)
        for (int64_t column = 0; column < width; ++column)
          sums[slot / k * width + column] +=
              weight(slot) * valueAt(slot, column);
      device.expectNear(out, sums);
    }

    Array dweights = device.nans(DType::F32, {tokens, k});
    device.launch(kernels::CombineGrad<Tensor>{
        .y = y, .dout = x, .places = placed, .dweights = dweights});
    device.expectNear(dweights, tabulate(tokens * k, [&](int64_t slot) {
                        double sum = 0;
                        for (int64_t column = 0; column < width; ++column)
                          sum += valueAt(slot, column) *
                                 x[slot / k * width + column];
                        return sum;
                      }));
  }
}

TEST_P(Conformance, GroupedGluAndItsGradient) {
  for (auto [rows, width, gap] : sizes) {
    for (auto [clamps, geglu] :
         {std::pair{false, false}, {true, false}, {false, true}}) {
      Sorted sorted(device, {0, static_cast<int>(rows)});
      // No bf16 equals this limit, so the slopes below cross no corner.
      auto limit = clamps ? std::optional(0.9) : std::nullopt;
      auto alpha = clamps ? std::optional(1.702) : std::nullopt;
      Array gate = sorted.input(dtype, width, gap),
            up = sorted.input(dtype, width), dy = sorted.input(dtype, width);
      Array y = sorted.output(dtype, width), dup = sorted.output(dtype, width),
            dgate = sorted.output(dtype, width, gap);
      device.launch(kernels::GroupedGlu<Tensor>{.gate = gate,
                                                .up = up,
                                                .offsets = sorted.offsets,
                                                .y = y,
                                                .limit = limit,
                                                .alpha = alpha,
                                                .geglu = geglu});
      device.launch(kernels::GroupedGluGrad<Tensor>{.gate = gate,
                                                    .up = up,
                                                    .dy = dy,
                                                    .offsets = sorted.offsets,
                                                    .dgate = dgate,
                                                    .dup = dup,
                                                    .limit = limit,
                                                    .alpha = alpha,
                                                    .geglu = geglu});

      auto unit = [&](int64_t i, double moveGate, double moveUp) {
        double g = gate[i] + moveGate, u = up[i] + moveUp;
        if (clamps) {
          g = std::min(g, *limit);
          u = std::clamp(u, -*limit, *limit) + 1;
        }
        if (geglu)
          return g * u / 2 *
                 (1 + std::tanh(std::sqrt(2 / std::numbers::pi) *
                                (g + 0.044715 * g * g * g)));
        return g * u / (1 + std::exp(-alpha.value_or(1) * g));
      };
      auto gradientBy = [&](double ofGate, double ofUp) {
        return [&, g = ofGate * 1e-7, u = ofUp * 1e-7](int64_t row,
                                                       int64_t column) {
          int64_t i = row * width + column;
          return dy[i] * (unit(i, g, u) - unit(i, -g, -u)) / 2e-7;
        };
      };
      sorted.expect(y, [&](int64_t row, int64_t column) {
        return unit(row * width + column, 0, 0);
      });
      sorted.expect(dgate, gradientBy(1, 0));
      sorted.expect(dup, gradientBy(0, 1));
    }
  }
}

struct GroupedProblem {
  std::vector<int> counts;
  int64_t m, k, gap;
};

/// Odd sizes; aligned ones with ragged tiles and empty experts; one expert with
/// every row; a depth and a width of many steps; many experts; and no rows.
std::vector<GroupedProblem> listGroupedProblems() {
  return {{{5, 0, 1, 300}, 37, 21, 1},    {{0, 130, 3, 0, 64, 0}, 136, 72, 8},
          {{0, 600, 0}, 24, 16, 0},       {{3, 18}, 8, 1240, 0},
          {{17, 2}, 1240, 8, 0},          {{9, 0, 66}, 264, 280, 0},
          {std::vector(37, 2), 16, 8, 0}, {{0, 0}, 16, 16, 0}};
}

TEST_P(Conformance, GroupedMatmulInBothLayouts) {
  for (int variant = 0;
       const auto &[counts, m, k, gap] : listGroupedProblems()) {
    for (bool isTransposed : {false, true}) {
      // Each layout meets every pair of these options.
      bool accumulates = variant / 2 % 2, hasBias = variant / 4 % 2;
      SCOPED_TRACE(variant++);
      Sorted sorted(device, counts);
      Array a = sorted.input(dtype, k, gap);
      Array b = device.random(dtype,
                              isTransposed ? Shape{sorted.experts, m, k}
                                           : Shape{sorted.experts, k, m},
                              gap);
      if (isTransposed) {
        std::swap(b.shape[1], b.shape[2]);
        std::swap(b.strides[1], b.strides[2]);
      }
      Array bias = device.random(DType::F32, {sorted.experts, m}, gap);
      Array c = sorted.output(dtype, m, gap, accumulates);
      device.launch(kernels::GroupedMatmul<Tensor>{
          .a = a,
          .b = b,
          .offsets = sorted.offsets,
          .bias = hasBias ? Tensor(bias) : Tensor(),
          .c = c,
          .accumulate = accumulates});
      sorted.expect(c, [&](int64_t row, int64_t column) {
        int64_t expert = sorted.expertOf[row];
        double sum = (accumulates ? c[row * m + column] : 0) +
                     (hasBias ? bias[expert * m + column] : 0);
        for (int64_t i = 0; i < k; ++i)
          sum += a[row * k + i] *
                 b[expert * k * m + i * b.strides[1] + column * b.strides[2]];
        return sum;
      });
    }
  }
}

TEST_P(Conformance, SortedRowsPast2To31Elements) {
  if (!isGpu(device.target))
    GTEST_SKIP() << "it takes 4 GiB of addresses, and a CPU's indices are wide";
  constexpr int64_t rows = 3, width = 8, stride = int64_t{1} << 30;
  Array x = device.random(dtype, {rows, width});
  Array weights = device.random(dtype, {2, width, width});
  Array offsets = device.ints({0, 2, rows}), order = device.ints({0, 1, 2});
  auto layer = [&](int64_t rowStride) {
    std::byte *memory =
        device.backend->allocate((2 * rowStride + 2 * width) * sizeOf(dtype));
    Tensor in{memory, dtype, x.shape, {rowStride, 1}}, out = in;
    out.data += width * sizeOf(dtype);
    Array sums = device.make(DType::F32, weights.shape, weights.values);
    device.launch(kernels::Dispatch<Tensor>{
        .x = x, .slots = order, .offsets = offsets, .y = in, .k = 1});
    device.launch(kernels::GroupedMatmul<Tensor>{
        .a = in, .b = weights, .offsets = offsets, .c = out});
    device.launch(kernels::GroupedWeightGrad<Tensor>{
        .a = out, .b = in, .offsets = offsets, .c = sums});
    return sums;
  };
  device.expectNear(layer(stride), device.read(layer(2 * width)));
}

TEST_P(Conformance, GroupedWeightGradAndItsBias) {
  for (const auto &[counts, m, k, gap] : listGroupedProblems()) {
    SCOPED_TRACE(testing::Message() << m << " by " << k);
    Sorted sorted(device, counts);
    Array a = sorted.input(dtype, m, gap), b = sorted.input(dtype, k, gap);
    Array c = device.random(DType::F32, {sorted.experts, m, k}, gap);
    Array bias = device.random(DType::F32, {sorted.experts, m}, gap);
    kernels::GroupedWeightGrad<Tensor> call{
        .a = a, .b = b, .offsets = sorted.offsets, .c = c, .bias = bias};
    device.launch(call);

    Values sums = c.values, biasSums = bias.values;
    for (int64_t row = 0; row < sorted.used; ++row) {
      for (int64_t i = 0; i < m; ++i) {
        int64_t line = sorted.expertOf[row] * m + i;
        biasSums[line] += a[row * m + i];
        for (int64_t j = 0; j < k; ++j)
          sums[line * k + j] += a[row * m + i] * b[row * k + j];
      }
    }
    device.expectNear(c, sums);
    device.expectNear(bias, biasSums);

    call.c = device.make(DType::F32, c.shape, c.values, gap);
    call.bias = {};
    device.launch(call);
    EXPECT_EQ(device.read(call.c), device.read(c));
  }
}

} // namespace
} // namespace sprun
