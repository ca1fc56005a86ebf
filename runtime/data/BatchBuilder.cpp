#include "data/BatchBuilder.h"

#include "data/RowMask.h"
#include "plan/TrainingContract.h"
#include "support/Error.h"
#include "support/Random.h"

#include <bit>

namespace sprun {

/// Null for an input that LossInputs fills, or that is no part of a
/// micro-batch.
BatchBuilder::Field *BatchBuilder::fieldOf(const Input &input) {
  switch (input.role) {
  case Role::Tokens:
    return &tokens;
  case Role::Positions:
    return &positions;
  case Role::TokenTypes:
    return &tokenTypes;
  case Role::IsLong:
    return &isLong;
  case Role::IsToken:
    return &isToken;
  case Role::Starts:
    return &starts;
  case Role::RowWeights:
    return &rowWeights;
  case Role::Noise:
    return &noise;
  case Role::Mask:
    return &masks[input.window];
  case Role::TargetPositions:
    return &targetPositions;
  case Role::TargetLabels:
    return &targetLabels;
  case Role::TargetWeights:
    return &targetWeights;
  case Role::TargetSlots:
    return &targetSlots;
  case Role::Rankings:
    return &rankings;
  case Role::AnswerRanks:
    return &answerRanks;
  case Role::Field:
  case Role::TargetField:
  case Role::Setting:
  case Role::TopK:
  case Role::Optimizer:
  case Role::Unknown:
    break;
  }
  return nullptr;
}

BatchBuilder::BatchBuilder(const Plan &plan, int rank, LossSettings settings)
    : loss(std::move(settings)), shape(plan), lossInputs(plan) {
  int64_t end = 0;
  for (const Input &input : plan.inputs) {
    if (!fieldOf(input) && !LossInputs::fills(input))
      continue;
    const View &view = *input.shard->view;
    if (!first || view.offset < first->offset)
      first = &view;
    end = std::max(end, view.offset + byteCount(view));
  }
  staging.resize((end - first->offset) / sizeof(int32_t));

  Mesh mesh(plan);
  for (const Input &input : plan.inputs) {
    Field *field = fieldOf(input);
    const View &view = *input.shard->view;
    auto values = [&] {
      return std::span(staging).subspan((view.offset - first->offset) /
                                            sizeof(int32_t),
                                        elementCount(view.shape));
    };
    if (LossInputs::fills(input))
      lossInputs.add(input, values(), loss);
    if (!field)
      continue;
    Block block = mesh.blockOf(*input.shard, rank);
    *field = {values(), block.start.front(), view.shape.front(),
              block.start.back(), view.shape.back()};
  }
}

/// Makes every row padding, with no targets.
void BatchBuilder::clear() {
  std::ranges::fill(staging, 0);
  for (Field *field : {&targetPositions, &targetLabels, &targetSlots})
    std::ranges::fill(field->values, -1);
  std::ranges::fill(starts.values, 1);
  targetCount = 0;
  targetAt.assign(targetLabels.values.size(), -1);
  lossInputs.clear();
  runs.clear();
}

template <typename ValueAt>
void BatchBuilder::place(Field &field, int64_t count, Seat seat,
                         ValueAt valueAt) {
  auto [begin, end] = field.clip(seat.column, count);
  if (field.hasRow(seat.row))
    for (int64_t column = std::max(begin, seat.begin);
         column < std::min(end, seat.end); ++column)
      field.values[field.index(seat.row, column)] =
          static_cast<int32_t>(valueAt(column - seat.column));
}

void BatchBuilder::placeTokens(std::span<const int32_t> ids, int64_t position,
                               Seat seat) {
  place(tokens, std::ssize(ids), seat, [&](int64_t at) { return ids[at]; });
  place(starts, std::ssize(ids), seat,
        [&](int64_t at) { return position + at == 0; });
  int64_t pad = shape.padToken;
  if (pad < 0)
    return place(positions, std::ssize(ids), seat,
                 [&](int64_t at) { return position + at; });
  // Pad tokens on an earlier rank shift this rank's positions too.
  std::vector<int64_t> counted;
  for (int32_t id : ids)
    counted.push_back(id == pad ? pad : pad + ++position);
  place(positions, std::ssize(ids), seat,
        [&](int64_t at) { return counted[at]; });
}

void BatchBuilder::placeTokenTypes(std::span<const int32_t> types, Seat seat) {
  place(tokenTypes, std::ssize(types), seat,
        [&](int64_t at) { return types[at]; });
}

void BatchBuilder::placeLength(int64_t length, int64_t columns, Seat seat) {
  place(isLong, columns, seat,
        [&](int64_t) { return length > shape.shortLength; });
}

void BatchBuilder::placeTargets(std::span<const int32_t> labels, float weight,
                                Seat seat, const TargetSource &source) {
  std::span<const int64_t> columns = cursor.columns();
  int64_t shared = std::max<int64_t>(seat.begin - seat.column, 0);
  // A shared prefix has a run of columns for each sequence that it comes from.
  for (int64_t start = 0, end = 1; start < shared; ++end) {
    if (end < shared && columns[end] == columns[end - 1] + 1)
      continue;
    placeRun({labels.subspan(start, end - start), seat.row, columns[start],
              source.after(start)},
             weight, seat.slot);
    start = end;
  }
  placeRun({labels.subspan(shared), seat.row, seat.column + shared,
            source.after(shared)},
           weight, seat.slot);
}

void BatchBuilder::placeRun(const TargetRun &run, float weight, int64_t slot) {
  runs.push_back(run);
  if (!targetLabels.hasRow(run.row))
    return;
  slot += (run.row - targetLabels.firstRow) * shape.rowLength;
  auto [begin, end] = targetLabels.clip(run.column, std::ssize(run.labels));
  for (int64_t column = begin; column < end; ++column) {
    int32_t label = run.labels[column - run.column];
    if (label == ignoredLabel)
      continue;
    TargetSource source = run.source.after(column - run.column);
    int64_t position = targetLabels.index(run.row, column);
    if (int32_t earlier = targetAt[position]; earlier >= 0) {
      float sum = std::bit_cast<float>(targetWeights.values[earlier]) + weight;
      targetWeights.values[earlier] = std::bit_cast<int32_t>(sum);
      lossInputs.merge(source, earlier, position, weight / sum);
      continue;
    }
    targetAt[position] = static_cast<int32_t>(targetCount);
    targetPositions.values[targetCount] = static_cast<int32_t>(position);
    targetLabels.values[targetCount] = label;
    targetWeights.values[targetCount] = std::bit_cast<int32_t>(weight);
    targetSlots.values[targetCount] = static_cast<int32_t>(slot);
    lossInputs.place(source, targetCount, position);
    ++targetCount;
  }
}

void BatchBuilder::placeAnswerRank(int64_t rank, int64_t columns, Seat seat) {
  place(answerRanks, columns, seat, [&](int64_t) { return rank; });
}

void BatchBuilder::placeRankings(int64_t answers, float weight,
                                 float rewardScale, Seat seat) {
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

static int64_t largestOf(std::span<const int32_t> ids) {
  uint32_t largest = 0;
  for (int32_t id : ids)
    largest = std::max(largest, static_cast<uint32_t>(id));
  return largest;
}

/// Opening a store reads none of its tokens, so they are checked here, before
/// they index a table on the device.
void BatchBuilder::checkIds() const {
  int64_t token = largestOf(tokens.values);
  if (shape.task.traits.labelsAreTokens)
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
            rows[row], shape.task, window,
            mask.values.subspan((row - mask.firstRow) * maskSize, maskSize));
    Seat seat{row, 0, 0};
    cursor = {};
    for (const Sequence &sequence : rows[row]) {
      cursor.enter(sequence);
      seat = {row, cursor.begin() - sequence.shared, seat.slot, cursor.begin(),
              cursor.end()};
      place(noise, sequence.length(), seat,
            [&, random = Random(sequence.seed)](int64_t at) {
              return random.bits(sequence.start + at);
            });
      shape.task.place(sequence, seat, weight, *this);
      seat.slot += sequence.slots();
    }
    place(isToken, cursor.end(), {row, 0, 0}, [](int64_t) { return 1; });
    place(rowWeights, 1, {row, 0, 0}, [&](int64_t) {
      DataCounts own = addUp(rows.subspan(row, 1));
      int64_t terms = rankings.values.empty() ? own.targets : own.pairs;
      return std::bit_cast<int32_t>(static_cast<float>(terms) * weight);
    });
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
