// The datasets that --data or --eval-data names, opened and mixed.

#ifndef SPRUN_TRAIN_CORPUS_H
#define SPRUN_TRAIN_CORPUS_H

#include "data/BatchShape.h"
#include "data/Mixture.h"
#include "data/RecordStream.h"
#include "data/StoreOrigin.h"
#include "model/WeightSource.h"
#include "options/CommandOptions.h"
#include "support/Notify.h"

namespace sprun {

/// False for an option that was not given.
bool namesPipe(const AnyOption &paths);

/// A warning for each option that was given, and that the task does not use.
std::vector<std::string> listIgnoredOptions(const DataOptions &options,
                                            const BatchShape &shape);

/// All ranks construct one together, and read it together.
class Corpus {
public:
  enum Use {
    /// Shuffled by the seed. It may give the export its tokenizer.
    Training,
    Evaluation,
    /// Like Evaluation, but --streaming does not apply. A fault in a stream
    /// shows only when it is reached, which could be after all the training.
    Validation,
    /// Like Evaluation, for records that are written again with their scores.
    Scoring,
  };

  /// For training, this updates the tokenizer in `weights.files`. A resumed run
  /// says whether it has shared prefixes, which then is the option's default.
  Corpus(const Plan &plan, World &world, WeightSource &weights,
         const DataOptions &options, const AnyOption &data, Use use,
         uint64_t seed = 0, std::optional<bool> sharedBefore = std::nullopt);

  WindowSource &source() const;

  /// Tells these datasets from others. Not for a stream.
  uint64_t fingerprint() const { return recordsHash; }

  /// A summary, and for a mixture a line for each dataset.
  std::vector<std::string> describe() const;
  /// Says how many bad records there have been so far.
  void reportSkipped(const Notify &notify) const;
  /// On the root: token stores that are out of date, or that disagree on their
  /// tokenizer. `jobFile` is the run's, or empty.
  std::vector<std::string> listWarnings(const JobFile &jobFile) const;

private:
  std::shared_ptr<const Dataset> open(const std::string &path,
                                      ModelFiles &model, Use use);

  const Plan &plan;
  World &world;
  /// Whether spdata makes this data from the job file.
  bool isMadeByJobFile;
  bool hasTurnsApart = false;
  RecordRules recordRules;
  std::vector<std::string> paths, notes, warnings;
  /// The training store whose tokenizer the export has so far, or empty.
  std::string tokenizerSource;
  std::unique_ptr<Mixture> mixture;
  std::unique_ptr<RecordStream> stream;
  uint64_t recordsHash = 0;
};

} // namespace sprun

#endif // SPRUN_TRAIN_CORPUS_H
