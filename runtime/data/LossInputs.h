// The inputs of a micro-batch that a plan's loss declares: its fields and its
// settings.

#ifndef SPRUN_DATA_LOSSINPUTS_H
#define SPRUN_DATA_LOSSINPUTS_H

#include "data/RecordFields.h"
#include "data/TrainingTask.h"

namespace sprun {

class LossInputs {
public:
  static bool fills(const Input &input);

  explicit LossInputs(const Plan &plan) : specs(listFieldSpecs(plan)) {}

  /// Takes the memory of an input that it fills. Call it in the plan's order.
  void add(const Input &input, std::span<int32_t> values,
           const LossSettings &loss);
  /// Writes the settings, and the fields' values for records that lack them.
  void clear();
  /// Writes the fields of the source's first label. That is the `target`th in
  /// the rank's list, at the `position`th token of the rank's block.
  void place(const TargetSource &source, int64_t target, int64_t position);
  /// Merges that label into a target that has been placed, of whose weight it
  /// has the fraction `share`.
  void merge(const TargetSource &source, int64_t target, int64_t position,
             float share);

private:
  struct FieldInput {
    std::span<int32_t> values;
    bool isList;
  };

  std::vector<FieldSpec> specs;
  std::vector<FieldInput> fields;
  /// Each input, and what `clear` fills it with.
  std::vector<std::pair<std::span<int32_t>, int32_t>> defaults;
};

} // namespace sprun

#endif // SPRUN_DATA_LOSSINPUTS_H
