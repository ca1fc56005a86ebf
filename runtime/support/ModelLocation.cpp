#include "support/ModelLocation.h"

#include "support/Error.h"
#include "support/Json.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

namespace sprun {
namespace {

/// The variables have the precedence that huggingface_hub gives them.
Path hubCache() {
  const std::pair<const char *, const char *> choices[] = {
      {"HF_HUB_CACHE", ""},
      {"HUGGINGFACE_HUB_CACHE", ""},
      {"HF_HOME", "hub"},
      {"XDG_CACHE_HOME", "huggingface/hub"},
      {"HOME", ".cache/huggingface/hub"}};
  for (auto [variable, below] : choices)
    if (const char *value = std::getenv(variable); value && *value)
      return Path(value) / below;
  return {};
}

bool isHubName(const std::string &name) {
  auto isWord = [](std::string_view part) {
    return !part.empty() && part[0] != '.' &&
           std::ranges::all_of(part, [](unsigned char letter) {
             return std::isalnum(letter) || letter == '-' || letter == '_' ||
                    letter == '.';
           });
  };
  std::vector<std::string_view> parts = split(name, '/');
  return parts.size() <= 2 && std::ranges::all_of(parts, isWord) &&
         !name.ends_with(".json");
}

Path findInHubCache(const std::string &name) {
  Path repository =
      hubCache() / fmt::format("models--{}", fmt::join(split(name, '/'), "--"));
  std::error_code ignored;
  if (!exists(repository / "refs/main", ignored))
    throw badInput("{}: is not a folder, and is not in the Hugging Face cache "
                   "({}). If it is a hub name, fetch it with `hf download {}`.",
                   name, hubCache().string(), name);
  MappedFile reference(repository / "refs/main");
  std::string_view revision = trim(reference.bytes());
  if (!isFileName(revision))
    throw badInput("{}: names no snapshot. Fetch the model again with `hf "
                   "download {}`.",
                   (repository / "refs/main").string(), name);
  return repository / "snapshots" / revision;
}

ModelLocation inFolder(const Path &folder, std::string source) {
  std::error_code ignored;
  if (!exists(folder / "config.json", ignored))
    throw badInput("{}: has no config.json, so it is not a Hugging Face model "
                   "folder",
                   folder.string());
  return {folder / "config.json", folder, std::move(source)};
}

} // namespace

bool isAdapterFolder(const std::string &model) {
  std::error_code ignored;
  return exists(Path(model) / adapterConfigName, ignored);
}

std::string findBaseModel(const Path &adapter) {
  if (exists(adapter / "config.json"))
    return adapter;
  Path path = adapter / adapterConfigName;
  Json base = readJsonObject(path)["base_model_name_or_path"];
  if (!base.is_string())
    throw badInput("{}: base_model_name_or_path names no model. Set it.",
                   path.string());
  return base;
}

ModelLocation locateModel(const std::string &model) {
  Path path = model;
  std::error_code ignored;
  if (!exists(path, ignored)) {
    if (!isHubName(model))
      throw badInput("{}: no such file or folder", model);
    return inFolder(findInHubCache(model), model);
  }
  if (is_directory(path))
    return inFolder(path, canonical(path));
  if (path.filename() == "config.json") {
    Path folder = canonical(absolute(path).parent_path());
    return {path, folder, folder};
  }
  if (lowerCase(path.extension().string()) != ".json")
    throw badInput("{}: is not a model. Give a Hugging Face folder, a hub "
                   "name or a config file (*.json).",
                   model);
  return {path, {}, {}};
}

} // namespace sprun
