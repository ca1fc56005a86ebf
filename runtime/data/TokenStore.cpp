#include "data/TokenStore.h"

#include "data/FieldReader.h"
#include "schema/Versions.h"
#include "support/Error.h"
#include "support/Json.h"
#include "support/Text.h"

#include <set>

namespace sprun {
namespace {

constexpr std::string_view manifestName = "manifest.json";

int64_t getCount(const Json &object, const char *key, const Path &path) {
  const Json &value = object.at(key);
  if (!isInt64(value) || value < 0)
    throw damagedStore(path, fmt::format("{} is {}", key, excerpt(value)));
  return value.get<int64_t>();
}

} // namespace

bool TokenStore::isOne(const Path &folder) {
  std::error_code ignored;
  return exists(folder / manifestName, ignored);
}

TokenStore::TokenStore(const Path &folder, const RecordRules &rules)
    : folder(folder), rules(rules) {
  Path path = folder / manifestName;
  const Json manifest = readJsonObject(path);
  try {
    if (manifest.at("format_version") != storeFormatVersion)
      throw badInput("{}: has store format {}, and this sprun reads format {}. "
                     "Upgrade sprun, or run spdata again.",
                     path.string(), excerpt(manifest["format_version"]),
                     storeFormatVersion);
    const TrainingTask::Traits &task = rules.task->traits;
    if (manifest.at("task") != std::string(task.storeKind))
      throw badInput("{}: holds {} records, and the plan's task is {}",
                     folder.string(), excerpt(manifest["task"]), task.name);

    for (const FieldSpec &field : rules.fields)
      if (std::string need = explainNeed(field, rules); !need.empty())
        throw badInput("{}: a token store has no {}, which {}. Give the "
                       "records as JSON Lines.",
                       folder.string(), field.key, need);

    if (Json list = manifest.value("label_names", Json()); !list.empty())
      names = list.dump();
    areTurnsApart = manifest.value("turns_apart", false);
    const Json &tokenizer = manifest.at("tokenizer");
    madeBy = {folder / "tokenizer", tokenizer.at("name"),
              !tokenizer.at("overrides").empty()};
    for (const char *key : {"eos_token_id", "pad_token_id"})
      if (tokenizer["overrides"].contains(key))
        madeBy.specialIds[key] = getCount(tokenizer["overrides"], key, path);
    for (const Json &id : tokenizer.value("stop_token_ids", Json::array())) {
      if (!isInt64(id) || id < 0)
        throw damagedStore(path, "stop_token_ids has " + excerpt(id));
      madeBy.stopTokens.push_back(id);
    }
    for (const Json &file :
         manifest.value(Json::json_pointer("/made_from/files"), Json::array()))
      madeBy.sourceHashes[Path(file.at("path").get<std::string>()).filename()] =
          file.at("xxh3");
    if (int64_t largest = getCount(manifest, "largest_token", path);
        largest >= rules.vocabulary)
      throw badInput("{}: has the token {}, outside the model's vocabulary of "
                     "{}. It was made with the tokenizer {}.{}",
                     folder.string(), largest, rules.vocabulary,
                     printable(madeBy.name),
                     tokenizer["overrides"].contains("added_tokens")
                         ? " Give spcc the same --add-tokens, or --vocab-size."
                         : "");

    std::set<std::string> listed;
    for (const Json &shard : manifest.at("shards")) {
      auto name = shard.at("file").get<std::string>();
      if (!isFileName(name))
        throw damagedStore(path, "a shard is not in its folder");
      if (!listed.insert(name).second)
        throw damagedStore(path, fmt::format("it lists {} twice", name));
      addShard(folder / name, getCount(shard, "records", path));
    }
  } catch (const Json::exception &error) {
    throw damagedStore(path, error.what());
  }
  if (ends.empty())
    throw badInput("{}: has no records", folder.string());
}

void TokenStore::addShard(const Path &path, int64_t records) {
  StoredRecords stored =
      rules.task->readShard(shards.emplace_back(path, records));
  for (int64_t index = 0; index < records; ++index) {
    Record record = stored[index];
    if (!rules.task->isWellFormed(record))
      throw damagedStore(path,
                         fmt::format("its record {} is malformed", index + 1));
    if (std::optional<std::string> misfit =
            rules.task->findMisfit(record, rules))
      throw badInput("{}: {}", locate(size() + index), *misfit);
  }
  parts.push_back(stored);
  ends.push_back(size() + records);
}

Record TokenStore::at(int64_t index) const {
  size_t number = std::ranges::upper_bound(ends, index) - ends.begin();
  return parts[number][index - (number > 0 ? ends[number - 1] : 0)];
}

std::string TokenStore::locate(int64_t index) const {
  return fmt::format("{}: record {}", folder.string(), index + 1);
}

} // namespace sprun
