// Builds each command's parser and --help from the option table.

#include "options/OptionValue.h"
#include "options/Spelling.h"
#include "schema/Versions.h"
#include "schema/plan_generated.h"
#include "support/Error.h"
#include "support/Text.h"

#include <CLI/CLI.hpp>
#include <fmt/ranges.h>

#include <list>

namespace sprun {
namespace {

class CommandParser {
public:
  CommandParser(CLI::App &app, Command command) : app(app), command(command) {
    for (const OptionSpec &spec : optionTable())
      if (spec.commands & command)
        add(spec);
    app.add_option("--config", jobFile,
                   "a YAML or JSON file of options; the command line wins")
        ->type_name("FILE");
  }

  bool wasChosen() const { return app.parsed(); }

  Arguments finish() const {
    Settings settings;
    for (auto [spec, option] : options) {
      if (option->empty())
        continue;
      std::string origin = option->get_name();
      std::vector<std::string> texts = option->results();
      if (spec->kind == OptionKind::Flag)
        texts = {fmt::to_string(option->as<bool>())};
      else if (!spec->canRepeat)
        texts = {texts.back()};
      settings[std::string(spec->name)] = makeSetting(*spec, texts, origin);
    }
    Arguments arguments{command, std::move(settings), {}, jobFile};
    if (!jobFile.empty())
      readJobFile(arguments);
    return arguments;
  }

private:
  std::string spelling(const OptionSpec &spec) const {
    if (spec.name == "plan")
      return command == Compile ? "-o,--plan" : "PLAN";
    return spec.name == "model" ? "MODEL" : fmt::format("--{}", spec.name);
  }

  void add(const OptionSpec &spec) {
    std::string name = spelling(spec);
    std::string help(spec.help);
    if (!spec.fallback.empty())
      help += fmt::format(" (default: {})", spec.fallback);
    CLI::Option *option = spec.kind == OptionKind::Flag ? app.add_flag(name)
                                                        : app.add_option(name);
    option->description(help);
    if (name.starts_with('-')) {
      option->type_name(std::string(spec.placeholder));
      option->take_all();
    }
    options.emplace_back(&spec, option);
  }

  CLI::App &app;
  Command command;
  std::string jobFile;
  std::vector<std::pair<const OptionSpec *, CLI::Option *>> options;
};

/// "spcc" or "sprun train".
std::string formatCommand(const CommandSpec &spec) {
  return spec.command == Compile ? "spcc" : fmt::format("sprun {}", spec.name);
}

/// Says which commands do take the flag, or else what it may be a typo of.
std::string describeUnknownFlag(const CLI::App &app, std::string_view name) {
  std::string line = fmt::format("unknown option '--{}'.", printable(name));
  std::vector<std::string> owners;
  // MODEL and sprun's PLAN are arguments, which have no flag.
  if (const OptionSpec *spec = findOption(name);
      spec && name != "model" && name != "plan")
    for (const CommandSpec &command : commandTable())
      if (spec->commands & command.command)
        owners.push_back(formatCommand(command));
  if ((std::ranges::count(spdataKeys(), name) && name != "inputs") ||
      name == "add-tokens")
    owners.emplace_back("spdata");
  if (!owners.empty())
    return fmt::format("{} It is an option of {}.", line,
                       fmt::join(owners, ", "));

  std::vector<std::string_view> flags;
  for (const CLI::Option *option : app.get_options())
    flags.insert(flags.end(), option->get_lnames().begin(),
                 option->get_lnames().end());
  std::string dashed = lowerCase(name);
  std::ranges::replace(dashed, '_', '-');
  return line + formatSuggestion(findMisspelt(dashed, flags), "--");
}

/// The message for words that no option or argument took. An unknown flag's
/// value is among them too, so they are listed only if no flag is unknown.
std::string describeExtras(const CLI::App &app, const CLI::ExtrasError &error) {
  std::vector<CLI::App *> chosen = app.get_subcommands();
  std::vector<std::string> words = app.remaining(/*recurse=*/true), lines;
  if (chosen.empty() && app.get_name() == "sprun" && !words.empty() &&
      !words.front().starts_with('-')) {
    std::vector<std::string_view> names;
    for (const CommandSpec &spec : commandTable())
      if (spec.command != Compile)
        names.push_back(spec.name);
    return fmt::format("unknown command '{}'.{}", printable(words.front()),
                       formatSuggestion(findMisspelt(words.front(), names)));
  }
  for (std::string_view word : words)
    if (word.starts_with("--") && word.size() > 2)
      lines.push_back(describeUnknownFlag(chosen.empty() ? app : *chosen[0],
                                          split(word.substr(2), '=').front()));
  return lines.empty() ? fmt::format("{}.", error.what())
                       : fmt::format("{}", fmt::join(lines, "\n"));
}

/// Returns false if the command line only asked for help or the version.
bool parse(CLI::App &app, int argc, const char *const *argv) {
  app.set_version_flag(
      "--version",
      fmt::format(
          "{} {} (plan format {}, store format {}, checkpoint format {})",
          app.get_name(), SPCC_VERSION,
          fmt::underlying(schema::Format::Version), storeFormatVersion,
          checkpointFormatVersion));
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success &request) {
    app.exit(request);
    return false;
  } catch (const CLI::ExtrasError &error) {
    throw badInput("{} See {} --help.", describeExtras(app, error),
                   app.get_name());
  } catch (const CLI::ParseError &error) {
    throw badInput("{}. See {} --help.", error.what(), app.get_name());
  }
  return true;
}

} // namespace

std::optional<Arguments> parseCompilerArguments(int argc,
                                                const char *const *argv) {
  auto spec = std::ranges::find(commandTable(), Compile, &CommandSpec::command);
  CLI::App app(std::string(spec->help), "spcc");
  CommandParser parser(app, Compile);
  if (!parse(app, argc, argv))
    return std::nullopt;
  return parser.finish();
}

std::optional<Arguments> parseRuntimeArguments(int argc,
                                               const char *const *argv) {
  CLI::App app("Runs a plan that spcc compiled.", "sprun");
  app.set_help_flag();
  app.set_help_all_flag("-h,--help", "Print this help message and exit");
  app.require_subcommand(0, 1);
  // CLI11 keeps pointers into the parsers, so they must not move.
  std::list<CommandParser> parsers;
  std::vector<std::string_view> names;
  for (const CommandSpec &spec : commandTable()) {
    if (spec.command == Compile)
      continue;
    names.push_back(spec.name);
    parsers.emplace_back(
        *app.add_subcommand(std::string(spec.name), std::string(spec.help)),
        spec.command);
  }
  if (!parse(app, argc, argv))
    return std::nullopt;
  for (const CommandParser &parser : parsers)
    if (parser.wasChosen())
      return parser.finish();
  throw badInput("give a command: {} or {}. See sprun --help.",
                 fmt::join(names.begin(), names.end() - 1, ", "), names.back());
}

} // namespace sprun
