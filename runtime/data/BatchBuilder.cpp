#include "data/BatchBuilder.h"

#include "plan/TrainingContract.h"
#include "support/Error.h"

#include <bit>
#include <map>

namespace sprun {

BatchShape::BatchShape(const Plan &plan) {
  const Shard &tokens = *findNamed(plan.inputs, inputs::tokens)->shard;
  rows = tokens.global_shape[0];
  rowsPerRank = tokens.view->shape[0];
  rowLength = tokens.global_shape[1];
  for (const Input &input : plan.inputs)
    if (input.limit > 0)
      vocabulary = std::min(vocabulary, input.limit);
}

BatchBuilder::BatchBuilder(const Plan &plan, int rank)
    : rowLength(BatchShape(plan).rowLength),
      vocabulary(BatchShape(plan).vocabulary) {
  const std::map<std::string_view, Field *> fields = {
      {inputs::tokens, &tokens},
      {inputs::positions, &positions},
      {inputs::mask, &mask},
      {inputs::targetPositions, &targetPositions},
      {inputs::targetLabels, &targetLabels},
      {inputs::targetWeights, &targetWeights},
      {inputs::targetSlots, &targetSlots}};
  int64_t end = 0;
  for (const Input &input : plan.inputs) {
    if (!fields.contains(input.name))
      continue;
    const View &view = *input.shard->view;
    if (!first || view.offset < first->offset)
      first = &view;
    end = std::max(end, view.offset + byteCount(view));
  }
  staging.resize((end - first->offset) / sizeof(int32_t));

  Mesh mesh(plan);
  for (auto [name, field] : fields) {
    const Input *input = findNamed(plan.inputs, name);
    if (!input)
      continue;
    const View &view = *input->shard->view;
    Block block = mesh.blockOf(*input->shard, rank);
    *field = {std::span(staging).subspan((view.offset - first->offset) /
                                             sizeof(int32_t),
                                         elementCount(view.shape)),
              block.start.front(), view.shape.front(), block.start.back(),
              view.shape.back()};
  }
}

std::span<int32_t> BatchBuilder::maskPlane(int64_t row, int64_t plane) const {
  return mask.values.subspan(
      ((row - mask.firstRow) * maskPlanes + plane) * rowLength, rowLength);
}

/// Makes every row padding: no targets, and keys that every query is masked
/// from.
void BatchBuilder::clear() {
  std::ranges::fill(staging, 0);
  for (Field *field : {&targetPositions, &targetLabels, &targetSlots})
    std::ranges::fill(field->values, -1);
  targetCount = 0;
  for (int64_t row = mask.firstRow; mask.hasRow(row); ++row) {
    std::ranges::fill(maskPlane(row, Causal), 1);
    for (MaskPlane plane : {FirstEnd, SecondStart, SecondEnd})
      std::ranges::fill(maskPlane(row, plane), rowLength);
  }
}

void BatchBuilder::placeTokens(std::span<const int32_t> ids, Seat seat) {
  auto fill = [&](Field &field, auto valueAt) {
    auto [begin, end] = field.clip(seat.column, std::ssize(ids));
    if (field.hasRow(seat.row))
      for (int64_t column = begin; column < end; ++column)
        field.values[field.index(seat.row, column)] =
            static_cast<int32_t>(valueAt(column - seat.column));
  };
  fill(tokens, [&](int64_t at) { return ids[at]; });
  fill(positions, [](int64_t at) { return at; });
}

/// A causal document's keys are masked from the queries past its end.
void BatchBuilder::placeMask(int64_t length, Seat seat) {
  if (mask.hasRow(seat.row))
    std::ranges::fill(
        maskPlane(seat.row, FirstStart).subspan(seat.column, length),
        seat.column + length);
}

void BatchBuilder::placeTargets(std::span<const int32_t> next, Seat seat,
                                float weight) {
  if (!targetLabels.hasRow(seat.row))
    return;
  auto slot = static_cast<int32_t>(
      (seat.row - targetLabels.firstRow) * rowLength + seat.slot);
  auto [begin, end] = targetLabels.clip(seat.column, std::ssize(next));
  for (int64_t column = begin; column < end; ++column) {
    int32_t label = next[column - seat.column];
    if (label == ignoredLabel)
      continue;
    targetPositions.values[targetCount] =
        static_cast<int32_t>(targetLabels.index(seat.row, column));
    targetLabels.values[targetCount] = label;
    targetWeights.values[targetCount] = std::bit_cast<int32_t>(weight);
    targetSlots.values[targetCount] = slot;
    ++targetCount;
  }
}

/// A store's tokens are first read here, long after its manifest vouched for
/// them.
void BatchBuilder::checkIds() const {
  for (std::span<const int32_t> ids :
       {tokens.values, targetLabels.values.first(targetCount)}) {
    uint32_t largest = 0;
    for (int32_t id : ids)
      largest = std::max(largest, static_cast<uint32_t>(id));
    if (largest >= vocabulary)
      throw badInput("the token store is damaged: it has the token {}, outside "
                     "the vocabulary. Run spdata again.",
                     static_cast<int32_t>(largest));
  }
}

int64_t BatchBuilder::build(std::span<const Row> rows, float weight) {
  clear();
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    Seat seat{row, 0, 0};
    for (const Sequence &sequence : rows[row]) {
      placeTokens(sequence.tokens, seat);
      placeMask(sequence.length(), seat);
      placeTargets(sequence.nextLabels, seat, weight);
      seat.column += sequence.length();
      ++seat.slot;
    }
  }
  checkIds();
  return targetCount;
}

} // namespace sprun
