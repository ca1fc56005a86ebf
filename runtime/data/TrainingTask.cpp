#include "data/TrainingTask.h"

#include "data/Packer.h"
#include "data/tasks/Tasks.h"

namespace sprun {

int64_t TrainingTask::sharedLength(const Sequence &sequence) const {
  return std::ssize(sequence.tokens);
}

const TrainingTask *findTask(std::string_view name) {
  using namespace tasks;
  for (const TrainingTask *task :
       {&languageModel(), &maskedLanguageModel(), &classification(),
        &rewardModel(), &dpo(), &reinforcementLearning(), &distillation()})
    if (task->traits.name == name)
      return task;
  return nullptr;
}

const TrainingTask &defaultTask() { return tasks::languageModel(); }

} // namespace sprun
