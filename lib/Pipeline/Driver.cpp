#include "spcc/Pipeline/Driver.h"

#include "options/OptionValue.h"
#include "spcc/Import/Import.h"
#include "spcc/Pipeline/Pipeline.h"
#include "spcc/Target/PlanWriter.h"
#include "spcc/Target/Report.h"
#include "support/Files.h"
#include "support/Text.h"

#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassManager.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using sprun::badInput;
using sprun::ExitStatus;
using sprun::Options;
using sprun::Settings;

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

/// Refuses an option that the graph is past the point of. One written by hand
/// may leave its task open.
void checkImportOptions(const Options &given, const Settings &built) {
  for (std::string_view name : importOptions) {
    const sprun::Setting *asked = given.find(name);
    auto found = built.find(name);
    if (asked && found != built.end() && found->second.value != asked->value)
      throw badInput("{} is {}, but {} is the graph of the {} {}",
                     asked->origin, sprun::printable(asked->value),
                     given.text("model"), name,
                     sprun::printable(found->second.value));
    if (asked && found == built.end() && name.starts_with("rope"))
      throw badInput("{}: {} has its own rotary frequencies. Change those, or "
                     "compile the model's config.",
                     asked->origin, given.text("model"));
  }
}

/// `given`, with what it leaves open taken from the graph.
Options addGraphDefaults(const Options &given, ModuleOp module) {
  Settings built;
  if (auto defaults =
          module->getAttrOfType<DictionaryAttr>(graph::optionsAttrName)) {
    for (NamedAttribute entry : defaults) {
      std::string name = entry.getName().str();
      std::string origin = given.text("model") + ": " + sprun::printable(name);
      const sprun::OptionSpec *spec = sprun::findOption(name);
      auto value = dyn_cast<StringAttr>(entry.getValue());
      if (!spec || !spec->shapesPlan || !value)
        throw badInput("{}: is not an option of spcc's, with a string value",
                       origin);
      built[name] = sprun::makeSetting(*spec, {{value.str()}}, origin);
    }
  }
  if (given.text("model").ends_with(".mlir"))
    checkImportOptions(given, built);
  Settings settings = given.jobFile();
  settings.merge(built);
  return {given.command(), given.commandLine(), settings};
}

void recordGraphDefaults(const Options &options, ModuleOp module) {
  MLIRContext *context = module.getContext();
  NamedAttrList defaults;
  for (const sprun::OptionSpec &spec : sprun::optionTable())
    if (spec.shapesPlan && options.given(spec.name))
      defaults.append(spec.name,
                      StringAttr::get(context, options.text(spec.name)));
  module->setAttr(graph::optionsAttrName, defaults.getDictionary(context));
}

/// The defaults that depend on other options.
Options addDerivedDefaults(const Options &options) {
  Settings settings = options.jobFile();
  // Each tile reads and writes the output layer's whole gradient. A GPU's GEMM
  // is so fast that only a larger tile hides that.
  settings.try_emplace(
      "loss-tile",
      sprun::Setting{options.text("target") == "cpu" ? "1024" : "4096"});
  if (options.given("lora-rank"))
    settings.try_emplace("lora-alpha", sprun::Setting{std::to_string(
                                           2 * options.integer("lora-rank"))});
  else if (options.given("lora-alpha"))
    throw badInput("{} needs --lora-rank", options.find("lora-alpha")->origin);
  return {options.command(), options.commandLine(), settings};
}

PipelineOptions getPipelineOptions(const Options &options) {
  sprun::MeshDegrees mesh = sprun::parseMesh(options.text("mesh"), "--mesh");
  PipelineOptions pipeline{
      .job = {.seqLen = options.integer("seq-len"),
              .microBatch = options.integer("micro-batch"),
              .bf16 = options.text("dtype") == "bf16",
              .dp = mesh.dp,
              .sp = mesh.sp,
              .tp = mesh.tp},
      .lowering = {.lossTile = options.integer("loss-tile"),
                   .target = options.text("target")}};
  // As in PEFT, a head that replaces the language model's is trained in full.
  if (options.given("lora-rank"))
    pipeline.adapters = {.rank = options.integer("lora-rank"),
                         .alpha = options.real("lora-alpha"),
                         .trainsHead = options.text("task") == "reward" ||
                                       options.text("task") == "classify"};
  if (!pipeline.job.bf16 && options.text("target") != "cpu")
    throw badInput("{}: f32 is for --target cpu. GPUs compute in bf16, with "
                   "sums and weights in f32.",
                   options.find("dtype")->origin);
  constexpr int64_t maxTokens = int64_t{1} << 28;
  if (pipeline.job.seqLen * pipeline.job.microBatch > maxTokens)
    throw badInput("--seq-len times --micro-batch must be at most {}",
                   sprun::formatCount(maxTokens));
  return pipeline;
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
  if (options.given("report") && !options.text("report").ends_with(".json"))
    throw badInput("{}: must name a *.json file",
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

void emitPlan(ModuleOp module, const Options &options) {
  Report report = buildReport(module);
  if (options.given("report"))
    sprun::writeFile(options.text("report"), formatJson(report));
  if (options.given("memory") && report.deviceBytes > options.integer("memory"))
    throw badInput("the plan needs {} per device, over --memory {}: {}. Use "
                   "more devices, or a smaller --seq-len or --micro-batch.",
                   sprun::formatBytes(report.deviceBytes),
                   sprun::formatBytes(options.integer("memory")),
                   formatMemory(report));

  PlanOptions recorded;
  for (const sprun::OptionSpec &spec : sprun::optionTable())
    if (spec.shapesPlan && (options.given(spec.name) || !spec.fallback.empty()))
      recorded.emplace(spec.name, options.text(spec.name));
  if (options.given("plan"))
    sprun::writeFile(options.text("plan"), writePlan(module, recorded));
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
  OwningOpRef<ModuleOp> module = readModel(given, sources, context);
  if (!module)
    return ExitStatus::BadInput;

  Options options = addGraphDefaults(given, *module);
  recordGraphDefaults(options, *module);
  options = addDerivedDefaults(options);
  std::string lastStage = options.given("emit") ? options.text("emit")
                                                : getStageNames().back().str();
  // The imported graph is the same for every job, so it needs no --seq-len.
  if (lastStage != "graph") {
    PassManager passes(&context);
    buildPipeline(passes, getPipelineOptions(options), lastStage);
    if (failed(passes.run(*module)))
      return ExitStatus::BadInput;
  }
  if (options.given("emit"))
    emitStage(*module, options);
  else
    emitPlan(*module, options);
  return ExitStatus::Done;
}

} // namespace spcc
