#include "spcc/Pipeline/Driver.h"

#include "JobOptions.h"
#include "plan/PlanChecker.h"
#include "plan/PlanFile.h"
#include "spcc/Import/Import.h"
#include "spcc/Pipeline/Pipeline.h"
#include "spcc/Target/PlanWriter.h"
#include "spcc/Target/Report.h"
#include "support/Files.h"
#include "support/Hash.h"
#include "support/Text.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using sprun::badInput;
using sprun::ExitStatus;
using sprun::Options;

namespace spcc {
namespace {

/// MLIR's handler shows the offending line of a graph. An imported model has
/// no lines, so its diagnostics get the form of every other message.
class DiagnosticPrinter {
public:
  DiagnosticPrinter(llvm::SourceMgr &sources, MLIRContext &context)
      : withLines(sources, &context),
        withoutLines(&context, [](Diagnostic &diagnostic) {
          Location loc = diagnostic.getLocation();
          if (loc->findInstanceOf<FileLineColLoc>())
            return failure();
          llvm::errs() << "spcc: error: ";
          if (auto name = dyn_cast<NameLoc>(loc))
            llvm::errs() << name.getName().getValue() << ": ";
          llvm::errs() << diagnostic << "\n";
          return success();
        }) {}

private:
  SourceMgrDiagnosticHandler withLines;
  ScopedDiagnosticHandler withoutLines;
};

OwningOpRef<ModuleOp> readModel(const Options &options,
                                llvm::SourceMgr &sources,
                                MLIRContext &context) {
  std::string model = options.text("model");
  if (!model.ends_with(".mlir"))
    return importModel(context, options);
  std::string text = sprun::readFile(model);
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(
                                 sprun::asUtf8Text(text, model), model),
                             SMLoc());
  return parseSourceFile<ModuleOp>(sources, &context);
}

/// Refuses outputs that cannot be written before any work is done.
void checkOutputs(const Options &options) {
  if (options.given("emit")) {
    if (!llvm::is_contained(getStageNames(), options.text("emit")))
      throw badInput("{}: '{}' is no stage. The stages are {}.",
                     options.find("emit")->origin,
                     sprun::printable(options.text("emit")),
                     llvm::join(getStageNames(), ", "));
  } else if (!options.given("plan") && !options.given("report")) {
    throw badInput("there is nothing to write. Give -o FILE for the plan.");
  }
  if (options.given("report") && !options.text("report").ends_with(".json") &&
      !options.text("report").ends_with(".html"))
    throw badInput("{}: must name a *.json or *.html file",
                   options.find("report")->origin);
  for (const char *name : {"plan", "report"})
    if (options.given(name))
      sprun::checkWritable(options.text(name), {{options.text("model")}});
}

/// A job file's `plan` is no place for MLIR, so only -o counts.
void emitStage(ModuleOp module, const Options &options) {
  std::string text;
  llvm::raw_string_ostream(text) << *module << "\n";
  if (options.commandLine().contains("plan") && options.text("plan") != "-")
    sprun::writeFile(options.text("plan"), text);
  else
    llvm::outs() << text;
}

/// Returns null after a diagnostic.
OwningOpRef<ModuleOp> runPipeline(ModuleOp graph,
                                  const PipelineOptions &options,
                                  StringRef lastStage) {
  OwningOpRef<ModuleOp> module = graph.clone();
  PassManager passes(graph.getContext());
  buildPipeline(passes, options, lastStage);
  return failed(passes.run(*module)) ? nullptr : std::move(module);
}

/// The chosen one first. Empty after a diagnostic.
std::vector<Trial> choose(ModuleOp graph, const Request &request) {
  if (request.devices == 0 &&
      (!request.isRecomputeOpen || request.budget == INT64_MAX))
    return {{request.options}};
  // A fault of the graph's own is shown once, and is not taken for a bad
  // choice.
  if (!runPipeline(graph, request.options, "specialise"))
    return {};
  Search search(graph, request);
  if (request.devices == 0) {
    std::optional<Trial> trial = search.fit(request.options);
    return trial ? std::vector{*trial} : std::vector<Trial>();
  }
  std::vector<Trial> trials = search.searchMeshes();
  if (trials.empty() &&
      runPipeline(graph, request.options, getStageNames().back()))
    throw badInput("--mesh auto: no mesh of {} divides the row, the heads, the "
                   "MLP and the global batch",
                   sprun::formatCount(request.devices, "device"));
  return trials;
}

bool dependsOnOverlap(StringRef stage) {
  SmallVector<StringRef> names = getStageNames();
  return llvm::find(names, stage) >= llvm::find(names, "localise");
}

void refuseIfOverBudget(ModuleOp graph, const Report &report) {
  const Trial &chosen = report.trials.front();
  if (chosen.bytes <= report.request.budget)
    return;
  std::optional<Trial> nearest =
      Search(graph, report.request).findNearest(chosen.options);
  throw badInput(
      "{}\n{}", formatExcess(report),
      nearest ? fmt::format("The nearest options that fit, in {}, are:\n  {}",
                            sprun::formatBytes(nearest->bytes),
                            formatChoices(nearest->options))
              : "Nothing near fits. Give a smaller --seq-len or --micro-batch, "
                "or --lora-rank.");
}

void emitPlan(ModuleOp graph, ModuleOp module, const Options &options,
              const Request &request, std::vector<Trial> trials) {
  Trial &chosen = trials.front();
  PlanOptions recorded = recordOptions(options, chosen.options);
  // A graph has no config by which a resume could tell that it has changed.
  // Its text, unlike its printed form, is the same in every release.
  if (std::string model = options.text("model"); model.ends_with(".mlir"))
    recorded["graph-hash"] =
        sprun::formatHash(sprun::hashBytes(sprun::readFile(model)));
  sprun::Plan plan = buildPlan(module, recorded);
  sprun::checkPlan(plan, "the compiled plan");
  Trial assessed = assess(plan, chosen.options, request);
  std::tie(chosen.bytes, chosen.step) = std::tie(assessed.bytes, assessed.step);
  Report report(module, plan, request, std::move(trials));
  if (options.given("report"))
    sprun::writeFile(options.text("report"),
                     (options.text("report").ends_with(".html")
                          ? formatPage
                          : formatJson)(report));
  refuseIfOverBudget(graph, report);
  if (options.given("plan"))
    sprun::writeFile(options.text("plan"), sprun::encodePlan(plan));
  llvm::outs() << formatSummary(report);
}

} // namespace

ExitStatus compile(const Options &given) {
  if (!given.given("model"))
    throw badInput("give a MODEL to compile. See spcc --help.");
  checkOutputs(given);

  DialectRegistry registry;
  registerDialects(registry);
  MLIRContext context(registry, MLIRContext::Threading::DISABLED);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  DiagnosticPrinter printer(sources, context);
  OwningOpRef<ModuleOp> graph = readModel(given, sources, context);
  if (!graph)
    return ExitStatus::BadInput;

  Options options = addDerivedDefaults(exchangeDefaults(given, *graph));
  std::string lastStage = options.given("emit") ? options.text("emit")
                                                : getStageNames().back().str();
  // The imported graph is the same for every job, so it needs no --seq-len.
  if (lastStage == "graph") {
    emitStage(*graph, options);
    return ExitStatus::Done;
  }
  context.loadAllAvailableDialects();
  Request request = makeRequest(options);
  std::vector<Trial> trials = choose(*graph, request);
  if (trials.empty())
    return ExitStatus::BadInput;
  OwningOpRef<ModuleOp> module;
  if (request.devices == 0 && dependsOnOverlap(lastStage))
    trials.front() =
        Search(*graph, request).addOverlap(trials.front(), &module);
  if (!module || lastStage != getStageNames().back())
    module = runPipeline(*graph, trials.front().options, lastStage);
  if (!module)
    return ExitStatus::BadInput;
  if (options.given("emit"))
    emitStage(*module, options);
  else
    emitPlan(*graph, *module, options, request, std::move(trials));
  return ExitStatus::Done;
}

} // namespace spcc
