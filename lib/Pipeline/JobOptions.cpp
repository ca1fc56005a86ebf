#include "JobOptions.h"

#include "options/OptionValue.h"
#include "spcc/Dialect/Graph/IR/GraphDialect.h"
#include "spcc/Import/Import.h"
#include "support/Error.h"
#include "support/Text.h"

using namespace mlir;
using sprun::badInput;
using sprun::Options;
using sprun::Settings;

namespace spcc {
namespace {

bool travelsWithGraph(const sprun::OptionSpec &spec) {
  return spec.shapesPlan || spec.name.starts_with("device") ||
         spec.name == "memory";
}

Settings readDefaults(const Options &given, ModuleOp module) {
  Settings built;
  auto defaults = module->getAttrOfType<DictionaryAttr>(graph::optionsAttrName);
  for (NamedAttribute entry :
       defaults ? defaults.getValue() : ArrayRef<NamedAttribute>()) {
    std::string name = entry.getName().str();
    std::string origin = given.text("model") + ": " + sprun::printable(name);
    const sprun::OptionSpec *spec = sprun::findOption(name);
    auto value = dyn_cast<StringAttr>(entry.getValue());
    if (!spec || !travelsWithGraph(*spec) || !value)
      throw badInput("{}: is not an option of spcc's, with a string value",
                     origin);
    built[name] = sprun::makeSetting(*spec, {{value.str()}}, origin);
  }
  return built;
}

/// Refuses an option that the graph is past the point of. One written by hand
/// leaves its task open, and a job file's labels are spdata's too.
void checkImportOptions(const Options &given, const Settings &built,
                        bool wasImported) {
  for (std::string_view name : importOptions) {
    const sprun::Setting *asked = given.find(name);
    auto found = built.find(name);
    if (asked && found != built.end() && found->second.value != asked->value)
      throw badInput("{} is {}, but {} is the graph of the {} {}",
                     asked->origin, sprun::printable(asked->value),
                     given.text("model"), name,
                     sprun::printable(found->second.value));
    if (asked && found == built.end() && name != "task" &&
        (wasImported || name != "label-names"))
      throw badInput("{}: {} has that built in. Edit the graph, or compile the "
                     "model's config.",
                     asked->origin, given.text("model"));
  }
}

Hardware chooseHardware(const Options &options) {
  Hardware hardware = options.given("device")
                          ? Hardware::find(options.text("device"))
                          : Hardware::usualFor(options.text("target"));
  hardware.devicesPerNode = options.integer("devices-per-node");
  return hardware;
}

void checkPrecisionAndSize(const Options &options) {
  if (options.text("dtype") != "bf16" && options.text("target") != "cpu")
    throw badInput("{}: f32 is for --target cpu. GPUs compute in bf16, with "
                   "sums and weights in f32.",
                   options.find("dtype")->origin);
  constexpr int64_t maxTokens = int64_t{1} << 28;
  if (options.integer("seq-len") * options.integer("micro-batch") > maxTokens)
    throw badInput("--seq-len times --micro-batch must be at most {}",
                   sprun::formatCount(maxTokens));
}

void readMesh(const Options &options, Request &request) {
  if (options.text("mesh") == "auto") {
    request.devices = options.integer("devices");
    sprun::parseMesh(fmt::format("dp={}", request.devices),
                     options.find("devices")->origin);
    return;
  }
  sprun::MeshDegrees mesh = sprun::parseMesh(options.text("mesh"), "--mesh");
  graph::SpecialisePassOptions &job = request.options.job;
  std::tie(job.dp, job.sp, job.tp) = std::tie(mesh.dp, mesh.sp, mesh.tp);
  if (int64_t ranks = mesh.dp * mesh.sp * mesh.tp;
      options.given("devices") && options.integer("devices") != ranks)
    throw badInput("{} is {}, but the mesh has {}. Give --mesh auto, or a mesh "
                   "of that size.",
                   options.find("devices")->origin, options.text("devices"),
                   sprun::formatCount(ranks, "rank"));
}

void readSavings(const Options &options, Request &request) {
  PipelineOptions &pipeline = request.options;
  pipeline.zero = options.integer("zero");
  pipeline.zeroNodeSize =
      options.flag("zero-within-node") ? request.hardware.devicesPerNode : 0;
  if (options.given("mlp-tile"))
    pipeline.mlpTile = options.integer("mlp-tile");
  std::string what = options.given("recompute") ? options.text("recompute")
                     : options.given("memory")  ? "auto"
                                                : "none";
  pipeline.recompute = {.what = what == "auto" ? "none" : what,
                        .keptAttention = options.integer("keep-attention"),
                        .offload = options.flag("offload")};
  if (pipeline.recompute.keptAttention > 0 && what != "layer")
    throw badInput("{} needs --recompute layer",
                   options.find("keep-attention")->origin);
  if (pipeline.mlpTile.value_or(0) > 0 &&
      options.integer("seq-len") * options.integer("micro-batch") /
              *pipeline.mlpTile >
          4096)
    throw badInput("{} would make over 4,096 tiles. Give a larger one.",
                   options.find("mlp-tile")->origin);
  request.isRecomputeOpen = what == "auto";
  request.isZeroOpen = !options.given("zero");
  request.isOffloadOpen =
      !options.given("offload") && options.text("target") != "cpu";
}

} // namespace

Options exchangeDefaults(const Options &given, ModuleOp module) {
  Settings built = readDefaults(given, module), settings = given.jobFile();
  bool wasImported = module->hasAttr(graph::modelAttrName);
  if (given.text("model").ends_with(".mlir"))
    checkImportOptions(given, built, wasImported);
  settings.merge(built);
  Options options(given.command(), given.commandLine(), settings);

  MLIRContext *context = module.getContext();
  NamedAttrList defaults;
  for (const sprun::OptionSpec &spec : sprun::optionTable())
    if (travelsWithGraph(spec) &&
        (options.given(spec.name) || (wasImported && spec.name == "task")))
      defaults.append(spec.name,
                      StringAttr::get(context, options.text(spec.name)));
  module->setAttr(graph::optionsAttrName, defaults.getDictionary(context));
  return options;
}

Options addDerivedDefaults(const Options &options) {
  Settings settings = options.jobFile();
  std::string target = options.text("target");
  if (const sprun::Setting *device = options.find("device")) {
    Hardware hardware = Hardware::find(device->value);
    // Code for Ampere runs on Hopper too.
    if (options.given("target") && target != hardware.target &&
        (target != "sm_80" || hardware.target == "cpu"))
      throw badInput("{} is {}, which {} does not run",
                     options.find("target")->origin, target,
                     sprun::printable(hardware.name));
    target = options.given("target") ? target : hardware.target;
    settings.try_emplace("target", sprun::Setting{target, device->origin});
    if (!hardware.memory.empty())
      settings.try_emplace("memory",
                           sprun::makeSetting(*sprun::findOption("memory"),
                                              {{hardware.memory}},
                                              hardware.name + ": memory"));
  }
  // Each tile reads and writes the output layer's whole gradient. A GPU's GEMM
  // is so fast that only a larger tile hides that.
  settings.try_emplace("loss-tile",
                       sprun::Setting{target == "cpu" ? "1024" : "4096"});
  if (options.given("lora-rank"))
    settings.try_emplace("lora-alpha", sprun::Setting{std::to_string(
                                           2 * options.integer("lora-rank"))});
  if (options.given("lora-alpha") &&
      (!options.given("lora-rank") || options.real("lora-alpha") == 0))
    throw badInput("{} needs --lora-rank, and must be above 0",
                   options.find("lora-alpha")->origin);
  return {options.command(), options.commandLine(), settings};
}

Request makeRequest(const Options &options) {
  checkPrecisionAndSize(options);
  std::string task = options.text("task");
  Request request{
      .options = {.task = task,
                  .job = {.seqLen = options.integer("seq-len"),
                          .microBatch = options.integer("micro-batch"),
                          .bf16 = options.text("dtype") == "bf16"},
                  .lowering = {.lossTile = options.integer("loss-tile"),
                               .target = options.text("target")}},
      .hardware = chooseHardware(options),
      .budget = options.given("memory") ? options.integer("memory") : INT64_MAX,
      .globalBatch =
          options.given("global-batch") ? options.integer("global-batch") : 0};
  // As in PEFT, a head that replaces the language model's is trained in full.
  if (options.given("lora-rank"))
    request.options.adapters = {.rank = options.integer("lora-rank"),
                                .alpha = options.real("lora-alpha"),
                                .trainsHead =
                                    task == "reward" || task == "classify"};
  readMesh(options, request);
  readSavings(options, request);
  if (const sprun::Setting *overlap = options.find("overlap")) {
    constexpr int64_t mostChunks = 64;
    request.overlap = options.integer("overlap");
    if (request.overlap > mostChunks)
      throw badInput("{} must be at most {}", overlap->origin, mostChunks);
  }
  return request;
}

PlanOptions recordOptions(const Options &options,
                          const PipelineOptions &chosen) {
  PlanOptions recorded = {
      {"zero", std::to_string(chosen.zero)},
      {"recompute", chosen.recompute.what},
      {"keep-attention", std::to_string(chosen.recompute.keptAttention)},
      {"mlp-tile", std::to_string(chosen.getMlpTile())},
      {"overlap", std::to_string(chosen.overlap)},
      {"offload", fmt::to_string(chosen.recompute.offload)}};
  for (const sprun::OptionSpec &spec : sprun::optionTable()) {
    if (spec.shapesPlan && options.given(spec.name))
      recorded[std::string(spec.name)] = options.text(spec.name);
    else if (spec.shapesPlan && !spec.fallback.empty())
      recorded.emplace(spec.name, spec.fallback);
  }
  if (recorded["mesh"] == "auto" || recorded["recompute"] == "auto")
    recorded["chosen"] = formatChoices(chosen);
  return recorded;
}

} // namespace spcc
