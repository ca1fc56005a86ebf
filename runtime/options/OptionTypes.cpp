// Converts between the canonical spelling of a value and its C++ type.

#include "options/OptionValue.h"
#include "support/Error.h"
#include "support/Json.h"
#include "support/Text.h"

#include <algorithm>
#include <cmath>

namespace sprun {

void decodeValue(const OptionSpec &, const Setting &setting, bool &value) {
  value = setting.value == "true";
}

void decodeValue(const OptionSpec &, const Setting &setting, int64_t &value) {
  value = parseInteger(setting.value).value();
}

void decodeValue(const OptionSpec &, const Setting &setting, double &value) {
  value = parseReal(setting.value).value();
}

void decodeValue(const OptionSpec &, const Setting &setting,
                 std::string &value) {
  value = setting.value;
}

void decodeValue(const OptionSpec &, const Setting &setting, Path &value) {
  value = setting.value;
}

void decodeValue(const OptionSpec &, const Setting &setting, Seconds &value) {
  // A time that overflowed is spelt "infs", and never comes.
  value = Seconds(parseDuration(setting.value).value_or(HUGE_VAL));
}

void decodeValue(const OptionSpec &spec, const Setting &setting,
                 Period &value) {
  if (std::optional<int64_t> steps = parseInteger(setting.value))
    value = *steps;
  else if (setting.value == "epoch")
    value = EachEpoch();
  else
    decodeValue(spec, setting, value.emplace<Seconds>());
}

void decodeValue(const OptionSpec &, const Setting &setting,
                 MeshDegrees &value) {
  value = setting.value == "auto" ? MeshDegrees{.isAuto = true}
                                  : parseMesh(setting.value, setting.origin);
}

void decodeValue(const OptionSpec &spec, const Setting &setting,
                 std::vector<std::string> &value) {
  value = spec.canRepeat ? setting.values()
                         : Json::parse(setting.value).get<Texts>();
}

Texts encodeValue(const OptionSpec &, bool value) {
  return {fmt::to_string(value)};
}

Texts encodeValue(const OptionSpec &, int64_t value) {
  return {fmt::to_string(value)};
}

Texts encodeValue(const OptionSpec &, double value) {
  return {fmt::to_string(value)};
}

Texts encodeValue(const OptionSpec &, const std::string &value) {
  return {value};
}

Texts encodeValue(const OptionSpec &, const Path &value) {
  return {value.string()};
}

Texts encodeValue(const OptionSpec &, Seconds value) {
  return {fmt::format("{}s", value.count())};
}

Texts encodeValue(const OptionSpec &, EachEpoch) { return {"epoch"}; }

Texts encodeValue(const OptionSpec &spec, const Period &value) {
  return std::visit([&](auto held) { return encodeValue(spec, held); }, value);
}

Texts encodeValue(const OptionSpec &, const MeshDegrees &value) {
  return {value.isAuto
              ? "auto"
              : fmt::format("dp={},sp={},tp={}", value.dp, value.sp, value.tp)};
}

Texts encodeValue(const OptionSpec &spec,
                  const std::vector<std::string> &value) {
  if (spec.canRepeat)
    return value;
  return {Json(value).dump(-1, ' ', false, Json::error_handler_t::replace)};
}

size_t findChoice(const OptionSpec &spec, std::string_view word) {
  std::vector<std::string_view> words = split(spec.placeholder, '|');
  return std::ranges::find(words, word) - words.begin();
}

std::string getChoice(const OptionSpec &spec, size_t index) {
  return std::string(split(spec.placeholder, '|').at(index));
}

} // namespace sprun
