#ifndef SPRUN_DATA_JSONLINES_H
#define SPRUN_DATA_JSONLINES_H

#include "data/JsonRecord.h"
#include "data/MemoryDataset.h"
#include "support/LineReader.h"

namespace sprun {

/// What to tell a user who gave sprun data that is not yet tokens.
std::string suggestTokenizing(const std::string &path,
                              const RecordRules &rules);

/// The record in a line that has been parsed, with its fields. It lasts until
/// `line` parses another.
Record parseRecord(JsonRecord &line, const RecordRules &rules);

/// Reads a record from each line that is not blank.
class JsonLinesReader {
public:
  JsonLinesReader(const std::string &path, RecordRules rules);

  /// Adds the next record. Returns false at the end.
  bool readInto(MemoryDataset &dataset);

  /// The bad records so far, and why the first was.
  int64_t skipped() const { return skippedCount; }
  const std::string &firstProblem() const { return problem; }

private:
  std::string path;
  RecordRules rules;
  LineReader lines;
  std::unique_ptr<JsonRecord> record;
  bool hasSeenTokens = false;
  int64_t skippedCount = 0;
  std::string problem;
};

} // namespace sprun

#endif // SPRUN_DATA_JSONLINES_H
