// What the user wrote on the command line and in the job file, checked but not
// yet typed. `readOptions` turns it into a command's struct.

#ifndef SPRUN_OPTIONS_ARGUMENTS_H
#define SPRUN_OPTIONS_ARGUMENTS_H

#include "options/OptionTable.h"

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace sprun {

struct Setting {
  /// In its canonical spelling.
  std::string value;
  /// "--lr" or "job.json: lr", for messages.
  std::string origin;
  /// The values after the first, of an option that can be repeated.
  std::vector<std::string> more;
  /// For a job file's plan or token store, the command that makes it from the
  /// same job file. Empty if the job file does not say how to make it.
  std::string makingCommand;

  std::vector<std::string> values() const {
    std::vector<std::string> all = more;
    all.insert(all.begin(), value);
    return all;
  }
};

/// By the option's name.
using Settings = std::map<std::string, Setting, std::less<>>;

struct Arguments {
  Command command;
  Settings commandLine;
  /// Holds the other commands' options too.
  Settings jobFile;
  /// Empty without --config.
  std::string jobFilePath;
  /// All that the job file sets, spdata's keys too, as a JSON object.
  std::string jobValues = "{}";
  /// Names the job file's keys that change nothing, if it has any.
  std::string jobNotice;
};

/// These return nothing when they have answered --help or --version.
std::optional<Arguments> parseCompilerArguments(int argc,
                                                const char *const *argv);
std::optional<Arguments> parseRuntimeArguments(int argc,
                                               const char *const *argv);

/// Fills in what comes from `arguments.jobFilePath`.
void readJobFile(Arguments &arguments);

/// Where `spcc --train` puts them if the job file does not say.
std::string defaultPlanPath(const std::string &jobPath);
std::string defaultStorePath(const std::string &jobPath);

} // namespace sprun

#endif // SPRUN_OPTIONS_ARGUMENTS_H
