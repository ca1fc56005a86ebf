#include "model/Nf4Weights.h"

#include "exec/Shards.h"
#include "support/Text.h"

#include <bit>
#include <cmath>

namespace sprun {
namespace {

/// A value's code is the number of these that lie below it.
constexpr auto nf4Bounds = [] {
  std::array<float, nf4::levels.size() - 1> bounds{};
  for (size_t index = 0; index < bounds.size(); ++index)
    bounds[index] = (nf4::levels[index] + nf4::levels[index + 1]) / 2;
  return bounds;
}();

/// The whole blocks around a run of a parameter. They are blocks of the
/// checkpoint's tensor, so they may reach into its other parts.
class QuantisedRun {
public:
  QuantisedRun(const Parameter &parameter, const WeightSource &source,
               int64_t start, int64_t count)
      : lead((parameter.checkpoint_start + start) % nf4::blockSize) {
    int64_t blocks = (lead + count + nf4::blockSize - 1) / nf4::blockSize;
    int64_t left = elementCount(parameter.checkpoint_shape) -
                   (parameter.checkpoint_start + start - lead);
    std::vector<float> values(blocks * nf4::blockSize);
    source.read(parameter, start - lead,
                std::span(values).first(std::min(left, std::ssize(values))));
    if (!std::ranges::all_of(values, [](float x) { return std::isfinite(x); }))
      throw badInput("{} holds NaN or infinity, which cannot be quantised",
                     printable(parameter.name));
    codes.resize(values.size());
    for (int64_t first = 0; first < std::ssize(values); first += nf4::blockSize)
      quantise(&values[first], &codes[first]);
  }

  float scale(int64_t index) const {
    return scales[(lead + index) / nf4::blockSize];
  }
  uint32_t code(int64_t index) const { return codes[lead + index]; }

private:
  void quantise(const float *values, uint32_t *results) {
    float largest = 0;
    for (float value : std::span(values, nf4::blockSize))
      largest = std::max(largest, std::abs(value));
    scales.push_back(largest);
    float inverse = 1 / std::max(largest, 1e-38F);
    for (float bound : nf4Bounds)
      for (int64_t index = 0; index < nf4::blockSize; ++index)
        results[index] += values[index] * inverse > bound;
  }

  int64_t lead;
  std::vector<float> scales;
  std::vector<uint32_t> codes;
};

} // namespace

void loadQuantised(const Parameter &parameter, const WeightSource &source,
                   const Mesh &mesh, Executor &executor, int rank) {
  const Shard &shard = *parameter.master;
  int64_t span = shard.nf4_span, width = nf4::countRecordWords(span);
  std::vector<uint32_t> words;
  forEachPiece(
      shard, mesh.blockOf(shard, rank),
      [&](const Block &piece, const View &view) {
        words.assign(elementCount(view.shape), 0);
        forEachRun(shard, piece, [&](Run run) {
          QuantisedRun own(parameter, source, run.global, run.count);
          for (int64_t index = 0; index < run.count; ++index) {
            // The span is a power of two.
            int64_t place = run.local + index, element = place & (span - 1);
            uint32_t *record =
                &words[(place >> std::countr_zero<uint64_t>(span)) * width];
            record[0] = std::bit_cast<uint32_t>(own.scale(index));
            record[1 + element / nf4::codesPerWord] |=
                own.code(index) << element % nf4::codesPerWord * 4;
          }
        });
        executor.write(view, std::as_bytes(std::span(words)));
      });
}

void readAsTrained(const Parameter &parameter, const WeightSource &source,
                   int64_t start, std::span<float> values) {
  if (parameter.master->nf4_span == 0)
    return source.read(parameter, start, values);
  QuantisedRun run(parameter, source, start, std::ssize(values));
  for (int64_t index = 0; index < std::ssize(values); ++index)
    values[index] = run.scale(index) * nf4::levels[run.code(index)];
}

} // namespace sprun
