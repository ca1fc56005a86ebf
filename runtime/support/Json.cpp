#include "support/Json.h"

#include "support/Error.h"
#include "support/Text.h"

#include <algorithm>

namespace sprun {
namespace {

/// Copying and printing a document recurse, so its depth must be bounded.
constexpr int maxNesting = 64;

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

Json parseJsonObject(std::string_view text, const Path &path) {
  auto limitNesting = [&](int depth, Json::parse_event_t, Json &) {
    if (depth > maxNesting)
      throw badInput("{}: is nested more than {} levels deep", path.string(),
                     maxNesting);
    return true;
  };
  Json root;
  try {
    root = Json::parse(text, limitNesting);
  } catch (const Json::parse_error &error) {
    std::string_view before = text.substr(0, error.byte ? error.byte - 1 : 0);
    throw badInput("{}:{}: is not valid JSON: {}", path.string(),
                   std::ranges::count(before, '\n') + 1, explanation(error));
  } catch (const Json::exception &error) {
    throw badInput("{}: is not valid JSON: {}", path.string(),
                   explanation(error));
  }
  if (!root.is_object())
    throw badInput("{}: must hold a JSON object, not {}", path.string(),
                   excerpt(root));
  return root;
}

Json readJsonObject(const Path &path) {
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
