// Every option of every command. One job file serves them all, so they are
// declared in one place.

#ifndef SPRUN_OPTIONS_OPTIONTABLE_H
#define SPRUN_OPTIONS_OPTIONTABLE_H

#include <span>
#include <string_view>

namespace sprun {

/// Bits, so that an option can belong to several.
enum Command : unsigned {
  Compile = 1,
  Train = 2,
  Eval = 4,
  Inspect = 8,
  SelfTest = 16,
  Measure = 32,
  Export = 64,
};

enum class OptionKind {
  Flag,
  Text,
  /// One of the words in the placeholder, which are separated by `|`.
  Choice,
  /// In a job file, relative to that file.
  Path,
  /// A path, or a hub name.
  Model,
  /// An integer of at least 1.
  Count,
  /// An integer of at least 0.
  Natural,
  /// A number of at least 0.
  Real,
  /// A time with its unit, or a number of seconds.
  Duration,
  /// A time with its unit, or a number of steps.
  Period,
  /// A number from 0 to 1.
  Fraction,
  /// A size such as 80GiB.
  Bytes,
  Mesh,
  /// A JSON object.
  Object,
  /// Distinct names, kept as a JSON list.
  Names,
};

struct OptionSpec {
  std::string_view name;
  unsigned commands;
  OptionKind kind;
  std::string_view placeholder;
  /// Empty where there is no default, or where it depends on other things.
  std::string_view fallback;
  std::string_view help;
  /// Whether a plan records the value.
  bool shapesPlan = false;

  bool canRepeat() const { return name == "data"; }
};

std::span<const OptionSpec> optionTable();

/// Null if there is no such option.
const OptionSpec *findOption(std::string_view name);

} // namespace sprun

#endif // SPRUN_OPTIONS_OPTIONTABLE_H
