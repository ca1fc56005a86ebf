// FP8 with a GPU's rounding, and none of its speed: bf16 holds a code times its
// scale exactly, so a GEMM widens both operands and multiplies those.

#include "support/Fp8.h"
#include "backend/Fp8Exponents.h"
#include "backend/cpu/Kernels.h"

#include <array>

namespace sprun::cpu {
namespace {

template <typename Entry>
using ByCode = std::array<Entry, 256>;

template <typename Function>
auto tabulateCodes(Function function) {
  ByCode<decltype(function(0.0F))> table;
  for (size_t code = 0; code < table.size(); ++code)
    table[code] =
        function(static_cast<float>(Fp8E4M3{static_cast<uint8_t>(code)}));
  return table;
}

void widenCodes(const Tensor &codes, const Tensor &scales, const Tensor &wide,
                Team &team) {
  static const ByCode<float> values =
      tabulateCodes([](float value) { return value; });
  team.forEach(codes.shape[0], [&](int64_t row) {
    float scale = *scales.at<float>(scales.shape[0] > 1 ? row : 0);
    const auto *from = codes.at<uint8_t>(row);
    std::transform(from, from + codes.shape[1], wide.at<uint16_t>(row),
                   [=](uint8_t code) {
                     return std::bit_cast<uint32_t>(values[code] * scale) >> 16;
                   });
  });
}

const ByCode<Fp8E4M3> &getHalvedCodes(int halvings) {
  static const auto tables = [] {
    std::array<ByCode<Fp8E4M3>, Fp8Exponents::mostHalvings + 1> all;
    for (int count = 0; count < std::ssize(all); ++count)
      all[count] = tabulateCodes([&](float value) {
        return Fp8E4M3::nearest(std::ldexp(value, -count));
      });
    return all;
  }();
  return tables[halvings];
}

void transposeCodes(const kernels::Fp8Transpose<Tensor> &call, Team &team) {
  Fp8Exponents exponents(call);
  int64_t rows = call.from.shape[0], width = call.from.shape[1];
  int largest = exponents.ofRow(0);
  for (int64_t row = 1; row < rows; ++row)
    largest = std::max(largest, exponents.ofRow(row));
  std::fill_n(call.toScales.at<float>(), call.toScales.shape[0],
              exponents.getCommonScale(largest));

  constexpr int64_t band = kernels::fp8Multiple;
  team.forEach(call.to.shape[1] / band, [&](int64_t index) {
    int64_t first = index * band;
    int64_t count = std::clamp<int64_t>(rows - first, 0, band);
    std::array<const Fp8E4M3 *, band> halved{};
    for (int64_t row = 0; row < count; ++row)
      halved[row] =
          getHalvedCodes(exponents.countHalvings(first + row, largest)).data();
    const auto *from = call.from.at<uint8_t>(first);
    for (int64_t column = 0; column < width; ++column) {
      std::array<Fp8E4M3, band> run{};
      for (int64_t row = 0; row < count; ++row)
        run[row] = halved[row][from[row * width + column]];
      std::ranges::copy(run, call.to.at<Fp8E4M3>(column, first));
    }
  });
}

} // namespace

Task prepareKernel(const kernels::Fp8Matmul<Tensor> &call, Team &team) {
  int64_t m = call.a.shape[0], n = call.b.shape[0], k = call.a.shape[1];
  Tensor both{call.workspace.data, DType::BF16, {m + n, k}, {k, 1}};
  Tensor a = both.slice(0, 0, m), b = both.slice(0, m, n);
  Task multiply = prepareKernel(
      kernels::Matmul<Tensor>{.a = a,
                              .b = {b.data, b.dtype, {k, n}, {1, k}},
                              .c = call.c,
                              .accumulate = call.accumulate},
      team);
  return [=, &team] {
    widenCodes(call.a, call.aScales, a, team);
    widenCodes(call.b, call.bScales, b, team);
    multiply();
  };
}

Task prepareKernel(const kernels::Fp8Transpose<Tensor> &call, Team &team) {
  return makeTask(call, team, transposeCodes);
}

} // namespace sprun::cpu
