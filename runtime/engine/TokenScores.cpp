#include "engine/TokenScores.h"

#include "exec/Shards.h"

namespace sprun {
namespace {

/// An output with values for each token. Only the root gets them.
class TokenOutput {
public:
  TokenOutput(std::string_view name, const Mesh &mesh, Executor &device,
              World &world) {
    const Shard &shard = *device.findOutput(programs::evaluate, name);
    shape = shard.global_shape;
    values.resize(world.isRoot() ? elementCount(shape) : 0);
    gatherToRoot(shard, mesh, device, world,
                 [&](int64_t start, std::span<const float> part) {
                   std::ranges::copy(part, &values[start]);
                 });
  }

  std::span<const float> at(int64_t row, int64_t column) const {
    int64_t width = std::ssize(values) / (shape[0] * shape[1]);
    return std::span(values).subspan((row * shape[1] + column) * width, width);
  }

  Shape shape;

private:
  std::vector<float> values;
};

/// Appends the `count` likeliest of all slices of the vocabulary. Each slice
/// has room for `capacity` log-probabilities, and then for their ids.
void mergeSlices(std::span<const float> slices, int64_t capacity, int64_t count,
                 std::vector<LikelyToken> &merged) {
  int64_t start = std::ssize(merged);
  for (; !slices.empty(); slices = slices.subspan(2 * capacity))
    for (int64_t place = 0; place < count; ++place)
      if (float id = slices[capacity + place]; id >= 0)
        merged.push_back({slices[place], static_cast<int32_t>(id)});
  std::ranges::stable_sort(std::span(merged).subspan(start), std::greater(),
                           &LikelyToken::logProb);
  merged.resize(start + count, {0, -1});
}

} // namespace

void gatherTokenScores(std::span<const TargetRun> runs, int64_t topK,
                       const Mesh &mesh, Executor &device, World &world,
                       std::vector<RecordScore> &scores) {
  TokenOutput logProbs(outputs::tokenLogProbs, mesh, device, world);
  std::optional<TokenOutput> likeliest;
  if (topK > 0)
    likeliest.emplace(outputs::likeliestTokens, mesh, device, world);
  if (!world.isRoot())
    return;
  for (const auto &[labels, row, column, source] : runs) {
    if (!source.dataset)
      continue;
    scores.resize(std::max<size_t>(scores.size(), source.record + 1));
    RecordScore &score = scores[source.record];
    score.dataset = source.dataset;
    score.index = source.index;
    score.logProbs.resize(source.dataset->at(source.index).tokens.size());
    for (int64_t at = 0; at < std::ssize(labels); ++at) {
      if (labels[at] == ignoredLabel)
        continue;
      score.scored.push_back(source.entry + at);
      score.logProbs[source.entry + at] = logProbs.at(row, column + at)[0];
      if (likeliest)
        mergeSlices(likeliest->at(row, column + at),
                    likeliest->shape.back() / 2, topK, score.likeliest);
    }
  }
}

} // namespace sprun
