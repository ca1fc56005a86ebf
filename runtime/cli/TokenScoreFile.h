// The file of `sprun eval --token-scores`: the input's records, with what the
// model thinks of their labels.

#ifndef SPRUN_CLI_TOKENSCOREFILE_H
#define SPRUN_CLI_TOKENSCOREFILE_H

#include "data/BatchShape.h"
#include "options/CommandOptions.h"
#include "support/Files.h"

namespace sprun {

class TokenScoreFile {
public:
  /// Refuses options that go with the file if it is not asked for, or if the
  /// plan cannot fill it.
  static void check(const EvalOptions &options, const BatchShape &shape);

  explicit TokenScoreFile(const EvalOptions &options);

  /// Writes those of `scores` that it has not yet, and frees their tokens'
  /// scores.
  void write(std::span<RecordScore> scores);
  /// A regular file appears under its name only now.
  void finish() { file.finish(); }

private:
  std::string format(const RecordScore &score) const;

  std::string logProbsKey;
  int64_t topK;
  GrowingFile file;
  size_t written = 0;
};

} // namespace sprun

#endif // SPRUN_CLI_TOKENSCOREFILE_H
