// The way from a data file to the kernels' inputs.

#include "Harness.h"
#include "data/MicroBatches.h"
#include "model/ModelFolder.h"
#include "plan/TrainingContract.h"
#include "train/Corpus.h"

#include <cstring>

namespace sprun::fuzz {
namespace {

/// What the kernels rely on: the least value of an input, and the end of its
/// range. Nothing for one that holds no indices.
std::optional<std::pair<int64_t, int64_t>> rangeOf(const Input &input,
                                                   const BatchShape &shape) {
  using enum Role;
  const std::map<Role, std::pair<int64_t, int64_t>> ranges = {
      {Mask, {0, shape.rowLength + 1}},
      {Tokens, {0, shape.vocabulary}},
      {Positions, {0, shape.positions}},
      {TokenTypes, {0, shape.tokenTypes}},
      {TargetPositions, {-1, elementCount(input.shard->view->shape)}},
      {TargetLabels, {-1, shape.classes}},
      {TargetSlots, {-1, shape.rowsPerRank * shape.rowLength}}};
  auto found = ranges.find(input.role);
  return found == ranges.end() ? std::nullopt : std::optional(found->second);
}

void checkIndices(const Plan &plan, const BatchBuilder &builder) {
  BatchShape shape(plan);
  for (const Input &input : plan.inputs) {
    auto range = rangeOf(input, shape);
    if (!range)
      continue;
    const View &view = *input.shard->view;
    std::vector<int32_t> values(elementCount(view.shape));
    std::memcpy(values.data(),
                &builder.bytes()[view.offset - builder.destination().offset],
                byteCount(view));
    auto [least, most] = std::ranges::minmax(values);
    expect(least >= range->first && most < range->second,
           "a batch's indices are in range");
  }
}

} // namespace

void forEachBatch(const Plan &plan, WeightSource &weights,
                  const DataOptions &options,
                  const std::function<void(int, const BatchBuilder &)> &visit) {
  constexpr int64_t maxMicroBatches = 4;
  BatchShape shape(plan);
  Corpus corpus(plan, loneWorld(), weights, options, options.data,
                Corpus::Training);
  corpus.describe();
  if (corpus.source().counts())
    corpus.fingerprint();
  Loader loader(corpus.source());
  SharedBatch batch = deal(loader.next(maxMicroBatches * shape.rows), shape);
  if (!batch)
    return;
  batch->answerEndings();
  for (int rank = 0; rank < Mesh(plan).rankCount(); ++rank) {
    BatchBuilder builder(plan, rank);
    for (const MicroBatch &rows : batch->microBatches) {
      builder.build(rows, 1);
      visit(rank, builder);
    }
  }
}

void feedKernels(uint8_t choice, const Path &data) {
  const char *const plans[] = {"lm",       "reward", "dpo",    "mlm",
                               "classify", "gpt2",   "window", "dpo-window"};
  DataOptions options;
  options.data.set({data.string()});
  options.longRecords.set(static_cast<choice::LongRecords>(choice >> 3 & 3));
  options.skipBadRecords.set(choice >> 5 & 1);
  options.streaming.set(choice >> 6 & 1);
  options.sharePrefixes.set(choice >> 7 & 1);
  options.window.set(2);
  const Plan &plan = seedPlan(plans[choice & 7]);
  std::unique_ptr<WeightSource> weights = makeRandomWeights(plan, /*seed=*/0);
  static const ModelFiles tokenizer = readModelFiles("tokenizer");
  weights->files.insert(tokenizer.begin(), tokenizer.end());
  forEachBatch(plan, *weights, options, [&](int, const BatchBuilder &builder) {
    checkIndices(plan, builder);
  });
}

} // namespace sprun::fuzz
