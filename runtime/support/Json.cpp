#include "support/Json.h"

#include "support/Error.h"
#include "support/Text.h"

#include <algorithm>

namespace sprun {
namespace {

/// Copying and printing a document recurse, so its depth must be bounded.
constexpr int maxNesting = 64;

/// With a callback the parser could count for us, but it then takes quadratic
/// time over a list of objects.
bool isNestedTooDeeply(std::string_view text) {
  int64_t depth = 0;
  bool isInString = false;
  for (size_t at = 0; at < text.size() && depth <= maxNesting; ++at) {
    char letter = text[at];
    if (letter == '"')
      isInString = !isInString;
    else if (isInString)
      at += letter == '\\';
    else if (letter == '[' || letter == '{')
      ++depth;
    else if (letter == ']' || letter == '}')
      --depth;
  }
  return depth > maxNesting;
}

/// The parser's own explanation, without its error number and position.
std::string explanation(const Json::exception &error) {
  std::string_view text = error.what();
  size_t dash = text.find(" - ");
  size_t start = dash == std::string_view::npos ? text.find(' ') + 1 : dash + 3;
  return printable(text.substr(start), 160);
}

JsonMatch follow(const Json &root, std::string_view path) {
  JsonMatch match{&root, ""};
  for (std::string_view step : split(path, '.')) {
    const Json *parent = std::exchange(match.value, nullptr);
    for (std::string_view key : split(step, '|')) {
      bool takesNull = key.ends_with('?');
      key.remove_suffix(takesNull);
      auto found = parent->find(key);
      if (found == parent->end() || (found->is_null() && !takesNull) ||
          (found->is_object() && found->empty()))
        continue;
      match.value = &*found;
      match.key += fmt::format("{}{}", match.key.empty() ? "" : ".", key);
      break;
    }
    if (!match.value)
      return {};
  }
  return match;
}

} // namespace

Json parseJson(std::string_view text, const Path &path) {
  if (isNestedTooDeeply(text))
    throw badInput("{}: is nested more than {} levels deep", path.string(),
                   maxNesting);
  try {
    return Json::parse(text);
  } catch (const Json::parse_error &error) {
    std::string_view before = text.substr(0, error.byte ? error.byte - 1 : 0);
    throw badInput("{}:{}: is not valid JSON: {}", path.string(),
                   std::ranges::count(before, '\n') + 1, explanation(error));
  } catch (const Json::exception &error) {
    throw badInput("{}: is not valid JSON: {}", path.string(),
                   explanation(error));
  }
}

Json parseJsonObject(std::string_view text, const Path &path) {
  Json root = parseJson(text, path);
  if (!root.is_object())
    throw badInput("{}: must hold a JSON object, not {}", path.string(),
                   excerpt(root));
  return root;
}

Json readJsonObject(const Path &path) {
  // A folder from elsewhere may hold a link to one that never ends.
  if (std::error_code ignored;
      (is_character_file(path, ignored) || is_block_file(path, ignored)) &&
      !isPipe(path))
    throw badInput("{}: is a device, not a JSON file", path.string());
  std::string bytes = readFile(path);
  return parseJsonObject(asUtf8Text(bytes, path), path);
}

JsonMatch findFirst(const Json &root, std::span<const std::string> paths) {
  for (const std::string &path : paths)
    if (JsonMatch match = follow(root, path); match.value)
      return match;
  if (paths.empty())
    return {};
  std::string key = paths[0].substr(paths[0].rfind('|') + 1);
  std::erase(key, '?');
  return {nullptr, key};
}

bool isInt64(const Json &value) {
  return value.is_number_unsigned() ? value.get<uint64_t>() <= INT64_MAX
                                    : value.is_number_integer();
}

bool isUtf8(std::string_view text) {
  try {
    return !Json(text).dump().empty();
  } catch (const Json::type_error &) {
    return false;
  }
}

Json canonicalNumber(Json value) {
  if (value.is_number_float() && std::abs(value.get<double>()) < 0x1p53 &&
      value == static_cast<int64_t>(value.get<double>()))
    return value.get<int64_t>();
  return value;
}

std::string excerpt(const Json &value) {
  return printable(value.dump(-1, ' ', false, Json::error_handler_t::replace));
}

} // namespace sprun
