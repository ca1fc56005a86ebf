// The options that give the settings of a plan's loss.

#ifndef SPRUN_TRAIN_LOSSOPTIONS_H
#define SPRUN_TRAIN_LOSSOPTIONS_H

#include "data/BatchShape.h"
#include "options/CommandOptions.h"

namespace sprun {

/// Refuses a value that no loss can have.
LossSettings chooseLossSettings(const DataOptions &options);

/// Refuses an option for a setting that the plan does not have.
void checkLossOptions(const DataOptions &options, const BatchShape &shape);

} // namespace sprun

#endif // SPRUN_TRAIN_LOSSOPTIONS_H
