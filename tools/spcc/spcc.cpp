// spcc's command line: it parses the options, calls the compiler, and writes
// and prints what comes back.

#include "WholeJob.h"
#include "plan/PlanFile.h"
#include "spcc/Pipeline/Driver.h"
#include "spcc/Target/Report.h"

using namespace sprun;

namespace {

/// Refuses outputs that cannot be written, before any time goes into compiling.
void checkOutputs(const CompileOptions &options) {
  if (!options.emit && !options.plan && !options.report)
    throw badInput("there is nothing to write. Give -o FILE for the plan.");
  if (options.report && !options.report.text().ends_with(".json") &&
      !options.report.text().ends_with(".html"))
    throw badInput("{}: must name a *.json or *.html file",
                   options.report.origin());
  for (const auto *output : {&options.plan, &options.report})
    if (*output)
      checkWritable(**output, {{*options.model}});
}

void printDiagnostics(const spcc::Compilation &result) {
  for (const auto &[text, hasSourceLocation] : result.diagnostics) {
    if (hasSourceLocation)
      fmt::print(stderr, "{}", text);
    else
      printError("spcc", {result.status, text});
  }
  for (const std::string &warning : result.warnings)
    fmt::print(stderr, "spcc: warning: {}\n", warning);
}

/// Only -o redirects the MLIR, which must not overwrite a job file's plan.
void writeMlir(const CompileOptions &options, const std::string &mlir) {
  if (options.plan.isOnCommandLine() && *options.plan != "-")
    writeFile(*options.plan, mlir);
  else
    llvm::outs() << mlir;
}

/// Under --train, a plan that is up to date keeps its file.
void writePlan(const CompileOptions &options, const Plan &plan) {
  std::string bytes = encodePlan(plan);
  if (!*options.train || !is_regular_file(*options.plan) ||
      readFile(*options.plan) != bytes)
    writeFile(*options.plan, bytes);
}

ExitStatus compileAndWrite(const CompileOptions &options) {
  if (!options.model)
    throw badInput("give a MODEL to compile. See spcc --help.");
  checkOutputs(options);
  spcc::Compilation result = spcc::compile(options);
  printDiagnostics(result);
  if (result.report && options.report)
    writeFile(*options.report,
              options.report.text().ends_with(".html")
                  ? spcc::formatPage(*result.report, *options.model)
                  : spcc::formatJson(*result.report));
  if (result.status != ExitStatus::Done)
    return result.status;

  if (options.emit) {
    writeMlir(options, result.mlir);
    return ExitStatus::Done;
  }
  if (options.plan)
    writePlan(options, *result.plan);
  llvm::outs() << spcc::formatSummary(*result.report);
  return ExitStatus::Done;
}

/// Compiling is quick, so it goes first: a job that cannot fit is refused
/// before its data is tokenized.
ExitStatus run(const Arguments &arguments) {
  auto options = readOptions<CompileOptions>(arguments);
  if (!*options.train) {
    if (!arguments.jobNotice.empty())
      fmt::print(stderr, "spcc: note: {}\n", arguments.jobNotice);
    return compileAndWrite(options);
  }
  spcc::WholeJob job(arguments, options);
  if (ExitStatus status = compileAndWrite(options); status != ExitStatus::Done)
    return status;
  llvm::outs().flush();
  if (ExitStatus status = job.tokenize(); status != ExitStatus::Done)
    return status;
  job.train();
}

} // namespace

int main(int argc, char **argv) {
  return runMain("spcc", [&] {
    std::optional<Arguments> arguments = parseCompilerArguments(argc, argv);
    return arguments ? run(*arguments) : ExitStatus::Done;
  });
}
