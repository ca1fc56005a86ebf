#include "spcc/Pipeline/Driver.h"

#include "AdapterOptions.h"
#include "JobOptions.h"
#include "LinkWarnings.h"
#include "plan/Candidates.h"
#include "plan/PlanChecker.h"
#include "spcc/Import/Import.h"
#include "spcc/Pipeline/Pipeline.h"
#include "spcc/Target/PlanWriter.h"
#include "spcc/Target/Report.h"
#include "support/Files.h"
#include "support/Hash.h"
#include "support/Json.h"
#include "support/Text.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/SourceMgr.h"

using namespace mlir;
using sprun::badInput;
using sprun::CompileOptions;
using sprun::ExitStatus;

namespace spcc {
namespace {

/// Collects MLIR's diagnostics while it lives. One in a written graph quotes
/// its line. An imported model has no lines, so there it names the layer.
class DiagnosticCollector {
public:
  DiagnosticCollector(llvm::SourceMgr &sources, MLIRContext &context,
                      Compilation &result)
      : quoter(sources, &context, quoted),
        handler(&context, [this, &result](Diagnostic &diagnostic) {
          if (diagnostic.getSeverity() == DiagnosticSeverity::Warning)
            result.warnings.push_back(nameLayer(diagnostic));
          else
            result.diagnostics.push_back(format(diagnostic));
        }) {}

private:
  struct Quoter : SourceMgrDiagnosticHandler {
    using SourceMgrDiagnosticHandler::emitDiagnostic;
    using SourceMgrDiagnosticHandler::SourceMgrDiagnosticHandler;
  };

  Compilation::Diagnostic format(Diagnostic &diagnostic) {
    Location loc = diagnostic.getLocation();
    if (loc->findInstanceOf<FileLineColLoc>()) {
      quoter.emitDiagnostic(diagnostic);
      return {std::exchange(text, {}), /*hasSourceLocation=*/true};
    }
    return {nameLayer(diagnostic)};
  }

  static std::string nameLayer(Diagnostic &diagnostic) {
    Location loc = diagnostic.getLocation();
    if (auto line = dyn_cast<FileLineColLoc>(loc))
      return fmt::format("{}:{}: {}", line.getFilename().str(), line.getLine(),
                         diagnostic.str());
    auto layer = dyn_cast<NameLoc>(loc);
    return (layer ? layer.getName().str() + ": " : "") + diagnostic.str();
  }

  std::string text;
  llvm::raw_string_ostream quoted{text};
  Quoter quoter;
  ScopedDiagnosticHandler handler;
};

/// A report, and everything that it refers to. The result shares ownership.
struct Products {
  MLIRContext context{MLIRContext::Threading::DISABLED};
  Request request;
  OwningOpRef<ModuleOp> graph, module;
  sprun::Plan plan;
  std::optional<Report> report;
};

/// Returns null after a diagnostic.
OwningOpRef<ModuleOp> readModel(const CompileOptions &options,
                                llvm::SourceMgr &sources,
                                MLIRContext &context) {
  const std::string &model = *options.model;
  if (!isGraphFile(model))
    return importModel(context, model, options);
  std::string text = sprun::readFile(model);
  sources.AddNewSourceBuffer(llvm::MemoryBuffer::getMemBufferCopy(
                                 sprun::asUtf8Text(text, model), model),
                             SMLoc());
  return parseSourceFile<ModuleOp>(sources, &context);
}

std::string chooseLastStage(const CompileOptions &options) {
  if (options.emit && !llvm::is_contained(getStageNames(), *options.emit))
    throw badInput("{}: '{}' is no stage. The stages are {}.",
                   options.emit.origin(), sprun::printable(*options.emit),
                   llvm::join(getStageNames(), ", "));
  return options.emit.valueOr(getStageNames().back().str());
}

std::string printModule(ModuleOp module) {
  std::string text;
  llvm::raw_string_ostream(text) << *module << "\n";
  return text;
}

/// Whether the options leave anything open that would change `lastStage`.
bool needsSearch(const Request &request, StringRef lastStage) {
  SmallVector<StringRef> names = getStageNames();
  return request.devices > 0 ||
         (request.isKeptGatheredOpen && request.options.zero == 3) ||
         (request.isRecomputeOpen && request.budget != INT64_MAX) ||
         (chooseOverlap(request.options, request) > 0 &&
          llvm::find(names, lastStage) >= llvm::find(names, "localise"));
}

/// Chooses what the user left open, and compiles that up to `lastStage`. The
/// choice is the first of `trials`. Returns null after a diagnostic.
OwningOpRef<ModuleOp> compileBest(ModuleOp graph, const Request &request,
                                  StringRef lastStage,
                                  std::vector<Trial> &trials) {
  auto run = [&](const PipelineOptions &options, StringRef stage) {
    return runStages(graph, options, request.hardware, stage);
  };
  if (!needsSearch(request, lastStage))
    return run(trials.emplace_back(request.options).options, lastStage);
  // The search hides its candidates' errors, so report the graph's own first.
  PipelineOptions plain = request.options;
  if (request.devices > 0)
    plain.job.ep = 1;
  if (!run(plain, "specialise"))
    return nullptr;

  SearchResult result = search(graph, request);
  trials = std::move(result.finalists);
  if (trials.empty()) {
    if (!result.fallback)
      throw badInput("--mesh auto: no mesh of {} divides the row, the heads, "
                     "the MLP and the global batch{}",
                     sprun::formatCount(request.devices, "device"),
                     request.options.job.ep > 1 ? ", and has room for --ep"
                                                : "");
    result.fallback->overlap = request.overlap.value_or(0);
    trials.push_back({*result.fallback});
  }
  const PipelineOptions &chosen = trials.front().options;
  if (!result.module || lastStage != getStageNames().back())
    return run(chosen, lastStage);
  // The search verifies nothing. The graph's stages are quick to run again.
  if (!run(chosen, "fuse") || failed(verify(*result.module)))
    return nullptr;
  return std::move(result.module);
}

/// Whether a graph is still what the importer makes of the model that it was
/// emitted from. It is not known to be if that model has gone.
bool isStockModel(ModuleOp graph, const CompileOptions &options) {
  auto model = graph->getAttrOfType<graph::ModelAttr>(graph::modelAttrName);
  if (!model || model.getSource().empty())
    return false;
  Silence silence(graph.getContext());
  OwningOpRef<ModuleOp> stock =
      importModel(*graph.getContext(), model.getSource().str(), options);
  return stock && OperationEquivalence::isRegionEquivalentTo(
                      &stock->getBodyRegion(), &graph.getBodyRegion(),
                      OperationEquivalence::IgnoreLocations);
}

void makePlanAndReport(ModuleOp graph, const CompileOptions &options,
                       std::vector<Trial> trials, Products &products) {
  ModuleOp module = *products.module;
  Trial &chosen = trials.front();
  PlanOptions recorded =
      recordOptions(options, products.request, chosen.options);
  if (isGraphFile(*options.model)) {
    // A graph has no config, so a resumed run detects an edit by this hash. It
    // is of the file's text, because the printed form may differ between
    // releases.
    recorded["graph-hash"] =
        sprun::formatHash(sprun::hashBytes(sprun::readFile(*options.model)));
    if (isStockModel(graph, options))
      recorded["graph-is-stock"] = "true";
  }
  products.plan = buildPlan(module, recorded, products.request.hardware);
  sprun::checkPlan(products.plan, "the compiled plan");
  Trial assessed = assess(module, chosen.options, products.request);
  assessed.withoutOverlap = chosen.withoutOverlap;
  chosen = assessed;
  products.report.emplace(graph, module, products.plan, products.request,
                          std::move(trials));
}

void refuseIfOverBudget(ModuleOp graph, const Report &report) {
  const Trial &chosen = report.trials.front();
  if (chosen.bytes > report.request.budget)
    throw badInput("{}\n{}", formatExcess(report),
                   advise(graph, report.request, chosen.options));
}

/// The runtime warns too, but only once it meets such a document.
void warnOfLongRows(ModuleOp graph, int64_t seqLen, Compilation &result) {
  auto model = graph->getAttrOfType<graph::ModelAttr>(graph::modelAttrName);
  if (int64_t trained = model ? model.getTrainedLength() : 0;
      trained > 0 && seqLen > trained)
    result.warnings.push_back(fmt::format(
        "a row has {}, and the model's rotary positions are made for {}. "
        "Shorter documents may share the row. For longer ones, extend the "
        "context with --rope-scaling.",
        sprun::formatCount(seqLen, "token"), sprun::formatCount(trained)));
}

/// With this key, transformers adds the routers' loss to a language model's.
void warnOfRouterLoss(ModuleOp graph, Compilation &result) {
  auto model = graph->getAttrOfType<graph::ModelAttr>(graph::modelAttrName);
  const std::string keys[] = {"output_router_logits",
                              "text_config.output_router_logits"};
  auto config = sprun::Json::parse(model ? std::string(model.getConfig()) : "",
                                   nullptr, /*allow_exceptions=*/false);
  if (const sprun::Json *value = sprun::findFirst(config, keys).value;
      value && *value == true)
    result.warnings.emplace_back("the config has output_router_logits, but the "
                                 "routers' load-balancing loss is off. "
                                 "Give --router-loss its factor, or 0.");
}

void warnOfUnusedWinners(const Hardware &hardware, const sprun::Plan &plan,
                         Compilation &result) {
  if (hardware.winners.empty())
    return;
  std::string file = sprun::printable(hardware.name);
  std::vector<std::string> unused =
      sprun::listUnusedWinners(hardware.winners, plan);
  if (hardware.target != plan.target)
    result.warnings.push_back(
        fmt::format("{}: its winners are for {}, so a plan for {} uses none",
                    file, hardware.target, plan.target));
  else if (!unused.empty())
    result.warnings.push_back(fmt::format(
        "{}: this plan has no launch for {} of its {}, such as '{}'. Run sprun "
        "measure on this plan to tune its own shapes.",
        file, unused.size(),
        sprun::formatCount(std::ssize(hardware.winners), "winner"),
        sprun::printable(unused.front())));
}

/// Fails after a diagnostic of MLIR's, and throws any other error.
LogicalResult compileInto(Compilation &result, CompileOptions options) {
  if (!options.model)
    throw badInput("the job names no model");
  std::string lastStage = chooseLastStage(options);
  takeAdapterOptions(options);

  auto products = std::make_shared<Products>();
  MLIRContext &context = products->context;
  DialectRegistry registry;
  registerDialects(registry);
  context.appendDialectRegistry(registry);
  context.printOpOnDiagnostic(false);
  llvm::SourceMgr sources;
  DiagnosticCollector collector(sources, context, result);
  OwningOpRef<ModuleOp> &graph = products->graph;
  graph = readModel(options, sources, context);
  if (!graph)
    return failure();

  takeGraphOptions(*graph, options);
  takeVocabularySize(*graph, options);
  storeGraphOptions(options, *graph);
  addDerivedDefaults(options);
  // The imported graph has no fixed shapes yet, so it needs no --seq-len.
  if (lastStage == "graph") {
    result.mlir = printModule(*graph);
    return success();
  }

  context.loadAllAvailableDialects();
  products->request = makeRequest(options, *graph);
  std::vector<Trial> trials;
  products->module = compileBest(*graph, products->request, lastStage, trials);
  if (!products->module)
    return failure();
  if (options.emit) {
    result.mlir = printModule(*products->module);
    return success();
  }

  makePlanAndReport(*graph, options, std::move(trials), *products);
  result.report = {products, &*products->report};
  refuseIfOverBudget(*graph, *result.report);
  result.plan = {products, &products->plan};
  warnOfUnusedWinners(products->request.hardware, products->plan, result);
  warnOfLongRows(*graph, *options.seqLen, result);
  warnOfLinkOptions(options, *result.report, result.warnings);
  if (products->request.experts > 0 && !options.routerLoss.given())
    warnOfRouterLoss(*graph, result);
  if (options.quantizeBase && products->request.experts > 0)
    result.warnings.push_back(fmt::format(
        "{} leaves the experts and their routers in {}, as bitsandbytes does. "
        "They are most of this model, so it saves little.",
        options.quantizeBase.origin(),
        products->request.options.job.bf16 ? "bf16" : "f32"));
  if (*options.loraDropout > 0 && !hasDropout(*options.task))
    result.warnings.push_back(
        fmt::format("{} has no effect: --task {} trains with no dropout",
                    options.loraDropout.origin(), options.task.text()));
  return success();
}

} // namespace

Compilation compile(const CompileOptions &job) {
  Compilation result;
  try {
    if (failed(compileInto(result, job)))
      result.status = ExitStatus::BadInput;
  } catch (const std::exception &exception) {
    sprun::Error error = sprun::toError(exception);
    result.status = error.status();
    result.diagnostics.push_back({error.what()});
  }
  return result;
}

} // namespace spcc
