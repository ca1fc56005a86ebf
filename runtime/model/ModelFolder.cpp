#include "model/ModelFolder.h"

#include "support/Json.h"
#include "support/Text.h"

namespace sprun {

bool describesProcessor(std::string_view name) {
  return name.ends_with("processor_config.json");
}

static bool describesModel(const std::string &name) {
  constexpr std::string_view starts[] = {
      "config.json",   "generation_config.json",
      "tokenizer",     "vocab.",
      "merges.txt",    "special_tokens_map.",
      "added_tokens.", "chat_template.",
      "tekken.json"};
  return describesProcessor(name) || name.ends_with(".model") ||
         std::ranges::any_of(starts, [&](std::string_view start) {
           return name.starts_with(start);
         });
}

ModelFiles readModelFiles(const Path &folder) {
  ModelFiles files;
  std::error_code ignored;
  for (Path below : {"", "additional_chat_templates"})
    for (const auto &entry :
         std::filesystem::directory_iterator(folder / below, ignored))
      if (Path name = entry.path().filename();
          entry.is_regular_file() && (!below.empty() || describesModel(name)))
        files[below / name] = readFile(entry.path());
  return files;
}

void checkConfig(const Plan &plan, const Path &config, bool needsGradients) {
  auto parse = [](const std::string &text) {
    return parseJson(text, "a value of the plan's config");
  };
  Json root = readJsonObject(config);
  for (const schema::ConfigFactT &fact : plan.model->facts) {
    if (fact.is_for_training && !needsGradients)
      continue;
    JsonMatch match = findFirst(root, fact.paths);
    if ((match.value ? *match.value : parse(fact.fallback)) ==
        parse(fact.value))
      continue;
    throw badInput("{}: {} is {}, but the plan was compiled with {}. Compile a "
                   "plan for this model, or give the model that it is for.",
                   config.string(), printable(match.key),
                   match.value ? excerpt(*match.value) : "not set",
                   printable(fact.value));
  }
}

} // namespace sprun
