#include "data/BatchBuilder.h"

#include "data/RowMask.h"
#include "plan/TrainingContract.h"
#include "support/Error.h"
#include "support/Random.h"

#include <bit>

namespace sprun {

BatchShape::BatchShape(const Plan &plan) : objective(objectiveOf(plan)) {
  const Shard &tokens = *findNamed(plan.inputs, inputs::tokens)->shard;
  rows = tokens.global_shape[0];
  rowsPerRank = tokens.view->shape[0];
  rowLength = tokens.global_shape[1];
  auto limitOf = [&](std::string_view name) -> int64_t {
    const Input *input = findNamed(plan.inputs, name);
    return input && input->limit > 0 ? input->limit : INT32_MAX;
  };
  classes = limitOf(inputs::targetLabels);
  vocabulary = limitOf(inputs::tokens);
  if (objective != Objective::Classify)
    vocabulary = classes = std::min(vocabulary, classes);
  positions = limitOf(inputs::positions);
  tokenTypes = limitOf(inputs::tokenTypes);
  for (const Input &input : plan.inputs)
    if (input.window > 0)
      attentionWindow = std::min(attentionWindow, input.window);
}

BatchBuilder::BatchBuilder(const Plan &plan, int rank, float beta)
    : shape(plan), rewardScale(shape.objective == Objective::Dpo ? beta : 1) {
  std::map<std::string_view, Field *> fields = {
      {inputs::tokens, &tokens},
      {inputs::positions, &positions},
      {inputs::tokenTypes, &tokenTypes},
      {inputs::noise, &noise},
      {inputs::rankings, &rankings},
      {inputs::targetPositions, &targetPositions},
      {inputs::targetLabels, &targetLabels},
      {inputs::targetWeights, &targetWeights},
      {inputs::targetSlots, &targetSlots}};
  int64_t end = 0;
  for (const Input &input : plan.inputs) {
    if (input.name.starts_with(inputs::mask))
      fields[input.name] = &masks[input.window];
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

/// Makes every row padding, with no targets.
void BatchBuilder::clear() {
  std::ranges::fill(staging, 0);
  for (Field *field : {&targetPositions, &targetLabels, &targetSlots})
    std::ranges::fill(field->values, -1);
  targetCount = 0;
}

template <typename ValueAt>
void BatchBuilder::place(Field &field, int64_t count, Seat seat,
                         ValueAt valueAt) {
  auto [begin, end] = field.clip(seat.column, count);
  if (field.hasRow(seat.row))
    for (int64_t column = begin; column < end; ++column)
      field.values[field.index(seat.row, column)] =
          static_cast<int32_t>(valueAt(column - seat.column));
}

template <typename List>
void BatchBuilder::placeTokens(const List &ids, int64_t count, int64_t position,
                               Seat seat) {
  place(tokens, count, seat, [&](int64_t at) { return ids[at]; });
  place(positions, count, seat, [&](int64_t at) { return position + at; });
}

template <typename List>
void BatchBuilder::placeTargets(const List &next, int64_t count, Seat seat,
                                float weight) {
  if (!targetLabels.hasRow(seat.row))
    return;
  auto slot = static_cast<int32_t>(
      (seat.row - targetLabels.firstRow) * shape.rowLength + seat.slot);
  auto [begin, end] = targetLabels.clip(seat.column, count);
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

void BatchBuilder::placeRankings(int64_t answers, Seat seat, float weight) {
  if (!rankings.hasRow(seat.row))
    return;
  for (int64_t rank = 0; rank < answers; ++rank) {
    const float planes[rankingPlanes] = {static_cast<float>(rank),
                                         static_cast<float>(answers - 1 - rank),
                                         weight, rewardScale};
    int64_t at =
        (seat.row - rankings.firstRow) * rankingPlanes * shape.rowLength +
        seat.slot + rank;
    for (int64_t plane = 0; plane < rankingPlanes; ++plane)
      rankings.values[at + plane * shape.rowLength] =
          std::bit_cast<int32_t>(planes[plane]);
  }
}

/// Each answer's positions go on from the prompt's, and it has a slot.
void BatchBuilder::placeGroup(const Sequence &group, Seat seat, float weight) {
  placeRankings(std::ssize(group.answers), seat, weight);
  int64_t shared = sharedLength(group, shape.objective);
  group.forEachCopy([&](std::span<const Answer> answers) {
    placeTokens(group.tokens, shared, 0, seat);
    seat.column += shared;
    for (const Answer &answer : answers) {
      int64_t length = answer.length();
      if (shape.objective == Objective::Dpo) {
        placeTokens(group.tokens.last(1), 1, shared, seat);
        placeTokens(answer, length - 1, shared + 1,
                    {seat.row, seat.column + 1});
        placeTargets(answer, length, seat, 1);
      } else {
        placeTokens(answer, length, shared, seat);
        placeTargets(&answer.last, 1,
                     {seat.row, seat.column + length - 1, seat.slot}, 1);
      }
      seat.column += length;
      ++seat.slot;
    }
  });
}

void BatchBuilder::placeSequence(const Sequence &sequence, Seat seat,
                                 float weight) {
  place(noise, sequence.length(), seat,
        [&, random = Random(sequence.seed)](int64_t at) {
          return random.bits(sequence.start + at);
        });
  if (ranksAnswers(shape.objective))
    return placeGroup(sequence, seat, weight);
  placeTokens(sequence.tokens, sequence.length(), 0, seat);
  place(tokenTypes, std::ssize(sequence.tokenTypes), seat,
        [&](int64_t at) { return sequence.tokenTypes[at]; });
  placeTargets(sequence.labels, std::ssize(sequence.labels), seat, weight);
}

static int64_t largestOf(std::span<const int32_t> ids) {
  uint32_t largest = 0;
  for (int32_t id : ids)
    largest = std::max(largest, static_cast<uint32_t>(id));
  return largest;
}

/// A store's tokens are first read here, long after its manifest vouched for
/// them.
void BatchBuilder::checkIds() const {
  int64_t token = largestOf(tokens.values);
  if (shape.objective != Objective::Classify)
    token = std::max(token, largestOf(targetLabels.values.first(targetCount)));
  if (token >= shape.vocabulary)
    throw badInput("the token store is damaged: it has the token {}, outside "
                   "the vocabulary. Run spdata again.",
                   static_cast<int32_t>(token));
  if (int64_t type = largestOf(tokenTypes.values); type >= shape.tokenTypes)
    throw badInput("the token store has the token type {}, and the model's are "
                   "from 0 to {}",
                   static_cast<int32_t>(type), shape.tokenTypes - 1);
}

BatchFill BatchBuilder::build(std::span<const Row> rows, float weight) {
  clear();
  int64_t maskSize = maskPlanes * shape.rowLength, filled = 0;
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    if (tokens.hasRow(row) && !rows[row].empty())
      filled = row - tokens.firstRow + 1;
    for (auto &[window, mask] : masks)
      if (mask.hasRow(row))
        fillRowMask(
            rows[row], shape.objective, window,
            mask.values.subspan((row - mask.firstRow) * maskSize, maskSize));
    Seat seat{row, 0, 0};
    for (const Sequence &sequence : rows[row]) {
      placeSequence(sequence, seat, weight);
      seat.column += sequence.length();
      seat.slot += std::max<int64_t>(std::ssize(sequence.answers), 1);
    }
  }
  checkIds();
  return {targetCount, filled};
}

int64_t BatchBuilder::countVisiblePairs(int64_t window) const {
  auto mask = masks.find(window);
  int64_t maskSize = maskPlanes * shape.rowLength, pairs = 0;
  for (int64_t row = 0; mask != masks.end() && row < mask->second.rows; ++row)
    pairs += sprun::countVisiblePairs(
        mask->second.values.subspan(row * maskSize, maskSize));
  return pairs;
}

} // namespace sprun
