#include "RopeSection.h"

#include "options/Spelling.h"
#include "support/Json.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <cmath>

using sprun::Json;

namespace spcc::import {
namespace {

/// Where a config has both, the first replaces the second.
constexpr const char *eitherSection = "rope_scaling|rope_parameters";
constexpr const char *originalKey = "original_max_position_embeddings";
constexpr const char *shareKey = "partial_rotary_factor";

constexpr std::string_view scalingKeys[] = {
    "rope_type",        "type",
    "factor",           originalKey,
    "low_freq_factor",  "high_freq_factor",
    "attention_factor", "beta_fast",
    "beta_slow",        "mscale",
    "mscale_all_dim",   "truncate",
    "short_factor",     "long_factor",
    "rope_theta"};

/// An unknown key is harmless in a config, but in --rope-scaling it is a typo.
void checkScalingOption(const Json &rope, const std::string &origin) {
  if (rope.size() > rope.count("rope_theta") && !rope.contains("rope_type") &&
      !rope.contains("type"))
    throw sprun::badInput(
        R"({}: has no rope_type, as in {{"rope_type": "yarn", "factor": 4}})",
        origin);
  std::vector<std::string> unknown;
  for (const auto &[key, value] : rope.items())
    if (!llvm::is_contained(scalingKeys, key))
      unknown.push_back(fmt::format(
          "{}: unknown key '{}'.{}", origin, sprun::printable(key),
          sprun::formatSuggestion(sprun::findMisspelt(key, scalingKeys))));
  if (!unknown.empty())
    throw sprun::badInput("{}", fmt::join(unknown, "\n"));
  if (rope.value("factor", Json(1)) < 1)
    throw sprun::badInput("{}: factor must be a number of at least 1", origin);
}

} // namespace

RopeSection::RopeSection(Config &config, RopeStyle style)
    : config(config), style(std::move(style)) {
  checkLayout();
}

/// Refuses what transformers would fail on, or would leave unread.
void RopeSection::checkLayout() const {
  if (!style.layerType) {
    config.checkObject(eitherSection);
    for (const char *type : {"full_attention", "sliding_attention"})
      config.forbid(key(type), "this family has one RoPE for all its layers");
    return;
  }
  for (const Key &section :
       {Key("rope_scaling"), Key("rope_parameters"), key()})
    config.checkObject(section);
  config.forbid("rope_parameters.rope_type|type|rope_theta",
                "this family has RoPE by layer type, so put it under "
                "full_attention or sliding_attention");
  if (const Json *old = config.peek("rope_scaling.type");
      style.isScaled && old && *old != type())
    throw config.refuse("rope_scaling.type",
                        "transformers ignores that key in this family. Call "
                        "it rope_type.");
}

Key RopeSection::key() const {
  if (!style.layerType)
    return eitherSection;
  Key section = {fmt::format("rope_parameters.{}", style.layerType)};
  if (style.isScaled)
    section.paths.insert(section.paths.begin(), "rope_scaling");
  return section;
}

Key RopeSection::key(const char *name) const {
  Key places = key();
  for (std::string &path : places.paths)
    path += fmt::format(".{}", name);
  return places;
}

Json RopeSection::defaults() const {
  return config.peek(key()) ? Json::object() : Json::parse(style.defaults);
}

std::optional<double>
RopeSection::defaultOf(const char *name, std::optional<double> fallback) const {
  Json section = defaults();
  return section.contains(name) ? section[name].get<double>() : fallback;
}

double RopeSection::real(const char *name,
                         std::optional<double> fallback) const {
  return config.real(key(name), defaultOf(name, fallback));
}

double RopeSection::positive(const char *name,
                             std::optional<double> fallback) const {
  return config.positive(key(name), defaultOf(name, fallback));
}

bool RopeSection::flag(const char *name, bool fallback) const {
  return config.flag(key(name), defaults().value(name, fallback));
}

std::string RopeSection::type() const {
  Key places = key("rope_type");
  places.paths.push_back(key("type").paths.back());
  return config.choice(places, defaults().value("rope_type", "default"),
                       style.types);
}

bool RopeSection::isProportional() const {
  return llvm::is_contained(style.types, "proportional") &&
         type() == "proportional";
}

Key RopeSection::thetaKey() const {
  Key places = key("rope_theta");
  if (style.thetaKey && !defaults().contains("rope_theta"))
    places.paths.emplace_back(style.thetaKey);
  return places;
}

double RopeSection::theta() const {
  double theta = config.real(thetaKey(), defaultOf("rope_theta", style.theta));
  if (theta <= 1)
    throw config.refuse(thetaKey(), "it must be above 1");
  return theta;
}

double RopeSection::share() const {
  Key places = key(shareKey);
  places.paths.emplace_back(shareKey);
  double share = config.real(places, defaultOf(shareKey, style.share));
  if (share != 1 && !style.mayBePartial && !isProportional())
    throw config.refuse(places, "this family rotates the whole of each head");
  if (share > 1)
    throw config.refuse(places, "it must be at most 1");
  return share;
}

double RopeSection::originalLength() const {
  if (style.originalLength)
    return static_cast<double>(
        config.count(originalKey, style.originalLength, INT32_MAX));
  Key places = key(originalKey);
  if (!style.layerType)
    places.paths.insert(places.paths.begin(), originalKey);
  if (!defaults().contains(originalKey))
    places.paths.emplace_back("max_position_embeddings");
  return static_cast<double>(config.count(
      places, defaults().value(originalKey, style.positions), INT32_MAX));
}

bool RopeSection::isScalingOverridden() const {
  return style.isScaled && config.options.ropeScaling;
}

bool RopeSection::isThetaOverridden() const {
  if (style.layerType && llvm::StringRef(style.layerType) != "full_attention")
    return false;
  return config.options.ropeTheta ||
         (isScalingOverridden() &&
          Json::parse(*config.options.ropeScaling).contains("rope_theta"));
}

Json RopeSection::readScalingOption() const {
  const auto &option = config.options.ropeScaling;
  Json rope = Json::parse(*option);
  checkScalingOption(rope, option.origin());
  const Json former = config.read(key(), defaults());
  // If the model already has YaRN, the new factor extends its original length,
  // and the model keeps its own rule for the gain.
  if (type() == "yarn" &&
      rope.value("rope_type", rope.value("type", Json())) == "yarn") {
    rope.emplace(originalKey, originalLength());
    for (const char *name : {"mscale", "mscale_all_dim"})
      if (former.contains(name))
        rope.emplace(name, former[name]);
  }
  // The section may also hold values that are no part of the scaling.
  for (const auto &[name, value] : former.items())
    if (!llvm::is_contained(scalingKeys, name))
      rope[name] = value;
  return rope;
}

void RopeSection::supersedeParameters(const Json &theta,
                                      const std::string &origin) {
  Json byType;
  if (const Json *given = config.peek("rope_parameters");
      given && style.layerType) {
    byType = *given;
    Json &own = byType[style.layerType];
    if (isScalingOverridden() || !own.is_object())
      own = {{"rope_type", "default"}};
    own["rope_theta"] = theta;
  }
  config.replace("rope_parameters", byType, origin);
}

// The new values go under the keys of transformers 4, which every version
// reads. Applying them a second time changes nothing.
void RopeSection::applyOverrides() {
  if (!isScalingOverridden() && !isThetaOverridden())
    return;
  auto scope = config.readAs(Matters::Never);
  const auto &scaling = config.options.ropeScaling;
  const auto &theta = config.options.ropeTheta;
  const std::string &origin = scaling ? scaling.origin() : theta.origin();
  Json rope = scaling           ? readScalingOption()
              : style.layerType ? config.read("rope_scaling", Json::object())
                                : config.read(key(), defaults());
  Json base = config.read(thetaKey(), *defaultOf("rope_theta", style.theta));
  if (isThetaOverridden())
    base = theta ? Json(*theta) : rope["rope_theta"];
  if (base.is_number())
    base = base.get<double>();
  if (rope.contains(shareKey))
    config.replace(shareKey, rope[shareKey], origin);
  if (rope.contains("type"))
    rope.emplace("rope_type", rope["type"]);
  for (const char *name : {"rope_theta", "type", shareKey})
    rope.erase(name);

  supersedeParameters(base, theta ? theta.origin() : origin);
  config.replace(style.thetaKey, base, theta ? theta.origin() : origin);
  config.replace("rope_scaling", rope, origin);
  if (scaling && type() == "yarn") {
    // Some versions of transformers compute the factor from these two lengths.
    double original = originalLength();
    double factor = positive("factor", std::nullopt);
    rope[originalKey] = std::llround(original);
    config.replace(
        "max_position_embeddings",
        std::llround(std::clamp<double>(original * factor, 1, INT32_MAX)),
        origin);
  }
  rope.emplace("rope_type", "default");
  bool saysNothing = rope.size() == 1 && rope["rope_type"] == "default";
  config.replace("rope_scaling", saysNothing ? Json() : rope, origin);
}

} // namespace spcc::import
