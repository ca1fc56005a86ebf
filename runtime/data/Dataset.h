// Records that can be reached by their number.

#ifndef SPRUN_DATA_DATASET_H
#define SPRUN_DATA_DATASET_H

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>

namespace sprun {

constexpr int32_t ignoredLabel = -100;

/// Making one reads a dataset's index, and none of its tokens.
struct Record {
  std::span<const int32_t> tokens;
  /// Aligned with the tokens. Empty for plain text, which is its own labels.
  std::span<const int32_t> labels;
  /// How many of its tokens have a next token to predict.
  int64_t targets;
};

/// The targets in a run of labels, whose first is never predicted.
inline int64_t countTargets(std::span<const int32_t> labels) {
  return std::ranges::count_if(
      labels.subspan(1), [](int32_t label) { return label != ignoredLabel; });
}

class Dataset {
public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  virtual Record at(int64_t index) const = 0;
  /// Names a record in a message: "train.jsonl:12".
  virtual std::string locate(int64_t index) const = 0;
};

} // namespace sprun

#endif // SPRUN_DATA_DATASET_H
