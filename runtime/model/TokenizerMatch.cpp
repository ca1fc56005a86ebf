#include "model/TokenizerMatch.h"

#include "model/ModelFolder.h"
#include "support/Hash.h"
#include "support/Json.h"
#include "support/Text.h"

#include <simdjson.h>

#include <ranges>

namespace sprun {
namespace {

constexpr const char *tokenizerFile = "tokenizer.json";

/// Saving a tokenizer again changes its bytes, so its tokens are compared.
std::map<int64_t, std::string> readVocabulary(const std::string &text,
                                              std::string_view name) {
  std::map<int64_t, std::string> tokens;
  try {
    simdjson::dom::parser parser;
    simdjson::dom::element root = parser.parse(text);
    simdjson::dom::element vocabulary = root["model"]["vocab"];
    // Unigram models list [token, score] pairs, and the others map tokens to
    // ids.
    if (vocabulary.is_array())
      for (simdjson::dom::element entry : vocabulary.get_array())
        tokens.emplace(tokens.size(), std::string_view(entry.at(0)));
    else
      for (auto [token, id] : vocabulary.get_object())
        tokens[int64_t(id)] = token;
    if (simdjson::dom::array added; !root["added_tokens"].get(added))
      for (simdjson::dom::element entry : added)
        tokens[int64_t(entry["id"])] = std::string_view(entry["content"]);
  } catch (const simdjson::simdjson_error &error) {
    throw badInput("{}: has no vocabulary that can be read: {}", name,
                   error.what());
  }
  if (!tokens.empty() &&
      (tokens.begin()->first < 0 || tokens.rbegin()->first > INT32_MAX))
    throw badInput("{}: has a token id outside 0 to 2^31 - 1", name);
  return tokens;
}

Json parseModelFile(const ModelFiles &files, const std::string &name) {
  auto found = files.find(name);
  return found == files.end()
             ? Json::object()
             : parseJsonObject(asUtf8Text(found->second, name), name);
}

bool isTokenizerFile(const ModelFiles::value_type &file) {
  return file.first != "config.json" &&
         file.first != "generation_config.json" &&
         !describesProcessor(file.first);
}

/// By name, from any of the places where transformers looks for them.
std::map<std::string, Json> readTemplates(const ModelFiles &files) {
  std::map<std::string, Json> templates;
  for (const auto &[name, text] : files)
    if (Path(name).extension() == ".jinja")
      templates[name == "chat_template.jinja" ? "default"
                                              : Path(name).stem().string()] =
          text;
  if (!templates.empty())
    return templates;
  Json stored = parseModelFile(files, "tokenizer_config.json")["chat_template"];
  // A multimodal model may have one for its processor alone.
  if (stored.is_null())
    stored = parseModelFile(files, "chat_template.json")["chat_template"];
  if (stored.is_string())
    templates["default"] = stored;
  else if (stored.is_array())
    for (Json &entry : stored)
      if (entry.is_object() && entry["name"].is_string())
        templates[entry["name"]] = entry["template"];
  return templates;
}

/// Null where the files leave it to the tokenizer's class.
Json readEosToken(const ModelFiles &files) {
  for (const char *name : {"tokenizer_config.json", "special_tokens_map.json"})
    if (Json token = parseModelFile(files, name)["eos_token"]; !token.is_null())
      return token.is_object() ? token["content"] : token;
  return nullptr;
}

/// Whether the model's tokenizer lacks a token, the template or the EOS of the
/// store's. `checkTokenizer` has compared the tokens that both have.
bool differsFromModel(const ModelFiles &store, const ModelFiles &model) {
  if (auto templates = readTemplates(store);
      !templates.empty() && templates != readTemplates(model))
    return true;
  if (Json own = readEosToken(store), theirs = readEosToken(model);
      !own.is_null() && !theirs.is_null() && own != theirs)
    return true;
  if (!store.contains(tokenizerFile) || !model.contains(tokenizerFile))
    return false;
  auto known =
      readVocabulary(model.at(tokenizerFile), "the model's tokenizer.json");
  // A tokenizer's config can add tokens too.
  if (Json added = parseModelFile(
          model, "tokenizer_config.json")["added_tokens_decoder"];
      added.is_object())
    for (const auto &entry : added.items())
      known.try_emplace(parseInteger(entry.key()).value_or(-1));
  return std::ranges::any_of(
      readVocabulary(store.at(tokenizerFile), "the store's tokenizer.json"),
      [&](const auto &entry) { return !known.contains(entry.first); });
}

/// This also sees a difference in how text is normalised and split.
bool wasMadeWithOtherFile(const StoreTokenizer &store,
                          const ModelFiles &model) {
  return store.sourceHashes.contains(tokenizerFile) &&
         model.contains(tokenizerFile) &&
         store.sourceHashes.at(tokenizerFile) !=
             formatHash(hashBytes(model.at(tokenizerFile)));
}

/// Stores of earlier releases have a config that only transformers 5 loads.
void makePortable(ModelFiles &tokenizer) {
  Json config = parseModelFile(tokenizer, "tokenizer_config.json");
  const Json before = config;
  if (config.contains("tokenizer_class") &&
      config["tokenizer_class"] == "TokenizersBackend")
    config["tokenizer_class"] = "PreTrainedTokenizerFast";
  if (config.contains("extra_special_tokens") &&
      config["extra_special_tokens"].is_array()) {
    config["additional_special_tokens"] = Json(config["extra_special_tokens"]);
    config.erase("extra_special_tokens");
  }
  if (config == before)
    return;
  // "No limit" is an integer of 31 digits, which the library has read as a
  // float.
  if (config.contains("model_max_length") &&
      config["model_max_length"].is_number_float())
    config.erase("model_max_length");
  tokenizer["tokenizer_config.json"] = config.dump(2) + "\n";
}

} // namespace

void checkTokenizer(const StoreTokenizer &store, const ModelFiles &model) {
  auto found = model.find(tokenizerFile);
  if (found == model.end())
    return;
  Path path = store.folder / tokenizerFile;
  std::string text(MappedFile(path).bytes());
  if (text == found->second)
    return;
  auto theirs = readVocabulary(found->second, "the model's tokenizer.json");
  for (const auto &[id, token] : readVocabulary(text, path.string()))
    if (auto other = theirs.find(id);
        other != theirs.end() && other->second != token)
      throw badInput("{}: was made with the tokenizer {}, which is not the "
                     "model's: token {} is '{}' in one and '{}' in the other. "
                     "Run spdata with this model as --tokenizer.",
                     store.folder.parent_path().string(), printable(store.name),
                     id, printable(token), printable(other->second));
}

Masking readMasking(const ModelFiles &model) {
  std::map<int64_t, std::string> vocabulary;
  if (model.contains(tokenizerFile))
    vocabulary = readVocabulary(model.at(tokenizerFile), tokenizerFile);
  else if (model.contains("vocab.txt"))
    for (std::string_view line : split(model.at("vocab.txt"), '\n'))
      vocabulary.emplace(vocabulary.size(), trim(line));

  // Older tokenizers leave the names to their class, which spells them in one
  // of two ways.
  auto has = [&](const char *token) {
    return std::ranges::count(vocabulary | std::views::values, token) > 0;
  };
  bool isAngled =
      has("<mask>") && !has("[MASK]") &&
      !parseModelFile(model, "special_tokens_map.json")
           .contains("mask_token") &&
      !parseModelFile(model, "tokenizer_config.json").contains("mask_token");
  std::map<std::string, std::string> names = {
      {"cls_token", isAngled ? "<s>" : "[CLS]"},
      {"mask_token", isAngled ? "<mask>" : "[MASK]"},
      {"pad_token", isAngled ? "<pad>" : "[PAD]"},
      {"sep_token", isAngled ? "</s>" : "[SEP]"},
      {"unk_token", isAngled ? "<unk>" : "[UNK]"}};
  for (const char *file :
       {"special_tokens_map.json", "tokenizer_config.json"}) {
    Json config = parseModelFile(model, file);
    for (auto &[key, name] : names)
      if (Json &entry =
              config[key].is_object() ? config[key]["content"] : config[key];
          entry.is_string())
        name = entry;
  }

  Masking masking;
  for (const auto &[id, token] : vocabulary) {
    for (const auto &[key, name] : names)
      if (token == name)
        masking.specialTokens.insert(static_cast<int32_t>(id));
    if (token == names["mask_token"])
      masking.token = id;
  }
  return masking;
}

bool adoptTokenizer(const StoreTokenizer &store, ModelFiles &model) {
  ModelFiles own = readModelFiles(store.folder);
  makePortable(own);
  if (own.empty() ||
      (!store.isOverridden && std::ranges::any_of(model, isTokenizerFile) &&
       !wasMadeWithOtherFile(store, model) && !differsFromModel(own, model)))
    return false;
  ModelFiles before = model;
  // An older special_tokens_map.json or template would win over the new ones.
  std::erase_if(model, [&](const auto &file) {
    return isTokenizerFile(file) && !file.first.ends_with(".model");
  });
  model.merge(own);
  return model != before;
}

void addStopTokens(const StoreTokenizer &store, ModelFiles &model) {
  const std::string name = "generation_config.json";
  Json generation = parseModelFile(model, name),
       config = parseModelFile(model, "config.json");
  // Without a generation config, transformers takes these from the model's.
  for (const char *key : {"bos_token_id", "eos_token_id", "pad_token_id"})
    if (const std::string places[] = {key, fmt::format("text_config.{}", key)};
        !model.contains(name) && findFirst(config, places).value)
      generation[key] = *findFirst(config, places).value;
  const Json before = generation;

  // Generation stops at any of the ids, so the model's own stay.
  Json stops = Json::array();
  auto add = [&](const Json &id) {
    if (std::find(stops.begin(), stops.end(), id) == stops.end())
      stops.push_back(id);
  };
  if (store.specialIds.contains("eos_token_id"))
    add(store.specialIds.at("eos_token_id"));
  Json former = generation.value("eos_token_id", Json());
  for (const Json &id : former)
    add(id);
  for (int64_t id : store.stopTokens)
    add(id);
  if (!stops.empty() && stops != former)
    generation["eos_token_id"] = stops.size() == 1 ? stops[0] : stops;
  if (store.specialIds.contains("pad_token_id"))
    generation["pad_token_id"] = store.specialIds.at("pad_token_id");
  if (generation == before)
    return;
  // This flag would let the model's config replace the ids.
  generation.erase("_from_model_config");
  model[name] = generation.dump(2) + "\n";
}

} // namespace sprun
