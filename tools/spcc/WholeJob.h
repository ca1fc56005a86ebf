// spcc --train: the steps of a job before and after its compilation.

#ifndef SPCC_TOOLS_SPCC_WHOLEJOB_H
#define SPCC_TOOLS_SPCC_WHOLEJOB_H

#include "options/CommandOptions.h"
#include "support/Error.h"

namespace spcc {

class WholeJob {
public:
  /// Refuses a job that cannot be trained. A job file that names no plan or
  /// token store has them beside it, under its own name.
  WholeJob(const sprun::Arguments &arguments, sprun::CompileOptions &options);

  /// Runs spdata, if the job has inputs. That keeps a store that is up to date.
  sprun::ExitStatus tokenize() const;
  /// Becomes sprun.
  [[noreturn]] void train() const;

private:
  /// Whole command lines. The first may be empty.
  std::vector<std::string> tokenizing, training;
};

} // namespace spcc

#endif // SPCC_TOOLS_SPCC_WHOLEJOB_H
