// A DPO export names the weights that it started from, so that an evaluation
// measures it against the same reference as its training did.

#ifndef SPRUN_CHECKPOINT_REFERENCE_H
#define SPRUN_CHECKPOINT_REFERENCE_H

#include "checkpoint/WeightSource.h"

namespace sprun {

constexpr std::string_view referenceFileName = "dpo_reference.json";

/// The contents of that file.
std::string describeReference(const WeightSource &reference);

/// Null unless `tuned` is such an export.
std::unique_ptr<WeightSource> openRecordedReference(const Plan &plan,
                                                    const WeightSource &tuned);

} // namespace sprun

#endif // SPRUN_CHECKPOINT_REFERENCE_H
