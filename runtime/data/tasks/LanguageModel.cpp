// --task lm, rl and distill: each token predicts the next. They differ only in
// their plans' losses, and in the fields that those read.

#include "data/StoreShard.h"
#include "data/tasks/Documents.h"
#include "data/tasks/Tasks.h"
#include "schema/Contract.h"

namespace sprun::tasks {
namespace {

class LanguageModel final : public DocumentTask {
public:
  LanguageModel(std::string_view name, bool needsFields,
                bool sharesPrefixes = false)
      : DocumentTask({.name = name,
                      .storeKind = "lm",
                      .score = outputs::slotLosses,
                      .needsFields = needsFields,
                      .sharesPrefixes = sharesPrefixes}) {}

  Record parse(JsonRecord &line, const RecordRules &rules) const override {
    Record record{readTokens(line)};
    size_t length = record.tokens.size();
    record.labels = readLabels(line, length);
    // GPT-2 would add their embeddings, and other decoders take none.
    if (std::ranges::any_of(line.readTokenTypes(length), std::identity()))
      throw badInput("has token_type_ids other than 0, which are for the tasks "
                     "mlm and classify");
    record.mask = line.readMask(length);
    return record;
  }

  StoredRecords readShard(const StoreShard &shard) const override {
    StoredRecords stored{.tokens = shard.readLists("input_ids"),
                         .labels = shard.readLists("labels"),
                         .targets = shard.readNumbers("targets")};
    if (shard.has("causal")) {
      stored.bounds = shard.readLists("startend_row_indices");
      stored.causal = shard.readNumbers("causal");
    }
    return stored;
  }

  std::optional<Sequence> makeExample(std::span<const int32_t> ids,
                                      uint64_t seed) const override {
    return Sequence{.tokens = ids,
                    .labels = ids.subspan(1),
                    .targets = std::ssize(ids) - 1,
                    .seed = seed};
  }

private:
  void label(Sequence &piece, const Record &record) const override {
    bool isText = record.labels.empty();
    int64_t size = std::ssize(piece.tokens);
    piece.labels = (isText ? record.tokens : record.labels)
                       .subspan(piece.start + 1, size - 1);
    piece.source.entry = piece.start + 1;
    // Counting reads the labels from the disk, so it is the last resort.
    piece.targets = size == std::ssize(record.tokens) ? record.targets
                    : isText ? size - 1
                             : countLabels(piece.labels);
  }
};

} // namespace

const TrainingTask &languageModel() {
  static const LanguageModel task("lm", /*needsFields=*/false);
  return task;
}

const TrainingTask &reinforcementLearning() {
  static const LanguageModel task("rl", /*needsFields=*/true,
                                  /*sharesPrefixes=*/true);
  return task;
}

const TrainingTask &distillation() {
  static const LanguageModel task("distill", /*needsFields=*/true);
  return task;
}

} // namespace sprun::tasks
