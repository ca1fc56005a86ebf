// The tasks. A new one is a file in this folder, a line here, and an entry in
// findTask.

#ifndef SPRUN_DATA_TASKS_TASKS_H
#define SPRUN_DATA_TASKS_TASKS_H

#include "data/TrainingTask.h"

namespace sprun::tasks {

const TrainingTask &languageModel();
const TrainingTask &maskedLanguageModel();
const TrainingTask &classification();
const TrainingTask &rewardModel();
const TrainingTask &dpo();
const TrainingTask &reinforcementLearning();
const TrainingTask &distillation();

} // namespace sprun::tasks

#endif // SPRUN_DATA_TASKS_TASKS_H
