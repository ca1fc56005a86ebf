// Builds each command's parser and --help from the option table.

#include "options/OptionValue.h"
#include "options/Options.h"
#include "schema/Versions.h"
#include "schema/plan_generated.h"
#include "support/Error.h"

#include <CLI/CLI.hpp>

namespace sprun {
namespace {

class CommandParser {
public:
  CommandParser(CLI::App &app, Command command) : app(app), command(command) {
    for (const OptionSpec &spec : optionTable())
      if (spec.commands & command)
        add(spec);
    app.add_option("--config", jobFile,
                   "a JSON file of options; the command line wins")
        ->type_name("FILE");
  }

  bool wasChosen() const { return app.parsed(); }

  Options finish() const {
    Settings settings;
    for (auto [spec, option] : options) {
      if (option->empty())
        continue;
      std::string origin = option->get_name();
      std::vector<std::string> texts = option->results();
      if (spec->kind == OptionKind::Flag)
        texts = {fmt::to_string(option->as<bool>())};
      else if (!spec->canRepeat())
        texts = {texts.back()};
      settings[std::string(spec->name)] = makeSetting(*spec, texts, origin);
    }
    return {command, std::move(settings),
            jobFile.empty() ? Settings() : readJobFile(jobFile)};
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
  } catch (const CLI::ParseError &error) {
    throw badInput("{}. See {} --help.", error.what(), app.get_name());
  }
  return true;
}

} // namespace

std::optional<Options> parseCompilerOptions(int argc, const char *const *argv) {
  CLI::App app("Compiles a transformer into a plan for sharded training.",
               "spcc");
  CommandParser parser(app, Compile);
  if (!parse(app, argc, argv))
    return std::nullopt;
  return parser.finish();
}

std::optional<Options> parseRuntimeOptions(int argc, const char *const *argv) {
  CLI::App app("Runs a plan that spcc compiled.", "sprun");
  app.set_help_flag();
  app.set_help_all_flag("-h,--help", "Print this help message and exit");
  app.require_subcommand(0, 1);
  CommandParser parsers[] = {
      {*app.add_subcommand("train", "Train, and export the tuned model"),
       Train},
      {*app.add_subcommand("eval", "Print the loss on a dataset"), Eval},
      {*app.add_subcommand("export", "Make a model of a checkpoint"), Export},
      {*app.add_subcommand("inspect", "Check a plan and describe it"), Inspect},
      {*app.add_subcommand("selftest",
                           "Compare a mesh's gradients with one rank's"),
       SelfTest},
      {*app.add_subcommand("measure",
                           "Time a plan's kernels, for spcc --device"),
       Measure}};
  if (!parse(app, argc, argv))
    return std::nullopt;
  for (const CommandParser &parser : parsers)
    if (parser.wasChosen())
      return parser.finish();
  throw badInput(
      "give a command: train, eval, export, inspect, selftest or measure. "
      "See sprun --help.");
}

} // namespace sprun
