#include "spcc/Import/Import.h"

#include "Families.h"
#include "support/ModelLocation.h"

#include "llvm/ADT/StringExtras.h"

#include <map>

using namespace mlir;

namespace spcc {
namespace {

/// By model_type, matched exactly: a mixture of experts has every dense key.
import::Family chooseFamily(import::Config &config) {
  using namespace import;
  const std::map<StringRef, Family> families = {
      {"bert", {"Bert", nullptr, buildMaskedBert, buildBertClassifier}},
      {"gpt2", {"GPT2", buildGpt2, nullptr, nullptr, "LMHeadModel"}},
      {"llama", {"Llama", buildLlama}},
      {"ministral", {"Ministral", buildMistral}},
      {"mistral", {"Mistral", buildMistral}},
      {"qwen2", {"Qwen2", buildQwen2}},
      {"qwen3", {"Qwen3", buildQwen3}}};
  auto names = llvm::to_vector(llvm::make_first_range(families));
  std::string type = config.choice("model_type", std::nullopt, names);

  const std::pair<Key, StringRef> features[] = {
      {"num_local_experts|num_experts|n_routed_experts", "mixtures of experts"},
      {"attn_logit_softcapping|final_logit_softcapping", "soft caps"},
      {"quantization_config", "quantised weights"},
      {"auto_map.AutoModelForCausalLM|AutoModelForMaskedLM|"
       "AutoModelForSequenceClassification|AutoModel",
       "models with remote code"}};
  for (const auto &[key, feature] : features)
    config.forbid(key,
                  (feature +
                   " are not supported. Supported: the dense, unquantised " +
                   llvm::join(names, ", ") + " of transformers itself.")
                      .str());
  if (families.at(type).decoder && !config.flag("is_causal", true))
    throw config.refuse("is_causal",
                        "a decoder that sees ahead is not supported");
  return families.at(type);
}

double readDeviation(import::Config &config) {
  auto scope = config.readAs(import::Matters::Never);
  return config.real("initializer_range", 0.02);
}

OwningOpRef<ModuleOp> buildModule(MLIRContext &context,
                                  const sprun::Options &options) {
  sprun::ModelLocation location = sprun::locateModel(options.text("model"));
  import::Config config(location.config, options);
  import::Family family = chooseFamily(config);

  Location loc = UnknownLoc::get(&context);
  OwningOpRef<ModuleOp> module = ModuleOp::create(loc);
  auto builder = OpBuilder::atBlockEnd(module->getBody());
  auto program =
      graph::ProgramOp::create(builder, loc, graph::forwardProgramName);
  program.getRegion().emplaceBlock();
  import::ModelBuilder model(program, readDeviation(config));
  buildTask(family, config, model);
  for (const char *name : {"rope-scaling", "rope-theta"})
    if (options.given(name) && config.trainedLength == 0)
      throw sprun::badInput("{}: {} has learned positions, and no RoPE",
                            options.find(name)->origin, family.className.str());
  (*module)->setAttr(graph::modelAttrName,
                     config.describe(&context, location.source));
  return module;
}

} // namespace

OwningOpRef<ModuleOp> importModel(MLIRContext &context,
                                  const sprun::Options &options) {
  context.loadDialect<graph::GraphDialect>();
  try {
    return buildModule(context, options);
  } catch (const sprun::Error &error) {
    emitError(UnknownLoc::get(&context), error.what());
    return {};
  }
}

} // namespace spcc
