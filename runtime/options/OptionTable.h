// The commands and options that tools/options/options.json declares.

#ifndef SPRUN_OPTIONS_OPTIONTABLE_H
#define SPRUN_OPTIONS_OPTIONTABLE_H

#include <span>
#include <string_view>

namespace sprun {

/// Each is a bit, so that an option can belong to several commands.
enum Command : unsigned {
  Compile = 1,
  Train = 2,
  Eval = 4,
  Inspect = 8,
  SelfTest = 16,
  Measure = 32,
  Export = 64,
  Serve = 128,
};

struct CommandSpec {
  Command command;
  std::string_view name;
  std::string_view help;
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
  /// A time with its unit, a number of steps, or `epoch`.
  Period,
  /// A number from 0 to 1.
  Fraction,
  /// A size such as 80GiB.
  Bytes,
  /// Degrees such as dp=2,tp=4, or auto.
  Mesh,
  /// A JSON object.
  Object,
  /// Distinct names, kept as a JSON list.
  Names,
};

struct OptionTraits {
  /// It may be given several times, or as a list in a job file.
  bool canRepeat = false;
  /// A plan records its value, and a job file must agree with that.
  bool shapesPlan = false;
  /// It describes the machine that spcc compiles for.
  bool describesHardware = false;
  /// A checkpoint belongs only to plans that record the same value.
  bool definesModel = false;
  /// Training's result depends on it, so a resumed run must keep its value.
  bool definesRun = false;
  /// It may be written as 128k or 1m, where k is 1,024.
  bool countsTokens = false;
};

struct OptionSpec : OptionTraits {
  std::string_view name;
  /// The commands that take it on the command line.
  unsigned commands;
  OptionKind kind;
  std::string_view placeholder;
  /// Empty where there is no default, or where it depends on other options.
  std::string_view fallback;
  std::string_view help;
};

std::span<const CommandSpec> commandTable();
std::span<const OptionSpec> optionTable();

/// The keys of a job file that only spdata reads.
std::span<const std::string_view> spdataKeys();

/// For a name that comes from a file. Null if there is no such option.
const OptionSpec *findOption(std::string_view name);

} // namespace sprun

#endif // SPRUN_OPTIONS_OPTIONTABLE_H
