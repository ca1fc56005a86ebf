#include "model/OlderModel.h"

#include "model/Peft.h"
#include "model/Reference.h"
#include "model/WeightFiles.h"

namespace sprun {

/// The files in `folder` that a tokenizer would load, and that the export does
/// not replace. An older chat_template.jinja, for one, wins over the config's
/// template.
static std::vector<Path> listStrayTokenizerFiles(const Path &folder,
                                                 const ModelFiles &fresh) {
  std::vector<Path> names = {"tokenizer.json",    "tokenizer_config.json",
                             "tokenizer.model",   "special_tokens_map.json",
                             "added_tokens.json", "vocab.json",
                             "vocab.txt",         "merges.txt",
                             "spiece.model",      "chat_template.jinja",
                             "chat_template.json"};
  std::error_code ignored;
  for (Path path : std::filesystem::directory_iterator(
           folder / "additional_chat_templates", ignored))
    if (path.extension() == ".jinja")
      names.push_back(path.lexically_relative(folder));
  std::vector<Path> strays;
  for (const Path &name : names)
    if (!fresh.contains(name) && exists(folder / name))
      strays.push_back(folder / name);
  return strays;
}

void removeOlderModel(const Path &folder, const ModelFiles &fresh) {
  for (const Path &path : listWeightFiles(folder))
    remove(path);
  const std::string_view names[] = {referenceFileName, "generation_config.json",
                                    "config.json", peft::configName,
                                    peft::modelConfigName};
  for (std::string_view name : names)
    remove(folder / name);
  for (const Path &stray : listStrayTokenizerFiles(folder, fresh))
    remove(stray);
}

void removeOlderShards(const Path &folder, std::span<const Path> staged) {
  std::vector<Path> paths(std::filesystem::directory_iterator(folder), {});
  for (const Path &path : paths)
    if (path.extension() == stagedSuffix
            ? (isShardName(path.stem()) || path.stem() == peft::weightsName) &&
                  std::ranges::count(staged, path) == 0
            : isShardName(path.filename()))
      remove(path);
}

void reportStrayFiles(const Path &folder, const ModelFiles &fresh,
                      const Notify &notify) {
  for (const Path &stray : listStrayTokenizerFiles(folder, fresh))
    notify(fmt::format("{} is not of this model, and transformers will read "
                       "it with the export's tokenizer. Remove it.",
                       stray.string()));
  for (const Path &stray : listConvertedModels(folder))
    notify(fmt::format("{} holds other weights than the export's. Convert the "
                       "model again, or remove it.",
                       stray.string()));
}

} // namespace sprun
