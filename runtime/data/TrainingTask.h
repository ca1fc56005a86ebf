// How a task's records are read, cut to a row's length and laid out in a row.
// Each task is a file in data/tasks. Nothing outside data/ tells them apart.

#ifndef SPRUN_DATA_TRAININGTASK_H
#define SPRUN_DATA_TRAININGTASK_H

#include "data/Dataset.h"
#include "plan/TrainingContract.h"

#include <map>
#include <optional>
#include <string_view>
#include <vector>

namespace sprun {

class BatchBuilder;
class JsonRecord;
class StoreShard;
struct DataCounts;
struct PackingRules;
struct RecordRules;
struct Seat;
struct Sequence;
struct StoredRecords;

using NamedSettings = std::map<std::string, double, std::less<>>;

/// The numbers in a loss that a run chooses, and that reach the device with
/// each micro-batch.
struct LossSettings {
  double valueOr(std::string_view name, double fallback) const {
    auto found = given.find(name);
    return found == given.end() ? fallback : found->second;
  }

  /// DPO's.
  double beta = 0.1;
  /// Those that replace the defaults of the plan's settings.
  NamedSettings given;
  /// How many of the likeliest tokens an evaluation finds for each target.
  int64_t topK = 0;
};

struct LikelyToken {
  float logProb;
  int32_t id;
};

/// What an evaluation found for one record.
struct RecordScore {
  int64_t targets = 0;
  /// For each of the plan's scores, the values in the record's slots: one for
  /// each piece of a document, or for each answer.
  std::map<std::string, std::vector<float>, std::less<>> slots;

  // The rest is filled only where tokens are scored.

  /// Where the record is, for as long as its batch exists.
  const Dataset *dataset = nullptr;
  int64_t index = 0;
  /// For each of the record's tokens, or 0 where it was no target.
  std::vector<float> logProbs;
  /// The tokens that were targets, in no order, and the K likeliest for each.
  std::vector<int64_t> scored;
  std::vector<LikelyToken> likeliest;
};

class TrainingTask {
public:
  struct Traits {
    /// The value of --task.
    std::string_view name;
    /// The "task" in the manifest of a token store that it reads.
    std::string_view storeKind;
    /// The plan's score that `formatScore` needs.
    std::string_view score;
    /// Whether it fills the input with the role Rankings.
    bool ranksAnswers = false;
    /// False where labels are classes.
    bool labelsAreTokens = true;
    /// Whether a record with no labels gets them by random masking.
    bool masksTokens = false;
    bool usesBeta = false;
    /// Whether its records have values that spdata cannot make.
    bool needsFields = false;
    /// These two stand in for what a plan of format 1 does not declare.
    bool isCausal = true;
    Head head = Head::NextToken;
    /// The default of --share-prefixes.
    bool sharesPrefixes = false;
  };

  explicit TrainingTask(Traits traits) : traits(traits) {}
  virtual ~TrainingTask() = default;

  /// The record lasts until `line` parses another.
  virtual Record parse(JsonRecord &line, const RecordRules &rules) const = 0;

  virtual StoredRecords readShard(const StoreShard &shard) const = 0;
  /// False for a stored record that spdata cannot have written.
  virtual bool isWellFormed(const Record &record) const = 0;
  /// Why a well-formed stored record does not suit the plan, if it does not.
  virtual std::optional<std::string>
  findMisfit(const Record &record, const RecordRules &rules) const {
    return std::nullopt;
  }

  /// Turns a record into sequences that each fit in a row, and adds them to
  /// `counts`. It also appends them to `sequences`, unless that is null.
  virtual void cut(const PackingRules &rules, const Dataset &dataset,
                   int64_t index, DataCounts &counts,
                   std::vector<Sequence> *sequences) const = 0;

  /// Writes a sequence's tokens and targets into a micro-batch. `weight` is
  /// that of each term of the loss.
  virtual void place(const Sequence &sequence, Seat seat, float weight,
                     BatchBuilder &batch) const = 0;
  /// How many of a sequence's `tokens` come before its answers in the row.
  virtual int64_t sharedLength(const Sequence &sequence) const;

  /// A sequence made of `ids`, for self-tests and timing. Nothing if they are
  /// too few.
  virtual std::optional<Sequence> makeExample(std::span<const int32_t> ids,
                                              uint64_t seed) const = 0;

  /// The record's line in the file of --scores.
  virtual std::string formatScore(const RecordScore &score) const = 0;

  const Traits traits;
};

/// Null if there is no task of that name.
const TrainingTask *findTask(std::string_view name);
/// Next-token prediction, in which every token of plain text has a label.
const TrainingTask &defaultTask();

} // namespace sprun

#endif // SPRUN_DATA_TRAININGTASK_H
