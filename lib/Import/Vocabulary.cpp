#include "Vocabulary.h"

#include "spcc/Import/Import.h"
#include "support/Json.h"
#include "support/Text.h"

#include <set>

using namespace mlir;
using sprun::Json;

int64_t spcc::countTokens(const sprun::Path &folder, const AddedTokens &added) {
  sprun::Path file = folder / "tokenizer.json";
  if (!exists(file))
    throw sprun::badInput("{}: the model has no tokenizer.json to count the "
                          "tokens by. Give --vocab-size too.",
                          added.origin());
  std::set<std::string> tokens;
  auto note = [&](const Json &token) {
    if (token.is_string())
      tokens.insert(token.get<std::string>());
  };
  auto noteContents = [&](const Json &entries) {
    for (const Json &entry : entries)
      note(entry.is_object() ? entry.value("content", Json()) : Json());
  };
  Json tokenizer = sprun::readJsonObject(file);
  // Unigram models list [token, score] pairs, and the others map tokens to ids.
  if (const Json *vocabulary =
          sprun::findFirst(tokenizer, {{"model.vocab"}}).value)
    for (const auto &[token, entry] : vocabulary->items())
      note(entry.is_array() && !entry.empty() ? entry[0] : Json(token));
  noteContents(tokenizer["added_tokens"]);
  if (file.replace_filename("tokenizer_config.json"); exists(file))
    noteContents(sprun::readJsonObject(file)["added_tokens_decoder"]);
  tokens.insert(added->begin(), added->end());
  return std::ssize(tokens);
}

namespace spcc::import {

Dim readVocabulary(Config &config, int64_t fallback) {
  constexpr const char *key = "vocab_size";
  const sprun::ImportOptions &options = config.options;
  if (!options.vocabSize && !options.addTokens)
    return {"vocab", config.count(key, fallback)};
  // The plan takes weights of the old size and of the new.
  auto scope = config.readAs(Matters::Never);
  int64_t stored = config.count(key, fallback);
  if (config.isReplaced(key))
    return {"vocab", stored};
  int64_t size = options.vocabSize
                     ? *options.vocabSize
                     : std::max(stored, countTokens(config.path.parent_path(),
                                                    options.addTokens));
  const std::string &origin = options.vocabSize ? options.vocabSize.origin()
                                                : options.addTokens.origin();
  if (size < stored)
    throw sprun::badInput("{} is {}, and the model already has {} rows", origin,
                          size, stored);
  config.replace(key, size, origin);
  return {"vocab", config.count(key, fallback)};
}

void untieHead(Config &config, graph::ProgramOp program) {
  bool wasTied = false;
  program.walk([&](graph::OutputLayerOpInterface loss) {
    auto table = loss.getWeight().getDefiningOp<graph::ParameterOp>();
    if (!table || table->hasOneUse())
      return;
    graph::CheckpointFields own = table.getCheckpoint().getFields(), copy = own;
    auto layerOf = [](Attribute name) {
      StringRef module = cast<StringAttr>(name).getValue().rsplit('.').first;
      return module.substr(module.rfind('.') + 1);
    };
    // Each has its older spellings among the aliases.
    SmallVector<Attribute> tables, heads;
    for (Attribute alias : own.aliases)
      if (alias != own.name)
        (layerOf(alias) == layerOf(own.name) ? tables : heads).push_back(alias);
    OpBuilder builder(loss);
    auto list = [&](ArrayRef<Attribute> names) {
      return names.empty() ? nullptr : builder.getArrayAttr(names);
    };
    own.aliases = list(tables);
    copy.name = cast<StringAttr>(heads.front());
    copy.aliases = list(ArrayRef(heads).drop_front());
    copy.origin = own.name;
    auto head = cast<graph::ParameterOp>(builder.clone(*table));
    head->setLoc(loss.getLoc());
    table.setCheckpointAttr(graph::CheckpointAttr::get(own));
    head.setCheckpointAttr(graph::CheckpointAttr::get(copy));
    loss.getWeightMutable().set(head);
    wasTied = true;
  });
  if (!wasTied)
    return;
  constexpr const char *key = "tie_word_embeddings";
  config.forget(key);
  config.editExport(key, false);
  config.replace(key, false, config.options.untieEmbeddings.origin());
}

} // namespace spcc::import
