#include "options/Yaml.h"

#include "support/Error.h"
#include "support/Text.h"

#include <yaml-cpp/yaml.h>

namespace sprun {
namespace {

Json convertScalar(const YAML::Node &node) {
  const std::string &text = node.Scalar();
  bool isPlain = node.Tag() == "?";
  if (!isPlain)
    return text;
  if (std::string word = lowerCase(text); word == "true" || word == "false")
    return word == "true";
  if (std::optional<int64_t> integer = parseInteger(text))
    return *integer;
  std::optional<double> real = parseReal(text);
  return real ? Json(*real) : Json(text);
}

/// Aliases can make a short file describe a huge value, or an endless one.
class YamlConverter {
public:
  Json convert(const YAML::Node &node, int depth = 0) {
    if (++count > mostValues || depth > mostLevels)
      throw YAML::Exception(node.Mark(),
                            fmt::format("it has over {}, or over {} levels",
                                        formatCount(mostValues, "value"),
                                        mostLevels));
    if (node.IsNull())
      return nullptr;
    if (node.IsScalar())
      return convertScalar(node);
    Json value = node.IsMap() ? Json::object() : Json::array();
    for (const auto &entry : node) {
      if (node.IsSequence())
        value.push_back(convert(entry, depth + 1));
      else if (auto key = entry.first.as<std::string>();
               !value.emplace(key, convert(entry.second, depth + 1)).second)
        throw YAML::Exception(entry.first.Mark(), key + " is given twice");
    }
    return value;
  }

private:
  static constexpr int mostValues = 100'000, mostLevels = 64;
  int count = 0;
};

} // namespace

Json readYamlObject(const Path &path) {
  std::string bytes = readFile(path), text(asUtf8Text(bytes, path));
  if (!isUtf8(text))
    throw badInput("{}: is not UTF-8", path.string());
  try {
    std::vector<YAML::Node> documents = YAML::LoadAll(text);
    std::erase_if(documents, [](const auto &node) { return node.IsNull(); });
    if (documents.size() != 1 || !documents.front().IsMap())
      throw badInput("{}: must hold one YAML document of keys and values",
                     path.string());
    return YamlConverter().convert(documents.front());
  } catch (const YAML::Exception &error) {
    throw badInput("{}:{}: is not valid YAML: {}", path.string(),
                   error.mark.line + 1, printable(error.msg));
  }
}

} // namespace sprun
