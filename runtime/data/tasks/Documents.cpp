#include "data/tasks/Documents.h"

#include "data/BatchBuilder.h"
#include "support/JsonLine.h"
#include "support/Text.h"

namespace sprun::tasks {

void refuseOwnMask(JsonRecord &line, bool isCausal) {
  if (line.has("startend_row_indices") ||
      (line.has("causal") && line.readMask(0).isCausal != isCausal))
    throw badInput("brings its own mask, which is for the task lm");
}

std::span<const int32_t> DocumentTask::readTokens(JsonRecord &line) {
  if (!line.has("input_ids"))
    throw line.lacks(
        "input_ids",
        line.has("prompt_ids")
            ? ". For preferences, compile with --task reward or --task dpo."
            : "");
  std::span<const int32_t> tokens = line.readIds("input_ids");
  if (tokens.empty())
    throw badInput("input_ids is empty");
  return tokens;
}

std::span<const int32_t> DocumentTask::readLabels(JsonRecord &line,
                                                  size_t length) {
  std::span<const int32_t> labels = line.readIds("labels");
  if (line.has("labels") && labels.size() != length)
    throw badInput("has {} input_ids and {} labels. Give a label for each "
                   "token, unshifted, with -100 to ignore one.",
                   length, labels.size());
  return labels;
}

Record DocumentTask::finishBidirectional(JsonRecord &line, Record record) {
  refuseOwnMask(line, /*isCausal=*/false);
  record.tokenTypes = line.readTokenTypes(record.tokens.size());
  return record;
}

bool DocumentTask::isWellFormed(const Record &record) const {
  size_t length = record.tokens.size();
  size_t labelCount = traits.labelsAreTokens ? length : 1;
  return (record.labels.empty() || record.labels.size() == labelCount) &&
         (record.tokenTypes.empty() || record.tokenTypes.size() == length) &&
         record.targets >= 0 && std::cmp_less(record.targets, length) &&
         record.mask.isForm() &&
         record.mask.bounds.size() == length * record.mask.width;
}

void DocumentTask::cut(const PackingRules &rules, const Dataset &dataset,
                       int64_t index, DataCounts &counts,
                       std::vector<Sequence> *sequences) const {
  Record record = dataset.at(index);
  int64_t length = std::ssize(record.tokens), kept = length;
  int64_t limit = std::min(rules.rowLength, rules.positions);
  if (length > limit) {
    checkMayCut(rules, dataset, index, length, length);
    // A class is of the whole record, so its pieces would have no label.
    LongRecords rule = rules.longRecords;
    bool splits = traits.labelsAreTokens &&
                  (rule == LongRecords::Split ||
                   (rule == LongRecords::Auto && record.labels.empty()));
    ++(splits ? counts.splitRecords : counts.truncatedRecords);
    kept = splits ? length : limit;
  }
  if (record.mask.width == 4 && std::min(length, limit) > rules.attentionWindow)
    throw badInput(
        "{}: has four bounds for each token, which leaves none for the "
        "model's sliding window of {}",
        dataset.locate(index), formatCount(rules.attentionWindow));
  if (rules.isRecurrent &&
      (record.mask.width > 0 || record.mask.isCausal != traits.isCausal))
    throw badInput("{}: brings its own mask, which the model's recurrent "
                   "layers cannot follow",
                   dataset.locate(index));
  if (traits.masksTokens && record.labels.empty()) {
    if (!rules.masking.token)
      throw badInput(
          "{}: has no labels, and the model has no tokenizer to name its "
          "mask token. Give --mask-token-id.",
          dataset.locate(index));
    ++counts.maskedRecords;
  }
  ++counts.records;
  counts.tokens += kept;
  counts.droppedTokens += length - kept;
  counts.longest = std::max(counts.longest, std::min(length, limit));

  for (int64_t start = 0; start < kept; start += limit) {
    int64_t size = std::min(limit, kept - start);
    Sequence piece{.tokens = record.tokens.subspan(start, size),
                   .mask = record.mask,
                   .start = start,
                   .source = {.fields = record.fields,
                              .entry = start,
                              .dataset = &dataset,
                              .index = index}};
    if (!record.tokenTypes.empty())
      piece.tokenTypes = record.tokenTypes.subspan(start, size);
    label(piece, record);
    counts.targets += piece.targets;
    if (sequences)
      sequences->push_back(std::move(piece));
  }
}

void DocumentTask::place(const Sequence &sequence, Seat seat, float weight,
                         BatchBuilder &batch) const {
  batch.placeTokens(sequence.tokens, /*position=*/0, seat);
  batch.placeLength(sequence.length(), sequence.length(), seat);
  batch.placeTokenTypes(sequence.tokenTypes, seat);
  batch.placeTargets(sequence.labels, weight, seat, sequence.sourceOf(0));
}

std::string DocumentTask::formatScore(const RecordScore &score) const {
  const std::vector<float> &losses = score.slots.find(traits.score)->second;
  double sum = std::accumulate(losses.begin(), losses.end(), 0.0);
  auto count = static_cast<double>(std::max<int64_t>(score.targets, 1));
  return formatJsonLine(
      {{"loss", jsonNumber(sum / count)}, {"labels", score.targets}});
}

} // namespace sprun::tasks
