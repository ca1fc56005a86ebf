// --task dpo: an answer's reward is beta times its log-probability, less the
// reference model's.
//
// The prompt's last token predicts the first token of every answer, but a
// column has only one label. So each answer starts with its own copy of that
// token, and leaves out its own last token, which predicts nothing:
//
//   tokens   p0 p1 | p2 a0 a1 | p2 b0
//   labels         | a0 a1 a2 | b0 b1

#include "data/BatchBuilder.h"
#include "data/tasks/Preferences.h"
#include "data/tasks/Tasks.h"
#include "schema/Contract.h"

namespace sprun::tasks {
namespace {

class Dpo final : public PreferenceTask {
public:
  Dpo()
      : PreferenceTask({.name = "dpo",
                        .storeKind = "preference",
                        .score = outputs::rewards,
                        .ranksAnswers = true,
                        .usesBeta = true}) {}

  Record parse(JsonRecord &line, const RecordRules &rules) const override {
    Record record = PreferenceTask::parse(line, rules);
    if (record.tokens.empty())
      throw badInput(
          "prompt_ids is empty, so nothing predicts an answer's first token");
    return record;
  }

  std::optional<std::string>
  findMisfit(const Record &record, const RecordRules &rules) const override {
    if (record.tokens.empty())
      return "has no prompt, so nothing predicts an answer's first token";
    return std::nullopt;
  }

  int64_t sharedLength(const Sequence &group) const override {
    return std::ssize(group.tokens) - 1;
  }

private:
  int64_t countTargets(const Answer &answer) const override {
    return answer.length();
  }

  void placeAnswer(const Sequence &group, const Answer &answer, Seat seat,
                   float weight, const TargetSource &source,
                   BatchBuilder &batch) const override {
    int64_t shared = sharedLength(group);
    batch.placeTokens(group.tokens.last(1), shared, seat);
    batch.placeTokens(answer.body, shared + 1, seat.after(1));
    batch.placeTargets(answer.body, weight, seat, source);
    batch.placeTargets({&answer.last, 1}, weight,
                       seat.after(std::ssize(answer.body)), source);
  }

  float rewardScale(const LossSettings &loss) const override {
    return static_cast<float>(loss.beta);
  }
};

} // namespace

const TrainingTask &dpo() {
  static const Dpo task;
  return task;
}

} // namespace sprun::tasks
