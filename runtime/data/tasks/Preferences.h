// What the tasks share whose record is a prompt with ranked answers. The
// answers follow one copy of the prompt in a row, and the mask hides them from
// each other.

#ifndef SPRUN_DATA_TASKS_PREFERENCES_H
#define SPRUN_DATA_TASKS_PREFERENCES_H

#include "data/JsonRecord.h"
#include "data/Packer.h"

namespace sprun::tasks {

class PreferenceTask : public TrainingTask {
public:
  using TrainingTask::TrainingTask;

  Record parse(JsonRecord &line, const RecordRules &rules) const override;
  StoredRecords readShard(const StoreShard &shard) const override;
  bool isWellFormed(const Record &record) const override;
  void cut(const PackingRules &rules, const Dataset &dataset, int64_t index,
           DataCounts &counts, std::vector<Sequence> *sequences) const override;
  void place(const Sequence &group, Seat seat, float weight,
             BatchBuilder &batch) const override;
  std::optional<Sequence> makeExample(std::span<const int32_t> ids,
                                      uint64_t seed) const override;
  std::string formatScore(const RecordScore &score) const override;

protected:
  virtual int64_t countTargets(const Answer &answer) const = 0;
  /// Fills the answer's `length()` columns from the seat on. Its targets have
  /// the weight of a pair.
  virtual void placeAnswer(const Sequence &group, const Answer &answer,
                           Seat seat, float weight, const TargetSource &source,
                           BatchBuilder &batch) const = 0;
  /// What turns an answer's score into its reward.
  virtual float rewardScale(const LossSettings &loss) const { return 1; }
};

} // namespace sprun::tasks

#endif // SPRUN_DATA_TASKS_PREFERENCES_H
