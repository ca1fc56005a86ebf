#include "model/ExportedConfig.h"

#include "support/Json.h"
#include "support/Quantisation.h"

namespace sprun {

constexpr const char *configName = "config.json";
constexpr const char *generationName = "generation_config.json";

static Json parseFile(const ModelFiles &files, const std::string &name) {
  auto found = files.find(name);
  return found == files.end()
             ? Json::object()
             : parseJsonObject(asUtf8Text(found->second, name), name);
}

void editConfig(ModelFiles &files, const std::string &edits) {
  if (edits.empty() || !files.contains(configName))
    return;
  Json config = parseFile(files, configName);
  Json patch = parseJsonObject(edits, "the plan's edits of the config");
  for (const auto &[path, value] : patch.items()) {
    size_t dot = path.find('.');
    Json &section =
        dot == std::string::npos ? config : config[path.substr(0, dot)];
    std::string key = path.substr(dot + 1);
    if (section.is_object())
      section.erase(key);
    section.merge_patch(Json{{key, value}});
  }
  files[configName] = config.dump(2) + "\n";
}

void removeQuantisation(ModelFiles &files) {
  if (Json config = parseFile(files, configName); describeAsWidened(config))
    files[configName] = config.dump(2) + "\n";
}

std::optional<std::string>
prepareScoring(ModelFiles &files, const std::set<int32_t> &answerEndings) {
  if (!files.contains(configName))
    return std::nullopt;
  Json config = parseFile(files, configName);
  Json generation = parseFile(files, generationName);
  files.erase(generationName);

  Json &text =
      config.contains("text_config") && config["text_config"].is_object()
          ? config["text_config"]
          : config;
  Json endings = answerEndings;
  for (const Json *source : {&config, &text, &generation})
    for (const Json &id : source->value("eos_token_id", Json()))
      endings.push_back(id);
  Json former = text["pad_token_id"];
  bool endsAnswers =
      std::find(endings.begin(), endings.end(), former) != endings.end();
  if (!endsAnswers)
    return std::nullopt;
  text["pad_token_id"] = nullptr;
  files[configName] = config.dump(2) + "\n";
  return fmt::format("the export has no pad token, since token {} can end an "
                     "answer. To score padded batches, give spdata another "
                     "--pad-token.",
                     former.dump());
}

} // namespace sprun
