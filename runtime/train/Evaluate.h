#ifndef SPRUN_TRAIN_EVALUATE_H
#define SPRUN_TRAIN_EVALUATE_H

#include "train/LengthWarning.h"
#include "train/log/Progress.h"

namespace sprun {

/// Runs the forward pass over one epoch. If `scores` is given, the root fills
/// it with an entry for each record. All ranks call `onFinished` from time to
/// time, and at the end, with the count of records whose entries are whole. The
/// datasets of the newly finished ones exist until it returns.
Evaluation evaluate(Engine &engine, WindowSource &source, LengthWarning &length,
                    std::vector<RecordScore> *scores = nullptr,
                    const std::function<void(int64_t)> &onFinished = {});

} // namespace sprun

#endif // SPRUN_TRAIN_EVALUATE_H
