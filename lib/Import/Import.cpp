#include "spcc/Import/Import.h"

#include "Families.h"
#include "Vocabulary.h"
#include "Wrappers.h"
#include "support/ModelLocation.h"
#include "support/Quantisation.h"

#include "llvm/ADT/StringExtras.h"

#include <array>
#include <map>

using namespace mlir;

namespace spcc {
namespace {

/// What no family has yet, by the keys that show it in a config.
constexpr std::pair<const char *, StringRef> unbuiltFeatures[] = {
    {"index_topk", "sparse attention layers"},
    {"attention_chunk_size", "chunked attention layers"},
    {"ssm_state_size|mamba_d_state", "Mamba layers"}};

/// Says what an unknown model would need, as far as its config shows.
std::string readModelType(import::Config &config, ArrayRef<StringRef> known) {
  SmallVector<StringRef> needs;
  for (auto [key, feature] : unbuiltFeatures)
    if (config.peek({key, std::string("text_config.") + key}))
      needs.push_back(feature);
  const sprun::Json *type = config.peek("model_type");
  if (!needs.empty() && type && type->is_string() &&
      !llvm::is_contained(known, type->get<std::string>()))
    throw config.refuse(
        "model_type",
        fmt::format("that is not supported, nor are its {}. Supported: {}.",
                    llvm::join(needs, " and "), llvm::join(known, ", ")));
  return config.choice("model_type", std::nullopt, known);
}

/// Phi's, GLM's and DeepSeek's configs still name the code that has since moved
/// into transformers.
void checkRemoteCode(import::Config &config, StringRef type) {
  constexpr const char *key =
      "auto_map.AutoModelForCausalLM|AutoModelForMaskedLM|"
      "AutoModelForSequenceClassification|AutoModel";
  const sprun::Json *code = config.peek(key);
  const std::map<StringRef, StringRef> moved = {
      {"deepseek_v3", "modeling_deepseek."},
      {"glm4_moe", "modeling_glm4_moe."},
      {"phi3", "modeling_phi3."}};
  if (!moved.contains(type) ||
      (code && !StringRef(code->dump()).contains(moved.at(type))))
    config.forbid(key, "models with remote code are not supported");
  else
    config.editExport("auto_map", nullptr);
}

/// Matches model_type exactly. The keys cannot tell the family: a mixture of
/// experts has all the keys of its dense sibling.
import::Family chooseFamily(import::Config &config) {
  using namespace import;
  // transformers saves a text model that it took from a wrapper under the
  // wrapper's names.
  const Nesting takenFromWrapper{.prefix = "model.",
                                 .otherPrefix = "model.language_model."};
  const std::map<StringRef, Family> families = {
      {"bert", {"Bert", nullptr, buildMaskedBert, buildBertClassifier}},
      {"deepseek_v3",
       {.className = "DeepseekV3",
        .decoder = buildDeepSeekV3,
        .hasExperts = true,
        .hasLatentAttention = true}},
      {"gemma2",
       {.className = "Gemma2", .decoder = buildGemma2, .hasSoftCaps = true}},
      {"gemma3_text",
       {.className = "Gemma3",
        .decoder = buildGemma3,
        .scoringInfix = "Text",
        .hasSoftCaps = true}},
      {"gemma4_text",
       {.className = "Gemma4",
        .decoder = buildGemma4,
        .hasScoringClass = false,
        .hasSoftCaps = true,
        .hasExperts = true}},
      {"glm4_moe",
       {.className = "Glm4Moe",
        .decoder = buildGlm4Moe,
        .hasScoringClass = false,
        .hasExperts = true}},
      {"glm4_moe_lite",
       {.className = "Glm4MoeLite",
        .decoder = buildGlm4MoeLite,
        .hasScoringClass = false,
        .hasExperts = true,
        .hasLatentAttention = true}},
      {"gpt2", {"GPT2", buildGpt2, nullptr, nullptr, "LMHeadModel"}},
      {"gpt_oss",
       {.className = "GptOss", .decoder = buildGptOss, .hasExperts = true}},
      {"granite", {"Granite", buildGranite}},
      {"lfm2",
       {.className = "Lfm2",
        .decoder = buildLfm2,
        .hasScoringClass = false,
        .hasRecurrentLayers = true}},
      {"llama", {"Llama", buildLlama}},
      {"ministral", {"Ministral", buildMistral}},
      {"ministral3", {"Ministral3", buildMinistral3}},
      {"mistral", {"Mistral", buildMistral}},
      {"mixtral",
       {.className = "Mixtral", .decoder = buildMixtral, .hasExperts = true}},
      {"modernbert",
       {"ModernBert", nullptr, buildMaskedModernBert,
        buildModernBertClassifier}},
      {"olmo3", {"Olmo3", buildOlmo3}},
      {"phi3", {"Phi3", buildPhi3}},
      {"qwen2", {"Qwen2", buildQwen2}},
      {"qwen3", {"Qwen3", buildQwen3}},
      {"qwen3_5_moe_text",
       {.className = "Qwen3_5Moe",
        .decoder = buildQwen35Moe,
        .hasScoringClass = false,
        .hasExperts = true,
        .hasRecurrentLayers = true,
        .nesting = takenFromWrapper}},
      {"qwen3_5_text",
       {.className = "Qwen3_5",
        .decoder = buildQwen35,
        .scoringInfix = "Text",
        .hasRecurrentLayers = true,
        .nesting = takenFromWrapper}},
      {"qwen3_next",
       {.className = "Qwen3Next",
        .decoder = buildQwen3Next,
        .hasExperts = true,
        .hasRecurrentLayers = true}},
      {"qwen3_moe",
       {.className = "Qwen3Moe", .decoder = buildQwen3Moe, .hasExperts = true}},
      {"roberta",
       {"Roberta", nullptr, buildMaskedRoberta, buildRobertaClassifier}},
      {"smollm3", {"SmolLM3", buildSmolLm3}},
      {"xlm-roberta",
       {"XLMRoberta", nullptr, buildMaskedRoberta, buildRobertaClassifier}}};
  auto names = llvm::to_vector(llvm::make_first_range(families));
  llvm::append_range(names, llvm::make_first_range(getWrappers()));
  llvm::sort(names);
  std::string type = readModelType(config, names);
  // No fact records it, so the plan also takes the model's export in bf16.
  sprun::readQuantisation(config.whole(), config.path);
  checkRemoteCode(config, type);

  auto wrapper = getWrappers().find(type);
  Family family =
      wrapper == getWrappers().end()
          ? families.at(type)
          : wrapper->second.wrap(families.at(wrapper->second.enter(config)));
  for (auto [key, feature] : unbuiltFeatures)
    config.forbid(key, (feature + " are not supported").str());
  if (!family.hasExperts)
    config.forbid("num_local_experts|num_experts|n_routed_experts",
                  "mixtures of experts are not supported in this family");
  if (!family.hasRecurrentLayers)
    for (const char *key : {"linear_conv_kernel_dim", "conv_L_cache"})
      config.forbid(key, "recurrent layers are not supported in this family");
  if (!family.hasLatentAttention)
    config.forbid("kv_lora_rank",
                  "latent attention layers are not supported in this family");
  if (!family.hasSoftCaps)
    config.forbid("attn_logit_softcapping|final_logit_softcapping",
                  "soft caps are not supported in this family");
  if (family.decoder && !config.flag("is_causal", true))
    throw config.refuse("is_causal",
                        "a decoder that sees ahead is not supported");
  return family;
}

double readDeviation(import::Config &config) {
  auto scope = config.readAs(import::Matters::Never);
  return config.real("initializer_range", 0.02);
}

OwningOpRef<ModuleOp> buildModule(MLIRContext &context,
                                  const sprun::ModelLocation &location,
                                  const sprun::ImportOptions &options) {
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
  if (*options.untieEmbeddings)
    untieHead(config, program);
  for (const sprun::AnyOption *option : std::array<const sprun::AnyOption *, 2>{
           &options.ropeScaling, &options.ropeTheta})
    if (option->given() && config.trainedLength == 0)
      throw sprun::badInput("{}: {} has learned positions, and no RoPE",
                            option->origin(), family.className.str());
  (*module)->setAttr(graph::modelAttrName,
                     config.describe(&context, location.source));
  return module;
}

} // namespace

OwningOpRef<ModuleOp> importModel(MLIRContext &context,
                                  const std::string &model,
                                  const sprun::ImportOptions &options) {
  context.loadDialect<graph::GraphDialect>();
  try {
    if (!sprun::isAdapterFolder(model))
      return buildModule(context, sprun::locateModel(model), options);
    sprun::ModelLocation base = sprun::locateModel(sprun::findBaseModel(model));
    base.source = canonical(sprun::Path(model));
    return buildModule(context, base, options);
  } catch (const sprun::Error &error) {
    emitError(UnknownLoc::get(&context), error.what());
    return {};
  }
}

} // namespace spcc
