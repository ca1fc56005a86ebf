#include "Config.h"

#include "support/Json.h"
#include "support/Quantisation.h"
#include "support/Text.h"

#include "mlir/IR/Builders.h"
#include "llvm/ADT/StringExtras.h"

using sprun::Json;

namespace spcc::import {
namespace {

template <typename Value>
Json toJson(const std::optional<Value> &value) {
  return value ? Json(*value) : Json();
}

void respellRope(Json &config) {
  const std::string section = "rope_scaling|rope_parameters";
  const Json *found = sprun::findFirst(config, {&section, 1}).value;
  Json rope = found && found->is_object() ? *found : Json::object();
  // RoPE by layer type has no older spelling that all families read.
  if (llvm::any_of(rope, [](const Json &value) { return value.is_object(); }))
    return;
  config.erase("rope_scaling");
  config.erase("rope_parameters");
  if (rope.contains("rope_theta"))
    config["rope_theta"] = rope["rope_theta"];
  if (config.contains("rope_theta") && config["rope_theta"].is_number())
    config["rope_theta"] = config["rope_theta"].get<double>();
  if (rope.contains("type"))
    rope.emplace("rope_type", rope["type"]);
  rope.erase("rope_theta");
  rope.erase("type");
  if (rope.contains("rope_type") && rope != Json{{"rope_type", "default"}})
    config["rope_scaling"] = rope;
}

/// transformers 5 renamed some keys. This gives them their older names, which
/// every version reads.
Json inOneSpelling(Json config) {
  config.erase("transformers_version");
  if (config.contains("dtype"))
    config["torch_dtype"] = config["dtype"];
  config.erase("dtype");
  respellRope(config);
  if (auto text = config.find("text_config");
      text != config.end() && text->is_object()) {
    *text = inOneSpelling(*text);
    if (text->contains("torch_dtype"))
      config.emplace("torch_dtype", text->at("torch_dtype"));
    // To transformers, an empty section is not a missing one.
    if (text->empty())
      config.erase(text);
  }
  return config;
}

} // namespace

Config::Config(std::filesystem::path path, const sprun::ImportOptions &options)
    : path(std::move(path)), options(options),
      root(std::make_unique<Json>(sprun::readJsonObject(this->path))),
      edits(std::make_unique<Json>()), defaults(std::make_unique<Json>()),
      pinned(std::make_unique<Json>()), section(root.get()) {}

Config::~Config() = default;

void Config::enterSection(const std::string &name) {
  checkObject({name});
  section = &(*section)[name];
  if (section->is_null())
    *section = Json::object();
  prefix += name + ".";
}

void Config::setDefaults(const Json &values) { *defaults = values; }

void Config::pin(const std::string &name, const Json &value) {
  (*pinned)[name] = value;
}

const Json *Config::findPinned(const Key &key) const {
  auto found =
      pinned->find(llvm::StringRef(key.paths.front()).rtrim('?').str());
  return found == pinned->end() ? nullptr : &*found;
}

const Json *Config::peek(const Key &key) const {
  if (const Json *value = findPinned(key))
    return value->is_null() ? nullptr : value;
  return sprun::findFirst(*section, key.paths).value;
}

void Config::editExport(const std::string &name, const Json &value) {
  (*edits)[name] = value;
}

void Config::replace(const std::string &name, const Json &value,
                     const std::string &origin) {
  editExport(prefix + name, value);
  if (value.is_null())
    section->erase(name);
  else
    (*section)[name] = value;
  origins[name] = origin;
}

void Config::forget(llvm::StringRef name) {
  std::erase_if(facts, [&](const Fact &fact) {
    return llvm::StringRef(fact.paths.front()).ends_with(name);
  });
}

Json Config::read(const Key &key, const Json &fallback) {
  sprun::JsonMatch usual = sprun::findFirst(*defaults, key.paths);
  // A null is not a missing key: the getter's fallback says what it means.
  bool isUsual = usual.value && !(section->contains(usual.key) &&
                                  section->at(usual.key).is_null());
  Json otherwise = sprun::canonicalNumber(isUsual ? *usual.value : fallback);
  const Json *found = peek(key);
  Json value = found ? sprun::canonicalNumber(*found) : otherwise;
  Fact fact{key.paths, otherwise.dump(), value.dump(),
            matters == Matters::InTraining};
  for (std::string &place : fact.paths)
    place.insert(0, prefix);
  if (matters != Matters::Never && !findPinned(key) &&
      !llvm::is_contained(facts, fact))
    facts.push_back(fact);
  return value;
}

Json Config::require(const Key &key, const Json &fallback) {
  Json value = read(key, fallback);
  if (value.is_null())
    throw refuse(key, "the model cannot be built without it");
  return value;
}

sprun::Error Config::refuse(const Key &key, llvm::StringRef reason) const {
  sprun::JsonMatch match = sprun::findFirst(*section, key.paths);
  const std::string &spelling = match.value ? match.key : key.paths.front();
  auto origin = origins.find(spelling.substr(0, spelling.find_first_of(".|")));
  std::string where = origin == origins.end() ? path.string() : origin->second;
  if (origin == origins.end())
    match.key.insert(0, prefix);
  if (!match.value)
    return sprun::badInput("{}: {} is missing: {}", where, match.key,
                           reason.str());
  return sprun::badInput("{}: {} is {}: {}", where, match.key,
                         sprun::excerpt(*match.value), reason.str());
}

int64_t Config::count(const Key &key, std::optional<int64_t> fallback,
                      int64_t max) {
  Json value = require(key, toJson(fallback));
  if (!value.is_number_integer() || value < 1 || value > max)
    throw refuse(key, "it must be a whole number from 1 to " +
                          sprun::formatCount(max));
  return value.get<int64_t>();
}

std::optional<int64_t>
Config::optionalInteger(const Key &key, std::optional<int64_t> fallback) {
  Json value = read(key, toJson(fallback));
  if (value.is_null())
    return std::nullopt;
  if (!sprun::isInt64(value))
    throw refuse(key, "it must be a whole number or null");
  return value.get<int64_t>();
}

double Config::real(const Key &key, std::optional<double> fallback) {
  Json value = require(key, toJson(fallback));
  if (!value.is_number() || value < 0 || value > 1e30)
    throw refuse(key, "it must be a number from 0 to 1e30");
  return value.get<double>();
}

double Config::positive(const Key &key, std::optional<double> fallback) {
  double value = real(key, fallback);
  if (value == 0)
    throw refuse(key, "it must be above 0");
  return value;
}

bool Config::flag(const Key &key, bool fallback) {
  Json value = read(key, fallback);
  if (!value.is_boolean())
    throw refuse(key, "it must be true or false");
  return value.get<bool>();
}

std::string Config::choice(const Key &key,
                           const std::optional<std::string> &fallback,
                           llvm::ArrayRef<llvm::StringRef> supported) {
  Json value = require(key, toJson(fallback));
  if (value.is_string() && synonyms.contains(value))
    value = synonyms.at(value);
  if (!value.is_string() ||
      !llvm::is_contained(supported, value.get<std::string>()))
    throw refuse(key, "that is not supported. Supported: " +
                          llvm::join(supported, ", ") + ".");
  return value.get<std::string>();
}

void Config::checkObject(const Key &key) const {
  const Json *value = peek(key);
  if (value && !value->is_object())
    throw refuse(key, "it must be an object or null");
}

void Config::forbid(const Key &key, llvm::StringRef reason) {
  if (!read(key, nullptr).is_null())
    throw refuse(key, reason);
}

graph::ModelAttr Config::describe(mlir::MLIRContext *context,
                                  llvm::StringRef source) const {
  llvm::SmallVector<graph::FactAttr> attrs;
  for (const Fact &fact : facts) {
    llvm::SmallVector<mlir::StringAttr> paths;
    for (const std::string &path : fact.paths)
      paths.push_back(mlir::StringAttr::get(context, path));
    attrs.push_back(graph::FactAttr::get(context, paths, fact.fallback,
                                         fact.value, fact.isForTraining));
  }
  auto list = [&](llvm::ArrayRef<std::string> names) {
    return names.empty() ? nullptr
                         : mlir::Builder(context).getStrArrayAttr(
                               llvm::to_vector_of<llvm::StringRef>(names));
  };
  Json config = *root;
  sprun::describeAsWidened(config);
  return graph::ModelAttr::get(
      context, source, inOneSpelling(config).dump(), attrs,
      edits->empty() ? nullptr : mlir::StringAttr::get(context, edits->dump()),
      trainedLength, list(carried), list(dropped));
}

} // namespace spcc::import
