// Packs sequences into rows of a fixed length.

#ifndef SPRUN_DATA_PACKER_H
#define SPRUN_DATA_PACKER_H

#include "data/Dataset.h"
#include "data/Masking.h"
#include "data/RecordFields.h"
#include "data/TargetSource.h"
#include "data/TrainingTask.h"

#include <vector>

namespace sprun {

/// An answer to a prompt. Truncation shortens the body and keeps the last
/// token.
struct Answer {
  std::span<const int32_t> body;
  int32_t last;

  int64_t length() const { return std::ssize(body) + 1; }
};

/// A run of a record's tokens that the model sees as a document of its own, or
/// a prompt with its answers.
struct Sequence {
  std::span<const int32_t> tokens;
  /// What each token is to predict, from the first on. Labels are shifted here,
  /// so never across documents, and before any sharding.
  std::span<const int32_t> labels;
  int64_t targets;
  /// Its record's place in the epoch.
  int64_t record;
  /// The record's, and where in the record `tokens` starts.
  RecordMask mask;
  int64_t start = 0;
  std::vector<Answer> answers;
  /// How many answers share one copy of the prompt.
  uint32_t answersPerCopy = UINT32_MAX;
  std::span<const int32_t> tokenTypes;
  /// For dropout and masking. It differs for each record and each epoch.
  uint64_t seed = 0;
  /// How many of its first tokens lie in the columns of earlier sequences of
  /// its row. PrefixTrees.h describes the layout.
  int64_t shared = 0;
  /// That of its first label, or of its first answer.
  TargetSource source;

  TargetSource sourceOf(int64_t label) const {
    TargetSource own = source.after(label);
    own.record = record;
    return own;
  }

  /// Calls `body` with the answers that follow each copy of `tokens`.
  template <typename Body>
  void forEachCopy(Body body) const {
    std::span<const Answer> rest = answers;
    for (; rest.size() > answersPerCopy; rest = rest.subspan(answersPerCopy))
      body(rest.first(answersPerCopy));
    body(rest);
  }

  int64_t length() const {
    int64_t total = 0;
    forEachCopy([&](auto) { total += std::ssize(tokens); });
    for (const Answer &answer : answers)
      total += answer.length();
    return total;
  }
  /// How many columns of its row it takes.
  int64_t columns() const { return length() - (shared > 0 ? shared + 1 : 0); }
  /// How many entries of its row's scores it takes.
  int64_t slots() const { return std::max<int64_t>(std::ssize(answers), 1); }
  int64_t pairs() const {
    return std::ssize(answers) * (std::ssize(answers) - 1) / 2;
  }
  /// A record's own mask of four bounds uses both of a key's intervals, so no
  /// interval is left to hide the key from other documents in the row.
  bool needsOwnRow() const { return mask.width == 4; }
};

using Row = std::vector<Sequence>;

enum class LongRecords {
  /// Splits plain text, and truncates a record with labels.
  Auto,
  Split,
  Truncate,
  Refuse,
};

struct DataCounts {
  int64_t records = 0, tokens = 0, targets = 0, pairs = 0;
  int64_t splitRecords = 0, truncatedRecords = 0, droppedTokens = 0;
  /// Records whose labels are drawn only when they are used.
  int64_t maskedRecords = 0;
  /// The most positions that a document takes.
  int64_t longest = 0;
  /// The tokens that take no column, thanks to shared prefixes. It is known
  /// only once the rows are packed.
  int64_t savedTokens = 0;

  int64_t computedTokens() const { return tokens - savedTokens; }

  DataCounts &operator+=(const DataCounts &other);

  std::string describe() const;
};

/// The tokens, targets and pairs in rows.
DataCounts addUp(std::span<const Row> rows);

struct PackingRules {
  int64_t rowLength;
  LongRecords longRecords = LongRecords::Auto;
  int64_t windowRecords = 8192;
  const TrainingTask *task = &defaultTask();
  /// The size of the model's table of positions, and its narrowest window.
  int64_t positions = INT32_MAX, attentionWindow = INT32_MAX;
  /// As in BatchShape.
  int64_t shortLength = INT32_MAX;
  bool isRecurrent = false;
  Masking masking;
  /// Whether sequences with a common start have its tokens in the row once.
  bool sharesPrefixes = false;
  /// Whether equal targets on a shared token may become one with their summed
  /// weight. A record then has no loss of its own.
  bool mergesTargets = false;
  /// All the model's sliding windows.
  std::vector<int64_t> attentionWindows;
  std::vector<FieldSpec> fields;

  bool buildsTrees() const { return sharesPrefixes && !isRecurrent; }
};

/// Throws if the rules refuse long records. `length` is what the record needs
/// of a row, and `positions` is the length of its longest document.
void checkMayCut(const PackingRules &rules, const Dataset &dataset,
                 int64_t index, int64_t length, int64_t positions);

/// Collects a window of records, and packs it by best fit, longest first. A
/// tree of shared prefixes is packed as one item.
class Packer {
public:
  explicit Packer(const PackingRules &rules) : rules(rules) {}

  /// Adds to `counts` what becomes of a record, and keeps nothing.
  static void count(const PackingRules &rules, const Dataset &dataset,
                    int64_t index, DataCounts &counts);

  /// A window needs its count of records, and also enough tokens for many rows,
  /// so that its partly empty last row wastes little.
  static bool isFull(const PackingRules &rules, const DataCounts &counts);

  void add(const Dataset &dataset, int64_t index, int64_t place);

  const DataCounts &counts() const { return added; }
  std::vector<Row> pack();

private:
  PackingRules rules;
  std::vector<Sequence> sequences;
  DataCounts added;
};

} // namespace sprun

#endif // SPRUN_DATA_PACKER_H
