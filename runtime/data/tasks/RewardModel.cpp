// --task reward: an answer's reward is the model's score at its last token.

#include "data/BatchBuilder.h"
#include "data/tasks/Preferences.h"
#include "data/tasks/Tasks.h"
#include "schema/Contract.h"

namespace sprun::tasks {
namespace {

class RewardModel final : public PreferenceTask {
public:
  RewardModel()
      : PreferenceTask({.name = "reward",
                        .storeKind = "preference",
                        .score = outputs::rewards,
                        .ranksAnswers = true,
                        .head = Head::LastToken}) {}

private:
  int64_t countTargets(const Answer &answer) const override { return 1; }

  void placeAnswer(const Sequence &group, const Answer &answer, Seat seat,
                   float weight, const TargetSource &source,
                   BatchBuilder &batch) const override {
    int64_t prompt = std::ssize(group.tokens), body = std::ssize(answer.body);
    batch.placeTokens(answer.body, prompt, seat);
    batch.placeTokens({&answer.last, 1}, prompt + body, seat.after(body));
    batch.placeTargets({&answer.last, 1}, weight, seat.after(body), source);
  }
};

} // namespace

const TrainingTask &rewardModel() {
  static const RewardModel task;
  return task;
}

} // namespace sprun::tasks
