// The values that a plan asks of each record by their keys, such as advantages.
// The runtime does not know what they mean.

#ifndef SPRUN_DATA_RECORDFIELDS_H
#define SPRUN_DATA_RECORDFIELDS_H

#include "data/TargetSource.h"
#include "plan/Plan.h"

namespace sprun {

/// One of a plan's inputs with the role Field or TargetField.
struct FieldSpec {
  std::string key;
  /// The most numbers for each target.
  int64_t width = 1;
  /// Token ids are below this. It is 0 for a field of real numbers.
  int64_t idLimit = 0;
  bool isOptional = false;
  /// A setting that needs an optional field unless it is 0.
  std::string neededBy;
  /// As the device holds them.
  int32_t fallback = 0, padding = 0;
  /// A stock loss is linear in it, so merged targets take the mean of theirs.
  bool isAveraged = false;
};

bool isField(const Input &input);
/// In the order of the plan's inputs.
std::vector<FieldSpec> listFieldSpecs(const Plan &plan);

/// Builds `Record::fields`. That is empty if the record has no field. Otherwise
/// it starts with a header for each of the plan's fields, and the values
/// follow.
class FieldEncoder {
public:
  FieldEncoder(std::vector<int32_t> &words, size_t fieldCount)
      : words(words), fieldCount(fieldCount) {}

  /// One number for all of the record's targets.
  void addConstant(size_t field, int32_t value);
  /// Returns room for the entries from `first` up to `end`, `width` numbers
  /// each, which lasts until the next call.
  std::span<int32_t> addEntries(size_t field, int64_t first, int64_t end,
                                int64_t width, int32_t padding);

private:
  std::vector<int32_t> &words;
  size_t fieldCount;
};

/// What the source's first label has for a field, or nothing if its record
/// lacks the field.
std::span<const int32_t> findField(const TargetSource &source, size_t field);

/// Whether the first labels of two sources have the same values, but for those
/// that can be averaged.
bool canMergeFields(std::span<const FieldSpec> fields, const TargetSource &one,
                    const TargetSource &other);

/// Random values for the required fields of a record with `entries` tokens, for
/// self-tests and timing.
std::vector<int32_t> makeRandomFields(std::span<const FieldSpec> fields,
                                      int64_t entries, uint64_t seed);

} // namespace sprun

#endif // SPRUN_DATA_RECORDFIELDS_H
