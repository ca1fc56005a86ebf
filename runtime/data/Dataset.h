// Records, and the sequences that they are cut into.

#ifndef SPRUN_DATA_DATASET_H
#define SPRUN_DATA_DATASET_H

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace sprun {

constexpr int32_t ignoredLabel = -100;

struct Record {
  std::span<const int32_t> tokens;
  /// Aligned with the tokens. Empty for plain text, which is its own labels.
  std::span<const int32_t> labels;
  /// Its line in the file, from 1.
  int64_t line;
};

class Dataset {
public:
  explicit Dataset(std::string name) : datasetName(std::move(name)) {}

  void add(const Record &record);

  /// For messages.
  const std::string &name() const { return datasetName; }
  int64_t size() const { return std::ssize(lines); }
  Record operator[](int64_t index) const;

private:
  std::string datasetName;
  std::vector<int32_t> tokens, labels;
  std::vector<size_t> tokenStarts = {0}, labelStarts = {0};
  std::vector<int64_t> lines;
};

/// A run of a record's tokens that the model sees as a document of its own.
struct Sequence {
  int64_t record;
  int64_t start;
  int64_t length;
  /// How many of its tokens have a next token to predict.
  int64_t targets;
};

/// What each token of the sequence, but its last, is to predict. Labels are
/// shifted here, so never across documents and before any sharding.
std::span<const int32_t> nextLabels(const Record &record,
                                    const Sequence &sequence);

enum class LongRecords {
  /// Splits plain text, and truncates a record with labels.
  Auto,
  Split,
  Truncate,
  Refuse,
};

struct Sequences {
  std::vector<Sequence> all;
  int64_t splitRecords = 0;
  int64_t truncatedRecords = 0;
  int64_t droppedTokens = 0;
};

Sequences cutToRows(const Dataset &dataset, int64_t rowLength,
                    LongRecords policy);

} // namespace sprun

#endif // SPRUN_DATA_DATASET_H
