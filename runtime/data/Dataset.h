// Records that can be reached by their number.

#ifndef SPRUN_DATA_DATASET_H
#define SPRUN_DATA_DATASET_H

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>

namespace sprun {

constexpr int32_t ignoredLabel = -100;

/// FlashMask's startend_row_indices: `width` bounds for each token, counted
/// from the record's start. With none, it is plain causal or sees all of
/// itself.
struct RecordMask {
  std::span<const int32_t> bounds;
  int32_t width = 0;
  bool isCausal = true;

  bool isForm() const {
    return width == 0 || width == 2 || width == (isCausal ? 1 : 4);
  }
};

/// Making one reads a dataset's index, and none of its tokens.
struct Record {
  /// Where there are answers, the prompt.
  std::span<const int32_t> tokens;
  /// Aligned with the tokens, or just one for a record's class. Empty for plain
  /// text, which is its own labels.
  std::span<const int32_t> labels;
  /// How many of its tokens have a next token to predict.
  int64_t targets = 0;
  RecordMask mask;
  /// The answers' tokens, joined, the best first.
  std::span<const int32_t> answers, answerLengths;
  /// Aligned with the tokens, or empty if all are 0.
  std::span<const int32_t> tokenTypes;
  /// Its values for the plan's fields, as RecordFields.h encodes them.
  std::span<const int32_t> fields;
};

inline int64_t countLabels(std::span<const int32_t> labels) {
  return std::ranges::count_if(
      labels, [](int32_t label) { return label != ignoredLabel; });
}

class Dataset {
public:
  virtual ~Dataset() = default;

  virtual int64_t size() const = 0;
  virtual Record at(int64_t index) const = 0;
  /// Names a record in a message: "train.jsonl:12".
  virtual std::string locate(int64_t index) const = 0;
  /// The line of JSON that a record was read from, if that was kept.
  virtual std::string_view lineOf(int64_t index) const { return {}; }
};

} // namespace sprun

#endif // SPRUN_DATA_DATASET_H
