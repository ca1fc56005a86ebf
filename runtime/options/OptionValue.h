// An option's value as text and as a C++ type. Every value is checked once and
// given one canonical spelling, which is what plans and checkpoints record.

#ifndef SPRUN_OPTIONS_OPTIONVALUE_H
#define SPRUN_OPTIONS_OPTIONVALUE_H

#include "options/Arguments.h"
#include "support/Files.h"

#include <chrono>
#include <cstdint>
#include <variant>

namespace sprun {

using Seconds = std::chrono::duration<double>;

struct EachEpoch {
  bool operator==(const EachEpoch &) const = default;
};

/// A number of steps, a time, or an epoch.
using Period = std::variant<int64_t, Seconds, EachEpoch>;

struct MeshDegrees {
  int64_t dp = 1;
  int64_t sp = 1;
  int64_t tp = 1;
  /// The compiler is to search for the degrees.
  bool isAuto = false;
};

/// In these, `origin` says where the value came from, for messages.
void checkRankCount(int64_t ranks, std::string_view origin);
MeshDegrees parseMesh(std::string_view text, std::string_view origin);
Setting makeSetting(const OptionSpec &spec, std::span<const std::string> texts,
                    const std::string &origin);

/// Whether the canonical `value` is the option's default. A plan or a
/// checkpoint that is older than an option has that value without recording it.
bool isDefault(const OptionSpec &spec, std::string_view value);

/// From a setting that `makeSetting` has checked to its value.
void decodeValue(const OptionSpec &, const Setting &, bool &value);
void decodeValue(const OptionSpec &, const Setting &, int64_t &value);
void decodeValue(const OptionSpec &, const Setting &, double &value);
void decodeValue(const OptionSpec &, const Setting &, std::string &value);
void decodeValue(const OptionSpec &, const Setting &, Path &value);
void decodeValue(const OptionSpec &, const Setting &, Seconds &value);
void decodeValue(const OptionSpec &, const Setting &, Period &value);
void decodeValue(const OptionSpec &, const Setting &, MeshDegrees &value);
void decodeValue(const OptionSpec &, const Setting &,
                 std::vector<std::string> &value);

/// From a value to what would be typed for it, once or several times.
using Texts = std::vector<std::string>;
Texts encodeValue(const OptionSpec &, bool value);
Texts encodeValue(const OptionSpec &, int64_t value);
Texts encodeValue(const OptionSpec &, double value);
Texts encodeValue(const OptionSpec &, const std::string &value);
Texts encodeValue(const OptionSpec &, const Path &value);
Texts encodeValue(const OptionSpec &, Seconds value);
Texts encodeValue(const OptionSpec &, EachEpoch);
Texts encodeValue(const OptionSpec &, const Period &value);
Texts encodeValue(const OptionSpec &, const MeshDegrees &value);
Texts encodeValue(const OptionSpec &, const std::vector<std::string> &value);

/// A choice's enum is generated from its words, so both have the same order.
size_t findChoice(const OptionSpec &spec, std::string_view word);
std::string getChoice(const OptionSpec &spec, size_t index);

template <typename T>
  requires std::is_enum_v<T>
void decodeValue(const OptionSpec &spec, const Setting &setting, T &value) {
  value = static_cast<T>(findChoice(spec, setting.value));
}

template <typename T>
  requires std::is_enum_v<T>
Texts encodeValue(const OptionSpec &spec, T value) {
  return {getChoice(spec, static_cast<size_t>(value))};
}

} // namespace sprun

#endif // SPRUN_OPTIONS_OPTIONVALUE_H
