#ifndef SPRUN_TRAIN_EVALUATE_H
#define SPRUN_TRAIN_EVALUATE_H

#include "train/Job.h"

namespace sprun {

/// Returns the loss and the counts as the fields of a JSON object, without its
/// braces. If `recordLosses` is given, the root adds each record's sum to it.
std::string evaluate(Job &job, const Corpus &corpus,
                     std::vector<double> *recordLosses = nullptr);

/// Throws what `runEval` would for bad input, and does no more.
void checkEval(Job &job);

/// `sprun eval`.
void runEval(Job &job);

} // namespace sprun

#endif // SPRUN_TRAIN_EVALUATE_H
