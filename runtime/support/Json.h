// Small JSON documents: configs, job files and safetensors headers.

#ifndef SPRUN_SUPPORT_JSON_H
#define SPRUN_SUPPORT_JSON_H

#include "support/Files.h"

#include <nlohmann/json.hpp>

#include <span>
#include <string>
#include <string_view>

namespace sprun {

using Json = nlohmann::json;

/// `path` names the text in messages.
Json parseJson(std::string_view text, const Path &path);
Json parseJsonObject(std::string_view text, const Path &path);
Json readJsonObject(const Path &path);

struct JsonMatch {
  /// Null when nothing matched.
  const Json *value = nullptr;
  /// The keys that led to the value, joined by dots; or the one that is
  /// missing.
  std::string key;
};

/// Finds the first of `paths` that is present. A path is keys joined by dots,
/// and `a|b` stands for the first of the two keys that is present. A null or
/// an empty object counts as absent, but for `a?` a null is a value.
JsonMatch findFirst(const Json &root, std::span<const std::string> paths);

/// Whether it is an integer that int64_t holds. The library would convert any
/// other number too, by wrapping it or with undefined behaviour.
bool isInt64(const Json &value);

/// JSON can hold no other text.
bool isUtf8(std::string_view text);

/// 10000.0 and 10000 are one number.
Json canonicalNumber(Json value);

/// The value as JSON, shortened to fit in a message.
std::string excerpt(const Json &value);

} // namespace sprun

#endif // SPRUN_SUPPORT_JSON_H
