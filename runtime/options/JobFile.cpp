// Reads the JSON file that --config names.

#include "options/OptionValue.h"
#include "options/Options.h"
#include "support/Error.h"
#include "support/Json.h"
#include "support/Text.h"

#include <algorithm>

namespace sprun {
namespace {

/// The keys that are only spdata's. A test keeps this in step with its --help.
constexpr std::string_view tokenizingKeys[] = {
    "inputs",    "tokenizer",  "columns",       "text-by",
    "split",     "subset",     "chat-template", "eos-token",
    "pad-token", "eval-split", "show",          "workers"};

std::string replaced(std::string_view text, char from, char to) {
  std::string result(text);
  std::ranges::replace(result, from, to);
  return result;
}

Error unknownKey(const Path &file, const std::string &key) {
  std::vector<std::string_view> names(std::begin(tokenizingKeys),
                                      std::end(tokenizingKeys));
  for (const OptionSpec &spec : optionTable())
    names.push_back(spec.name);
  std::string_view name = nearest(replaced(key, '_', '-'), names);
  bool usesDashes = key.find('-') != std::string::npos;
  return badInput("{}: unknown key '{}'. Did you mean '{}'?", file.string(),
                  printable(key),
                  usesDashes ? std::string(name) : replaced(name, '-', '_'));
}

/// The value as it would be typed on the command line.
std::string asText(const OptionSpec &spec, const Json &value,
                   const std::string &origin) {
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

std::string resolvePath(const OptionSpec &spec, const std::string &text,
                        const Path &folder) {
  Path path = folder / text;
  std::error_code ignored;
  bool isPath = spec.kind == OptionKind::Model
                    ? exists(path, ignored) || exists(Path(text), ignored) ||
                          text.starts_with('.') || text.ends_with(".json") ||
                          text.ends_with(".mlir")
                    : spec.kind == OptionKind::Path && text != "-";
  return isPath && !text.empty() ? path.string() : text;
}

} // namespace

Settings readJobFile(const std::string &path) {
  Settings settings;
  Json job = readJsonObject(path);
  for (const auto &[key, value] : job.items()) {
    std::string name = lowerCase(replaced(key, '_', '-'));
    if (std::ranges::count(tokenizingKeys, name))
      continue;
    const OptionSpec *spec = findOption(name);
    if (!spec)
      throw unknownKey(path, key);
    if (value.is_null())
      continue;
    std::string origin = fmt::format("{}: {}", path, key);
    bool isList = spec->canRepeat() && value.is_array() && !value.empty();
    std::vector<std::string> texts;
    for (const Json &item : isList ? value : Json::array({value}))
      texts.push_back(resolvePath(*spec, asText(*spec, item, origin),
                                  Path(path).parent_path()));
    if (!settings.try_emplace(name, makeSetting(*spec, texts, origin)).second)
      throw badInput("{}: is given twice. Keep one.", origin);
  }
  return settings;
}

} // namespace sprun
