#include "JobOptions.h"

#include "AdapterOptions.h"
#include "schema/Target.h"
#include "spcc/Dialect/Graph/IR/GraphOps.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"
#include "spcc/Import/Import.h"
#include "support/Error.h"
#include "support/Text.h"

#include <numeric>

using namespace mlir;
using sprun::AnyOption;
using sprun::badInput;
using sprun::CompileOptions;
using sprun::OptionSource;
using sprun::Settings;
using sprun::choice::Dtype;
using sprun::choice::Recompute;

namespace spcc {
namespace {

bool isStoredInGraph(const sprun::OptionSpec &spec) {
  return spec.shapesPlan || spec.describesHardware;
}

Settings readGraphOptions(ModuleOp graph, const std::string &model) {
  Settings stored;
  auto entries = graph->getAttrOfType<DictionaryAttr>(graph::optionsAttrName);
  for (NamedAttribute entry :
       entries ? entries.getValue() : ArrayRef<NamedAttribute>()) {
    std::string name = entry.getName().str();
    std::string origin = model + ": " + sprun::printable(name);
    const sprun::OptionSpec *spec = sprun::findOption(name);
    auto value = dyn_cast<StringAttr>(entry.getValue());
    if (!spec || !isStoredInGraph(*spec) || !value)
      throw badInput("{}: is not an option of spcc's, with a string value",
                     origin);
    stored[name] = sprun::makeSetting(*spec, {{value.str()}}, origin);
  }
  return stored;
}

/// The importer's options are built into a graph, so they cannot be changed.
/// Some can still be added: a hand-written graph does not say what its task is,
/// nor what its classes are called, and only distill's graph has a top K.
void checkImportOptions(const CompileOptions &options, const Settings &stored,
                        bool wasImported) {
  auto task = stored.find("task");
  bool hasTopK = task != stored.end() && task->second.value == "distill";
  for (const AnyOption *option :
       sprun::listOptions<const sprun::ImportOptions>(options)) {
    if (!option->given())
      continue;
    auto found = stored.find(option->spec().name);
    if (found != stored.end() && found->second.value != option->text())
      throw badInput("{} is {}, but {} is the graph of the {} {}",
                     option->origin(), sprun::printable(option->text()),
                     *options.model, option->spec().name,
                     sprun::printable(found->second.value));
    bool canBeAdded = option == &options.task ||
                      (option == &options.maxTopK && !hasTopK) ||
                      (option == &options.labelNames && !wasImported);
    if (found == stored.end() && !canBeAdded)
      throw badInput("{}: {} has that built in. Edit the graph, or compile the "
                     "model's config.",
                     option->origin(), *options.model);
  }
}

void takeDeviceDefaults(CompileOptions &options) {
  Hardware hardware = Hardware::find(*options.device);
  // Code for Ampere runs on Hopper too.
  bool runs = options.target.text() == hardware.target ||
              (*options.target == sprun::choice::Target::Sm80 &&
               hardware.target != "cpu");
  if (!options.target.given())
    options.target.offer({hardware.target, options.device.origin()},
                         OptionSource::Inferred);
  else if (!runs)
    throw badInput("{} is {}, which {} does not run", options.target.origin(),
                   options.target.text(), sprun::printable(hardware.name));
  if (hardware.memory.empty())
    return;
  sprun::Setting memory = sprun::makeSetting(
      options.memory.spec(), {{hardware.memory}}, hardware.name + ": memory");
  if (!options.memory)
    options.memory.offer(memory, OptionSource::Inferred);
}

Hardware chooseHardware(const CompileOptions &options) {
  Hardware hardware = options.device
                          ? Hardware::find(*options.device)
                          : Hardware::usualFor(options.target.text());
  if (hardware.target != options.target.text())
    for (const char *kernel : {"flash_mask", "flash_mask_grad"})
      hardware.doubts[kernel] =
          "borrowed from the kernels for " + hardware.target;
  hardware.devicesPerNode = *options.devicesPerNode;
  return hardware;
}

int64_t countTokens(const CompileOptions &options) {
  return *options.seqLen * *options.microBatch;
}

void checkPrecisionAndSize(const CompileOptions &options,
                           sprun::Target target) {
  if (*options.dtype == Dtype::F32 && !traitsOf(target).supportsF32)
    throw badInput("{}: f32 is for --target cpu. GPUs compute in bf16, with "
                   "sums and weights in f32.",
                   options.dtype.origin());
  if (*options.dtype == Dtype::Fp8 && !traitsOf(target).supportsFp8)
    throw badInput("{}: fp8 is for --target sm_90, since only Hopper's GEMMs "
                   "take a scale for each token. --target cpu rehearses it.",
                   options.dtype.origin());
  constexpr int64_t maxTokens = int64_t{1} << 28;
  if (countTokens(options) > maxTokens)
    throw badInput("--seq-len times --micro-batch must be at most {}",
                   sprun::formatCount(maxTokens));
}

void readMesh(const CompileOptions &options, Request &request) {
  const sprun::MeshDegrees &mesh = *options.mesh;
  if (mesh.isAuto) {
    request.devices = *options.devices;
    sprun::checkRankCount(request.devices, options.devices.origin());
    return;
  }
  graph::SpecialisePassOptions &job = request.options.job;
  std::tie(job.dp, job.sp, job.tp) = std::tie(mesh.dp, mesh.sp, mesh.tp);
  if (int64_t ranks = mesh.dp * mesh.sp * mesh.tp;
      options.devices && *options.devices != ranks)
    throw badInput("{} is {}, but the mesh has {}. Give --mesh auto, or a mesh "
                   "of that size.",
                   options.devices.origin(), *options.devices,
                   sprun::formatCount(ranks, "rank"));
}

void readExperts(const CompileOptions &options, ModuleOp graph,
                 Request &request) {
  graph.walk([&](graph::ExpertsOp op) {
    request.experts = std::gcd(request.experts,
                               graph::tensorType(op.getDown()).getDimSize(0));
  });
  int64_t ep = request.options.job.ep = options.ep.valueOr(1);
  if (request.experts == 0 && (ep > 1 || options.expertTile))
    throw badInput("{}: this model has no experts",
                   (ep > 1 ? options.ep : options.expertTile).origin());
  if (request.devices > 0 &&
      std::gcd(request.experts, request.devices) % ep != 0)
    throw badInput("{}: {} must divide both the {} experts and the {}",
                   options.ep.origin(), ep, request.experts,
                   sprun::formatCount(request.devices, "device"));
  request.isEpOpen = request.devices > 0 && !options.ep.given();
  request.options.lowering.expertTile = options.expertTile.valueOr(0);
}

void readMemorySavings(const CompileOptions &options, Request &request) {
  PipelineOptions &pipeline = request.options;
  pipeline.zero = *options.zero;
  pipeline.zeroNodeSize =
      *options.zeroWithinNode ? request.hardware.devicesPerNode : 0;
  // Beside a CPU's GEMMs, cheap ops take almost no time.
  Recompute usual =
      isGpu(pipeline.getTarget()) ? Recompute::None : Recompute::Cheap;
  Recompute recompute =
      options.recompute.valueOr(options.memory ? Recompute::Auto : usual);
  request.isRecomputeOpen = recompute == Recompute::Auto;
  request.isZeroOpen = request.devices > 0 && !options.zero.given();
  request.isOffloadOpen = request.devices > 0 && !options.offload.given() &&
                          isGpu(pipeline.getTarget());
  request.isOptimizerOffloadOpen = request.devices > 0 &&
                                   !options.offloadOptimizer.given() &&
                                   isGpu(pipeline.getTarget());
  pipeline.keptGathered = options.keepGathered.valueOr(0);
  request.isKeptGatheredOpen = options.memory && !options.keepGathered;
  if (pipeline.keptGathered > 0 && pipeline.zero != 3)
    throw badInput("{} needs --zero 3: the lower stages keep all weights whole",
                   options.keepGathered.origin());
  pipeline.offloadsOptimizer = *options.offloadOptimizer;
  pipeline.quantisesBase = options.quantizeBase.given();
  pipeline.recompute = {.what = recompute == Recompute::Layer   ? "layer"
                                : recompute == Recompute::Cheap ? "cheap"
                                                                : "none",
                        .keptAttention = *options.keepAttention,
                        .offload = *options.offload};

  if (*options.keepAttention > 0 && recompute != Recompute::Layer)
    throw badInput("{} needs --recompute layer",
                   options.keepAttention.origin());
}

/// The search leaves out any mesh that would have too many tiles.
void readTiles(const CompileOptions &options, Request &request) {
  PipelineOptions &pipeline = request.options;
  int64_t tokens = countTokens(options) /
                   std::max<int64_t>(pipeline.job.sp, request.devices);
  for (const auto *option : {&options.mlpTile, &options.lossTile})
    if (int64_t tile = option->valueOr(0);
        tile > 0 && widenTile(tile, tokens) > tile)
      throw badInput("{} would make over {} tiles of a rank's {}. Give {} or "
                     "more.",
                     option->origin(), sprun::formatCount(plan::maxTiles),
                     sprun::formatCount(tokens, "token"),
                     widenTile(tile, tokens));
  pipeline.mlpTile = options.mlpTile.optional();
  pipeline.lowering.lossTile = options.lossTile.valueOr(
      widenTile(traitsOf(pipeline.getTarget()).lossTile, tokens));
}

/// A job file's value is left to sprun, which lets a resumed run keep its
/// global batch on any mesh.
void checkGlobalBatch(const CompileOptions &options, const Request &request) {
  int64_t rows = request.options.job.dp * request.options.job.microBatch;
  if (request.globalBatch % rows != 0 &&
      (options.globalBatch.isOnCommandLine() || request.devices > 0))
    throw badInput("{}: {} is not a multiple of {}, {}",
                   options.globalBatch.origin(), request.globalBatch, rows,
                   request.devices > 0 ? "the micro-batch"
                                       : "dp times the micro-batch");
}

} // namespace

void takeGraphOptions(ModuleOp graph, CompileOptions &options) {
  if (!isGraphFile(*options.model))
    return;
  Settings stored = readGraphOptions(graph, *options.model);
  checkImportOptions(options, stored, graph->hasAttr(graph::modelAttrName));
  for (AnyOption *option : sprun::listOptions(options))
    if (auto found = stored.find(option->spec().name); found != stored.end())
      option->offer(found->second, OptionSource::Inferred);
}

void storeGraphOptions(const CompileOptions &options, ModuleOp graph) {
  MLIRContext *context = graph.getContext();
  NamedAttrList stored;
  for (const AnyOption *option : sprun::listOptions(options)) {
    // The importer built in a task, even if that was the default.
    bool isBuiltIn =
        option == &options.task && graph->hasAttr(graph::modelAttrName);
    if (isStoredInGraph(option->spec()) && (option->given() || isBuiltIn))
      stored.append(option->spec().name,
                    StringAttr::get(context, option->text()));
  }
  graph->setAttr(graph::optionsAttrName, stored.getDictionary(context));
}

void takeVocabularySize(ModuleOp graph, CompileOptions &options) {
  if (!options.addTokens || options.vocabSize)
    return;
  graph.walk([&](graph::ParameterOp op) {
    if (!op.getAxes().empty() &&
        cast<StringAttr>(op.getAxes()[0]).getValue() == "vocab")
      options.vocabSize.set(op.getType().getDimSize(0), OptionSource::Inferred);
  });
}

void addDerivedDefaults(CompileOptions &options) {
  if (options.device)
    takeDeviceDefaults(options);
  if (options.loraAlpha && (!options.loraRank || *options.loraAlpha == 0))
    throw badInput("{} needs --lora-rank, and must be above 0",
                   options.loraAlpha.origin());
  if (options.loraRank && !options.loraAlpha)
    options.loraAlpha.set(2.0 * *options.loraRank, OptionSource::Inferred);
}

Request makeRequest(const CompileOptions &options, ModuleOp graph) {
  Request request{.options = {.task = options.task.text(),
                              .job = {.seqLen = *options.seqLen,
                                      .microBatch = *options.microBatch,
                                      .bf16 = *options.dtype != Dtype::F32},
                              .lowering = {.target = options.target.text()}},
                  .hardware = chooseHardware(options),
                  .budget = options.memory.valueOr(INT64_MAX),
                  .globalBatch = options.globalBatch.valueOr(0),
                  .overlap = options.overlap.optional()};
  checkPrecisionAndSize(options, request.options.getTarget());
  request.options.usesFp8 = *options.dtype == Dtype::Fp8;
  request.options.sendsBf16Gradients =
      *options.sendGradients == sprun::choice::SendGradients::Bf16;
  request.options.adapters = readAdapters(options);
  request.options.job.bidirectional = isBidirectional(*options.task);
  readMesh(options, request);
  readExperts(options, graph, request);
  checkGlobalBatch(options, request);
  readMemorySavings(options, request);
  readTiles(options, request);
  request.options.tokenScores.topK = readMaxTopK(options);
  constexpr int64_t maxChunks = 64;
  if (request.overlap > maxChunks)
    throw badInput("{} must be at most {}", options.overlap.origin(),
                   maxChunks);
  return request;
}

PlanOptions recordOptions(const CompileOptions &options, const Request &request,
                          const PipelineOptions &chosen) {
  PlanOptions recorded;
  auto record = [&](const AnyOption &option, const auto &value) {
    recorded[std::string(option.spec().name)] =
        option.given() ? option.text() : fmt::to_string(value);
  };
  for (const AnyOption *option : sprun::listOptions(options))
    if (option->spec().shapesPlan && option->hasValue())
      record(*option, option->text());
  if (request.experts > 0) {
    record(options.ep, chosen.job.ep);
    record(options.expertTile, chosen.getExpertTile());
  }
  record(options.zero, chosen.zero);
  record(options.keepGathered, chosen.keptGathered);
  record(options.recompute, chosen.recompute.what);
  record(options.keepAttention, chosen.recompute.keptAttention);
  record(options.mlpTile, chosen.getMlpTile());
  record(options.lossTile, chosen.lowering.lossTile);
  record(options.overlap, chosen.overlap);
  record(options.offload, chosen.recompute.offload);
  record(options.offloadOptimizer, chosen.offloadsOptimizer);
  if (options.mesh->isAuto || options.recompute.optional() == Recompute::Auto)
    recorded["chosen"] = formatChoices(chosen);
  return recorded;
}

} // namespace spcc
