// The compiler as a library: from a job's options to a plan.

#ifndef SPCC_PIPELINE_DRIVER_H
#define SPCC_PIPELINE_DRIVER_H

#include "options/CommandOptions.h"
#include "plan/Plan.h"
#include "support/Error.h"

#include <memory>

namespace spcc {

struct Report;

struct Compilation {
  struct Diagnostic {
    std::string text;
    /// If so, the text has a C compiler's form, and ends with a newline:
    /// "model.mlir:3:8: error: ...", and then that line of the graph. Otherwise
    /// it is a bare message.
    bool hasSourceLocation = false;
  };

  sprun::ExitStatus status = sprun::ExitStatus::Done;
  /// Why the status is not Done.
  std::vector<Diagnostic> diagnostics;
  std::vector<std::string> warnings;

  /// Null after an error, and under the option `emit`.
  std::shared_ptr<const sprun::Plan> plan;
  /// Likewise, except that a job over its memory budget still has a report,
  /// which shows where the memory goes. See spcc/Target/Report.h.
  std::shared_ptr<const Report> report;
  /// The module after the stage that `emit` names.
  std::string mlir;
};

/// Reads the model, but prints nothing and writes no file: the options `plan`
/// and `report` say where the caller is to write. Errors are returned, not
/// thrown.
///
///   sprun::CompileOptions job;
///   job.model.set("config.json");
///   job.seqLen.set(4096);
///   job.mesh.set({.dp = 2, .tp = 4});
///   Compilation result = compile(job);
Compilation compile(const sprun::CompileOptions &job);

} // namespace spcc

#endif // SPCC_PIPELINE_DRIVER_H
