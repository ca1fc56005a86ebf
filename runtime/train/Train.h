#ifndef SPRUN_TRAIN_TRAIN_H
#define SPRUN_TRAIN_TRAIN_H

#include "train/Job.h"

namespace sprun {

/// Throws what `runTrain` would for bad input, and does no more.
void checkTrain(Job &job);

/// `sprun train`.
ExitStatus runTrain(Job &job);

} // namespace sprun

#endif // SPRUN_TRAIN_TRAIN_H
