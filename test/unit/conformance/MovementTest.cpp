#include "Device.h"
#include "schema/Nf4.h"

#include <bit>

namespace sprun {
namespace {

TEST_P(Conformance, CopyTransposesAndRounds) {
  Array from = device.random(DType::F32, {37, 5}, 3).transposed();
  Array to = device.nans(dtype, {5, 37}, 2);
  device.launch(kernels::Copy<Tensor>{.from = from, .to = to});
  device.expectNear(to, from.values);

  Array wide = device.random(dtype, {2, 40'001}, 7);
  Array copy = device.nans(dtype, {2, 40'001});
  device.launch(kernels::Copy<Tensor>{.from = wide, .to = copy});
  EXPECT_EQ(device.read(copy), wide.values);
}

TEST_P(Conformance, ZeroLeavesGapsAlone) {
  Array all = device.make(dtype, {2, 3}, {1, 2, 3, 4, 5, 6});
  Tensor part = all;
  part.shape = {2, 2};
  device.launch(kernels::Zero<Tensor>{.to = part});
  EXPECT_EQ(device.read(all), (Values{0, 0, 3, 0, 0, 6}));
}

TEST_P(Conformance, GatherGivesZerosOutsideTheRange) {
  Array table = device.make(dtype, {1, 3, 2}, {1, 2, 3, 4, 5, 6});
  Array rows = device.nans(dtype, {1, 5, 2});
  device.launch(
      kernels::Gather<Tensor>{.from = table,
                              .indices = device.ints({11, 9, 10, 12, -1}),
                              .range = device.ints({10, 2}),
                              .to = rows});
  EXPECT_EQ(device.read(rows), (Values{3, 4, 0, 0, 1, 2, 0, 0, 0, 0}));
}

TEST_P(Conformance, ScatterAddSumsRepeatsAndSkips) {
  Array terms = device.make(dtype, {2, 5, 1}, {1, 2, 4, 8, 16, 3, 5, 7, 9, 11});
  Array sums = device.make(DType::F32, {2, 3, 1}, Values(6, 100));
  device.launch(
      kernels::ScatterAdd<Tensor>{.from = terms,
                                  .indices = device.ints({2, 1, 2, -1, 0}),
                                  .to = sums,
                                  .skip = 1});
  EXPECT_EQ(device.read(sums), (Values{116, 100, 105, 111, 100, 110}));
}

TEST_P(Conformance, EmbeddingAndItsGradientAtFullWidth) {
  constexpr int64_t tokens = 150, words = 23, width = 520;
  Values ids(tokens);
  for (int64_t token = 0; token < tokens; ++token)
    ids[token] = static_cast<double>(Random(1).bits(token) % words);
  Array indices = device.ints(ids);
  Array table = device.random(dtype, {1, words, width});
  Array rows = device.nans(dtype, {1, tokens, width});
  Array terms = device.random(dtype, {1, tokens, width});
  Array sums = device.random(DType::F32, {1, words, width});
  device.launch(
      kernels::Gather<Tensor>{.from = table, .indices = indices, .to = rows});
  device.launch(kernels::ScatterAdd<Tensor>{
      .from = terms, .indices = indices, .to = sums, .skip = -1});

  Values gathered, summed = sums.values;
  for (int64_t i = 0; i < tokens * width; ++i) {
    int64_t entry = static_cast<int64_t>(ids[i / width]) * width + i % width;
    gathered.push_back(table[entry]);
    // In f32 and in this order, which is the promise.
    summed[entry] = static_cast<float>(summed[entry] + terms[i]);
  }
  EXPECT_EQ(device.read(rows), gathered);
  EXPECT_EQ(device.read(sums), summed);
}

TEST_P(Conformance, WidenNf4AtEachSpan) {
  constexpr int64_t rows = 37;
  for (int64_t span = 1; span <= nf4::blockSize; span *= 2) {
    int64_t words = nf4::countRecordWords(span);
    std::vector<uint32_t> records(rows * words);
    Values expected;
    for (int64_t row = 0; row < rows; ++row) {
      auto scale = static_cast<float>(0.3 + Random(1).bits(row) % 5);
      records[row * words] = std::bit_cast<uint32_t>(scale);
      for (int64_t index = 0; index < span; ++index) {
        uint32_t code = Random(2).bits(row * span + index) % 16;
        records[row * words + 1 + index / 8] |= code << 4 * (index % 8);
        expected.push_back(scale * nf4::levels[code]);
      }
    }
    Array packed = device.nans(DType::I32, {rows, words});
    device.backend->upload(packed.data, std::as_bytes(std::span(records)),
                           Stream::Compute);
    Array to = device.nans(dtype, {rows, span});
    device.launch(kernels::WidenNf4<Tensor>{.records = packed, .to = to});
    EXPECT_EQ(device.read(to), device.make(dtype, to.shape, expected).values);
  }
}

} // namespace
} // namespace sprun
