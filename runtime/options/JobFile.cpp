// Reads the JSON or YAML file that --config names.

#include "options/CommandOptions.h"
#include "options/RecipeKeys.h"
#include "options/Spelling.h"
#include "options/Yaml.h"
#include "support/Error.h"
#include "support/Json.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <algorithm>

namespace sprun {
namespace {

std::string replaced(std::string_view text, char from, char to) {
  std::string result(text);
  std::ranges::replace(result, from, to);
  return result;
}

std::string toOptionName(std::string_view key) {
  return replaced(key, '_', '-');
}

/// Reports all the unknown keys at once.
void checkKeys(std::span<const JobEntry> entries, const std::string &path) {
  std::vector<std::string_view> own(spdataKeys().begin(), spdataKeys().end());
  for (const OptionSpec &spec : optionTable())
    own.push_back(spec.name);
  std::vector<std::string> others = listRecipeKeys();
  std::vector<std::string_view> names = own;
  for (std::string &other : others)
    names.push_back(other = toOptionName(other));
  constexpr size_t maxListed = 100;
  size_t unknownCount = 0;
  std::vector<std::string> lines;
  for (const JobEntry &entry : entries) {
    const std::string &key = entry.key;
    std::string name = toOptionName(entry.name);
    if (std::ranges::count(own, name) || ++unknownCount > maxListed)
      continue;
    lines.push_back(fmt::format("{}: unknown key '{}'.", path, printable(key)));
    char separator = key.find('-') == std::string::npos ? '_' : '-';
    if (std::optional<std::string_view> meant = findMisspelt(name, names))
      lines.back() += formatSuggestion(replaced(*meant, '-', separator));
  }
  if (unknownCount > maxListed)
    lines.push_back(fmt::format("{}: and {} more.", path,
                                formatCount(unknownCount - maxListed)));
  if (!lines.empty())
    throw badInput("{}", fmt::join(lines, "\n"));
}

/// The value as it would be typed on the command line.
std::string asText(const OptionSpec &spec, const Json &value,
                   const std::string &origin) {
  // A regular expression may count with {1,2}, and is still one name.
  if (spec.name == "lora-targets" && value.is_string() &&
      value.dump().find('{') != std::string::npos)
    return Json::array({value}).dump();
  if (value.is_string())
    return value.get<std::string>();
  if (value.is_object() && spec.kind == OptionKind::Mesh) {
    std::string text;
    for (const auto &[axis, degree] : value.items())
      text +=
          fmt::format("{}{}={}", text.empty() ? "" : ",", axis, degree.dump());
    return text.empty() ? std::string(spec.fallback) : text;
  }
  if (spec.kind == OptionKind::Path || spec.kind == OptionKind::Model)
    throw badInput("{}: must be a path in quotes, not {}", origin,
                   excerpt(value));
  if (value.is_number_float())
    return fmt::format("{}", value.get<double>());
  return value.dump();
}

/// A path is relative to the job file. A MODEL is a path unless it can only be
/// a hub name.
std::string resolvePath(const OptionSpec &spec, const std::string &text,
                        const Path &folder) {
  const char *home = std::getenv("HOME");
  Path path = home && text.starts_with("~/") ? Path(home) / text.substr(2)
                                             : folder / text;
  std::error_code ignored;
  bool isPath = spec.kind == OptionKind::Model
                    ? exists(path, ignored) || exists(Path(text), ignored) ||
                          text.starts_with('.') || text.ends_with(".json") ||
                          text.ends_with(".mlir")
                    : spec.kind == OptionKind::Path && text != "-";
  return isPath && !text.empty() ? path.string() : text;
}

/// Notes which of the files that the job names can be made from it.
void addMakingCommands(const Json &job, const std::string &path,
                       Settings &settings) {
  auto has = [&](const char *name) { return job.value(name, Json(0)) != 0; };
  auto note = [&](const AnyOption &option, std::string_view program) {
    // spdata does not write a mix of several stores.
    if (auto found = settings.find(option.spec().name);
        found != settings.end() && found->second.more.empty())
      found->second.makingCommand =
          fmt::format("{} --config {}", program, shellWord(path));
  };
  TrainOptions options;
  note(options.plan,
       settings.contains(options.model.spec().name) ? "spcc" : "spcc MODEL");
  if (has("inputs"))
    note(options.data, "spdata");
  if (has("inputs") && has("eval_split"))
    note(options.evalData, "spdata");
}

/// sprun finds what `spcc --train` has put where the job names no path.
void addDefaultPaths(const Json &job, Arguments &arguments) {
  const std::string &path = arguments.jobFilePath;
  auto offer = [&](const AnyOption &option, const std::string &text) {
    const OptionSpec &spec = option.spec();
    return exists(Path(text)) && !arguments.commandLine.contains(spec.name) &&
           arguments.jobFile
               .try_emplace(std::string(spec.name),
                            makeSetting(spec, {{text}}, path))
               .second;
  };
  TrainOptions options;
  offer(options.plan, defaultPlanPath(path));
  if (job.contains("inputs") && offer(options.data, defaultStorePath(path)) &&
      job.value("eval_split", Json(0)) != 0)
    offer(options.evalData, defaultStorePath(path) + "-eval");
}

std::string stemOf(const std::string &jobPath) {
  return (Path(".") / jobPath).replace_extension().lexically_normal();
}

JobEntries readEntries(const std::string &path) {
  std::string suffix = lowerCase(Path(path).extension().string());
  bool isYaml = suffix == ".yaml" || suffix == ".yml";
  JobEntries job = translateRecipe(
      isYaml ? readYamlObject(path) : readJsonObject(path), path);
  checkKeys(job.entries, path);
  return job;
}

} // namespace

std::string defaultPlanPath(const std::string &jobPath) {
  return stemOf(jobPath) + ".plan";
}

std::string defaultStorePath(const std::string &jobPath) {
  return stemOf(jobPath) + "-tokens";
}

void readJobFile(Arguments &arguments) {
  const std::string &path = arguments.jobFilePath;
  JobEntries job = readEntries(path);
  Json values = Json::object();
  std::map<std::string, std::string> keys;
  for (const auto &[name, key, value] : job.entries) {
    if (value.is_null())
      continue;
    std::string origin = fmt::format("{}: {}", path, key);
    // Two keys of a recipe may imply one setting, as QLoRA's two do.
    if (auto [first, isNew] = keys.try_emplace(name, key);
        !isNew && values[name] != value)
      throw badInput("{}: is given twice, also as {}. Keep one.", origin,
                     first->second);
    values[name] = value;
    const OptionSpec *spec = findOption(toOptionName(name));
    if (!spec || (spec->kind == OptionKind::Names && value == Json::array()))
      continue;
    bool isList = spec->canRepeat && value.is_array() && !value.empty();
    std::vector<std::string> texts;
    for (const Json &item : isList ? value : Json::array({value}))
      texts.push_back(resolvePath(*spec, asText(*spec, item, origin),
                                  Path(path).parent_path()));
    arguments.jobFile[std::string(spec->name)] =
        makeSetting(*spec, texts, origin);
  }
  addMakingCommands(values, path, arguments.jobFile);
  if (arguments.command != Compile)
    addDefaultPaths(values, arguments);
  arguments.jobValues = values.dump();
  arguments.jobNotice = job.notice;
}

} // namespace sprun
