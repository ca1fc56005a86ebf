// One line of JSON Lines, from which a task reads a record.

#ifndef SPRUN_DATA_JSONRECORD_H
#define SPRUN_DATA_JSONRECORD_H

#include "data/BatchShape.h"
#include "support/Error.h"

#include <memory>

namespace sprun {

struct RecordRules {
  /// Token ids must be below this.
  int64_t vocabulary;
  bool skipsBadRecords = false;
  /// The model whose tokenizer to suggest for raw text.
  std::string model;
  const TrainingTask *task = &defaultTask();
  /// A record's class and its token types must be below these.
  int64_t classes = INT32_MAX, tokenTypes = INT32_MAX;
  std::vector<FieldSpec> fields;
  /// The value of each of the plan's settings.
  NamedSettings settings;
  /// The records are read for their log-probabilities. They may then lack the
  /// fields that the loss needs, and have those of another loss.
  bool onlyScores = false;
  /// Whether a dataset keeps each record's line.
  bool keepsLines = false;
};

/// What a plan asks of records, under a run's settings.
RecordRules makeRecordRules(const BatchShape &shape, const LossSettings &loss);

/// A list whose entries are each a number or a list of numbers.
struct NumberLists {
  size_t size() const { return ends.size(); }
  /// NaN stands for any value that is no number.
  std::span<const double> operator[](size_t entry) const {
    return std::span(numbers)
        .first(ends[entry])
        .subspan(entry > 0 ? ends[entry - 1] : 0);
  }

  std::vector<double> numbers;
  std::vector<size_t> ends;
};

/// What it returns lasts until the next `parse`. A key whose value is null
/// counts as absent. Its errors name no file or line: the caller adds those.
class JsonRecord {
public:
  virtual ~JsonRecord() = default;

  virtual void parse(std::string_view line) = 0;

  virtual std::vector<std::string_view> listKeys() const = 0;
  virtual bool has(std::string_view key) const = 0;
  /// The value of a key that is present, shortened for a message.
  virtual std::string show(std::string_view key) const = 0;
  /// The same, for an entry of a list.
  virtual std::string showEntry(std::string_view key, size_t entry) const = 0;
  /// The error for a missing key, which lists the keys that are present.
  virtual Error lacks(std::string_view key,
                      std::string_view advice = "") const = 0;

  /// Nothing if the key is absent, or its value is no integer.
  virtual std::optional<int64_t> readInteger(std::string_view key) const = 0;
  /// These two take a key that is present, and give nothing if its value is no
  /// number, or no list.
  virtual std::optional<double> readReal(std::string_view key) const = 0;
  virtual std::optional<NumberLists>
  readNumberLists(std::string_view key) const = 0;
  /// A number or a flat list of them, with true and false as 1 and 0. Each may
  /// be in quotes. Empty for any other value.
  virtual std::vector<double> readNumbers(std::string_view key) const = 0;
  /// Token ids, or none if the key is absent. Only "labels" may have -100.
  virtual std::span<const int32_t> readIds(std::string_view key) = 0;
  /// A list of lists of token ids. `items` names the lists in a message.
  virtual std::vector<std::vector<int32_t>>
  readIdLists(std::string_view key, std::string_view items) const = 0;
  /// For a record of `length` tokens; empty if it has none.
  virtual std::span<const int32_t> readTokenTypes(size_t length) = 0;
  virtual RecordMask readMask(size_t length) = 0;

  /// An empty list for the caller to fill, one for each `name`.
  virtual std::vector<int32_t> &makeList(std::string_view name) = 0;
};

std::unique_ptr<JsonRecord> makeJsonRecord(const RecordRules &rules);

} // namespace sprun

#endif // SPRUN_DATA_JSONRECORD_H
