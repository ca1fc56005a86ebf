// A model's config.json. Every value that is read becomes a fact in the plan,
// by which the runtime checks weights without knowing their family.

#ifndef SPCC_LIB_IMPORT_CONFIG_H
#define SPCC_LIB_IMPORT_CONFIG_H

#include "spcc/Dialect/Graph/IR/GraphDialect.h"
#include "support/Error.h"

#include <nlohmann/json_fwd.hpp>

#include <filesystem>

namespace spcc::import {

/// Where a value may stand; see sprun::findFirst.
struct Key {
  Key(const char *path) : paths{path} {}
  Key(std::initializer_list<std::string> paths) : paths(paths) {}

  std::vector<std::string> paths;
};

/// The getters throw sprun::Error at a value of the wrong kind. Without a
/// fallback, the key is required.
class Config {
public:
  explicit Config(std::filesystem::path path);
  ~Config();

  /// From 1 to `max`.
  int64_t count(const Key &key, std::optional<int64_t> fallback,
                int64_t max = 1 << 24);
  std::optional<int64_t> optionalInteger(const Key &key);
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

  /// For a value that changes no result, so weights need not agree on it.
  double advisory(const Key &key, double fallback);
  /// Gives the exported model's config this JSON merge patch.
  void editExport(std::string patch) { edits = std::move(patch); }

  sprun::Error refuse(const Key &key, llvm::StringRef reason) const;

  /// The config, in one spelling, and the facts read so far.
  graph::ModelAttr describe(mlir::MLIRContext *context,
                            llvm::StringRef source) const;

private:
  struct Fact {
    std::vector<std::string> paths;
    std::string fallback, value;

    bool operator==(const Fact &) const = default;
  };

  nlohmann::json read(const Key &key, const nlohmann::json &fallback);
  nlohmann::json require(const Key &key, const nlohmann::json &fallback);

  std::filesystem::path path;
  std::unique_ptr<nlohmann::json> root;
  std::vector<Fact> facts;
  std::string edits;
};

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_CONFIG_H
