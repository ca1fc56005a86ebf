// A model's config.json. The plan records every value that the importer reads,
// as a "fact". The runtime compares the facts with the config of the weights
// that it loads, and so needs no knowledge of model families.

#ifndef SPCC_LIB_IMPORT_CONFIG_H
#define SPCC_LIB_IMPORT_CONFIG_H

#include "options/CommandOptions.h"
#include "spcc/Dialect/Graph/IR/GraphDialect.h"
#include "support/Error.h"

#include "llvm/Support/SaveAndRestore.h"

#include <nlohmann/json_fwd.hpp>

#include <filesystem>

namespace spcc::import {

/// The places in a config that may hold a value; see sprun::findFirst.
struct Key {
  Key(const char *path) : paths{path} {}
  Key(std::initializer_list<std::string> paths) : paths(paths) {}

  std::vector<std::string> paths;
};

/// When the config of the loaded weights must have the same value as the plan.
enum class Matters { Always, InTraining, Never };

/// The getters throw sprun::Error at a value of the wrong kind. Without a
/// fallback, the key is required.
class Config {
public:
  Config(std::filesystem::path path, const sprun::ImportOptions &options);
  ~Config();

  /// From 1 to `max`.
  int64_t count(const Key &key, std::optional<int64_t> fallback,
                int64_t max = 1 << 24);
  std::optional<int64_t> optionalInteger(const Key &key,
                                         std::optional<int64_t> fallback = {});
  /// At least 0.
  double real(const Key &key, std::optional<double> fallback);
  /// Above 0.
  double positive(const Key &key, std::optional<double> fallback);
  bool flag(const Key &key, bool fallback);
  /// One of `supported`.
  std::string choice(const Key &key, const std::optional<std::string> &fallback,
                     llvm::ArrayRef<llvm::StringRef> supported);
  /// Refuses a section that is present but is no JSON object.
  void checkObject(const Key &key) const;
  /// Refuses a config that has the key at all.
  void forbid(const Key &key, llvm::StringRef reason);

  /// Any value, or `fallback`.
  nlohmann::json read(const Key &key, const nlohmann::json &fallback);
  /// Null if the key is absent. This records no fact.
  const nlohmann::json *peek(const Key &key) const;

  /// Sets the `Matters` of all values that are read while the result lives.
  llvm::SaveAndRestore<Matters> readAs(Matters howMuch) {
    return {matters, howMuch};
  }

  /// Later reads look only in this section, which may be absent.
  void enterSection(const std::string &name);
  /// Where the section lacks one of these keys, a getter takes its value here
  /// in place of the fallback.
  void setDefaults(const nlohmann::json &values);
  /// Makes a key read as `value`, or with null as absent, whatever the file
  /// has.
  void pin(const std::string &name, const nlohmann::json &value);
  /// The whole file, whichever section is being read.
  const nlohmann::json &whole() const { return *root; }

  /// Sets a top-level key of the exported model's config, or removes it with
  /// null.
  void editExport(const std::string &name, const nlohmann::json &value);
  /// Like `editExport`, but in the section, and later reads also get the new
  /// value. Messages about it name `origin` in place of the file.
  void replace(const std::string &name, const nlohmann::json &value,
               const std::string &origin);
  /// The weights' config may have any value for the key, in any section.
  void forget(llvm::StringRef name);
  bool isReplaced(const std::string &name) const {
    return origins.contains(name);
  }

  sprun::Error refuse(const Key &key, llvm::StringRef reason) const;

  /// The config, with transformers 4's key names, and the facts read so far.
  graph::ModelAttr describe(mlir::MLIRContext *context,
                            llvm::StringRef source) const;

  const std::filesystem::path path;
  const sprun::ImportOptions &options;
  /// The context length that the model's RoPE is made for, or 0 without RoPE.
  int64_t trainedLength = 0;
  /// Other spellings of the values that `choice` is asked for.
  std::map<std::string, std::string> synonyms;
  /// Which unused tensors the export keeps; see graph::ModelAttr. transformers
  /// ignores the layers for multi-token prediction, but servers use them.
  std::vector<std::string> carried = {"mtp."}, dropped;

private:
  struct Fact {
    std::vector<std::string> paths;
    std::string fallback, value;
    bool isForTraining;

    bool operator==(const Fact &) const = default;
  };

  nlohmann::json require(const Key &key, const nlohmann::json &fallback);
  const nlohmann::json *findPinned(const Key &key) const;

  std::unique_ptr<nlohmann::json> root, edits, defaults, pinned;
  /// What reads look in, and what goes before their keys to give a whole path.
  nlohmann::json *section;
  std::string prefix;
  std::vector<Fact> facts;
  Matters matters = Matters::Always;
  std::map<std::string, std::string> origins;
};

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_CONFIG_H
