// The folder that spdata writes. docs/data.md describes the format.

#ifndef SPRUN_DATA_TOKENSTORE_H
#define SPRUN_DATA_TOKENSTORE_H

#include "data/JsonRecord.h"
#include "data/StoreShard.h"

#include <list>

namespace sprun {

/// The tokenizer that made a store.
struct StoreTokenizer {
  Path folder;
  std::string name;
  /// Whether the user changed it, so that the export must have this copy.
  bool isOverridden = false;
  /// The ids that the user chose, under their keys in a generation config.
  std::map<std::string, int64_t> specialIds;
  /// The tokens that its trained turns end with.
  std::vector<int64_t> stopTokens;
  /// By name, the hashes of the files that spdata read. Empty for a hub name.
  std::map<std::string, std::string> sourceHashes;
};

/// Maps the shards. Opening reads their offsets, and none of their tokens.
class TokenStore final : public Dataset {
public:
  TokenStore(const Path &folder, const RecordRules &rules);

  static bool isOne(const Path &folder);

  const StoreTokenizer &tokenizer() const { return madeBy; }

  /// For classes that had names: their list as JSON, and otherwise empty.
  const std::string &labelNames() const { return names; }

  /// Whether any chat became a sequence for each of its turns.
  bool hasTurnsApart() const { return areTurnsApart; }

  int64_t size() const override { return ends.empty() ? 0 : ends.back(); }
  Record at(int64_t index) const override;
  std::string locate(int64_t index) const override;

private:
  void addShard(const Path &path, int64_t records);

  Path folder;
  RecordRules rules;
  StoreTokenizer madeBy;
  std::string names;
  bool areTurnsApart = false;
  std::list<StoreShard> shards;
  std::vector<StoredRecords> parts;
  /// How many records there are up to the end of each part.
  std::vector<int64_t> ends;
};

} // namespace sprun

#endif // SPRUN_DATA_TOKENSTORE_H
