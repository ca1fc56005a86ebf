// One line of JSON as a record of token ids.

#ifndef SPRUN_DATA_RECORDPARSER_H
#define SPRUN_DATA_RECORDPARSER_H

#include "data/Dataset.h"
#include "plan/Objective.h"

#include <memory>

namespace sprun {

struct RecordRules {
  /// Token ids must be below this.
  int64_t vocabulary;
  bool skipsBadRecords = false;
  /// The model whose tokenizer to suggest for raw text.
  std::string model;
  Objective objective = Objective::NextToken;
  /// Likewise for a record's class, and for token types.
  int64_t classes = INT32_MAX, tokenTypes = INT32_MAX;
};

class RecordParser {
public:
  virtual ~RecordParser() = default;
  /// The record lasts until the next call. An error has no file or line yet.
  virtual Record parse(std::string_view line) = 0;
};

std::unique_ptr<RecordParser> makeRecordParser(const RecordRules &rules);

} // namespace sprun

#endif // SPRUN_DATA_RECORDPARSER_H
