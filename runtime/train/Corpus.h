// The data that an option names, opened.

#ifndef SPRUN_TRAIN_CORPUS_H
#define SPRUN_TRAIN_CORPUS_H

#include "data/Mixture.h"
#include "data/RecordStream.h"
#include "train/Job.h"

namespace sprun {

bool namesPipe(const Setting &data);

/// All ranks make every call together.
class Corpus {
public:
  /// Training data is shuffled, and may give the export its tokenizer.
  enum Use { Training, Evaluation };

  Corpus(Job &job, const Setting &setting, Use use);

  WindowSource &source() const;

  /// Tells these datasets from others. Not for a stream.
  uint64_t fingerprint() const { return recordsHash; }

  /// What there is to say of the datasets, a line each.
  std::vector<std::string> describe() const;
  /// Says how many bad records there have been so far.
  void reportSkipped() const;

private:
  std::shared_ptr<const Dataset> open(const std::string &path, Use use);

  Job &job;
  RecordRules recordRules;
  std::vector<std::string> paths, notes;
  std::unique_ptr<Mixture> mixture;
  std::unique_ptr<RecordStream> stream;
  uint64_t recordsHash = 0;
};

} // namespace sprun

#endif // SPRUN_TRAIN_CORPUS_H
