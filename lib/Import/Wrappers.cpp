#include "Wrappers.h"

#include "support/Json.h"

using sprun::Json;

namespace spcc::import {
namespace {

/// The wrapper has an output layer of its own, with no soft cap.
void adjustGemma3(Config &config) {
  config.pin("final_logit_softcapping", nullptr);
}

/// With no text_config at all, it is Mistral Small 3.1.
void adjustMistral3(Config &config) {
  if (config.whole()["text_config"].empty())
    config.setDefaults({{"vocab_size", 131072},
                        {"hidden_size", 5120},
                        {"intermediate_size", 32768},
                        {"num_hidden_layers", 40},
                        {"head_dim", 128},
                        {"rms_norm_eps", 1e-5},
                        {"rope_theta", 1e9},
                        {"sliding_window", nullptr}});
}

/// On text, the three axes of a Qwen's multimodal RoPE have the same position,
/// which makes it plain RoPE.
void adjustQwen25Vl(Config &config) {
  config.setDefaults({{"vocab_size", 152064},
                      {"hidden_size", 8192},
                      {"intermediate_size", 29568},
                      {"num_hidden_layers", 80},
                      {"num_attention_heads", 64},
                      {"num_key_value_heads", 8},
                      {"max_window_layers", 80},
                      {"rms_norm_eps", 1e-5},
                      {"rope_theta", 1e6}});
  config.pin("head_dim", nullptr);
  config.synonyms["mrope"] = "default";
}

void adjustQwen3Vl(Config &config) {
  config.setDefaults(
      {{"max_position_embeddings", 128000}, {"rope_theta", 5e5}});
  config.pin("use_sliding_window", nullptr);
  config.pin("layer_types", nullptr);
}

void adjustQwen3VlMoe(Config &config) {
  config.setDefaults({{"intermediate_size", 5632},
                      {"num_attention_heads", 16},
                      {"num_key_value_heads", 16},
                      {"moe_intermediate_size", 1408},
                      {"num_experts", 60},
                      {"num_experts_per_tok", 4},
                      {"max_position_embeddings", 128000},
                      {"rope_theta", 5e5}});
  config.pin("use_sliding_window", nullptr);
  config.pin("norm_topk_prob", true);
}

/// Mistral Small's config leaves its head tied, and transformers unties it on
/// finding one among the weights.
bool storesHead(const Config &config) {
  std::filesystem::path index =
      config.path.parent_path() / "model.safetensors.index.json";
  if (config.path.filename() != "config.json" || !exists(index))
    return false;
  Json files = sprun::readJsonObject(index)["weight_map"];
  return files.contains("lm_head.weight") ||
         files.contains("language_model.lm_head.weight");
}

} // namespace

const std::map<llvm::StringRef, Wrapper> &getWrappers() {
  static const std::map<llvm::StringRef, Wrapper> wrappers = {
      {"gemma3",
       {.className = "Gemma3",
        .textTypes = {"gemma3_text"},
        .olderPrefix = "language_model.",
        .tying = Tying::Yes,
        .hasScoringClass = true,
        .adjust = adjustGemma3}},
      {"gemma4",
       {.className = "Gemma4",
        .textTypes = {"gemma4_text"},
        .tying = Tying::Yes}},
      {"mistral3",
       {.className = "Mistral3",
        .textTypes = {"mistral", "ministral", "ministral3"},
        .olderPrefix = "language_model.",
        .tying = Tying::UnlessStored,
        .adjust = adjustMistral3}},
      {"qwen2_5_vl",
       {.className = "Qwen2_5_VL",
        .textTypes = {"qwen2"},
        .olderPrefix = "",
        .mayBeFlat = true,
        .adjust = adjustQwen25Vl}},
      {"qwen3_5",
       {.className = "Qwen3_5",
        .textTypes = {"qwen3_5_text"},
        .hasScoringClass = true}},
      {"qwen3_5_moe",
       {.className = "Qwen3_5Moe", .textTypes = {"qwen3_5_moe_text"}}},
      {"qwen3_vl",
       {.className = "Qwen3VL",
        .textTypes = {"qwen3"},
        .adjust = adjustQwen3Vl}},
      {"qwen3_vl_moe",
       {.className = "Qwen3VLMoe",
        .textTypes = {"qwen3_moe"},
        .adjust = adjustQwen3VlMoe}}};
  return wrappers;
}

std::string Wrapper::enter(Config &config) const {
  constexpr const char *tieKey = "tie_word_embeddings",
                       *section = "text_config";
  bool isTied = config.flag(
      tieKey, tying == Tying::Yes ||
                  (tying == Tying::UnlessStored && !storesHead(config)));
  // The export may have no index to tell by.
  if (tying == Tying::UnlessStored && !isTied)
    config.editExport(tieKey, false);
  if (mayBeFlat && !config.peek(section))
    // As a fact, this refuses weights whose keys are somewhere else.
    config.read(section, nullptr);
  else
    config.enterSection(section);
  // Those configs that may be flat had this key among the text model's.
  config.pin(tieKey, isTied || (mayBeFlat && config.flag(tieKey, false)));
  if (adjust)
    adjust(config);

  config.carried = {""};
  // Whichever head the task has is a parameter, so this drops only the other.
  config.dropped = {"lm_head.", "language_model.lm_head.", "score."};
  return textTypes.size() == 1
             ? textTypes.front().str()
             : config.choice("model_type", textTypes.front().str(), textTypes);
}

Family Wrapper::wrap(Family text) const {
  text.className = className;
  text.languageModelSuffix = "ForConditionalGeneration";
  text.hasScoringClass = hasScoringClass;
  text.scoringInfix = "";
  text.nesting = {"model.language_model.", olderPrefix};
  return text;
}

} // namespace spcc::import
