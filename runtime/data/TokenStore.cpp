#include "data/TokenStore.h"

#include "schema/Versions.h"
#include "support/Error.h"
#include "support/Json.h"
#include "support/Text.h"

#include <set>

namespace sprun {
namespace {

constexpr std::string_view manifestName = "manifest.json";

Error damaged(const Path &path, std::string_view problem) {
  return badInput("{}: is damaged: {}. Run spdata again.", path.string(),
                  printable(problem, 200));
}

int64_t getCount(const Json &object, const char *key, const Path &path) {
  const Json &value = object.at(key);
  if (!isInt64(value) || value < 0)
    throw damaged(path, fmt::format("{} is {}", key, excerpt(value)));
  return value.get<int64_t>();
}

template <typename Integer>
std::span<const Integer> getList(const SafetensorsFile &file,
                                 const std::string &name) {
  auto found = file.tensors().find(name);
  if (found == file.tensors().end())
    throw damaged(file.path(), "it has no tensor " + name);
  const StoredTensor &tensor = found->second;
  const auto *data = reinterpret_cast<const Integer *>(tensor.bytes.begin());
  size_t count = tensor.bytes.size() / sizeof(Integer);
  if (tensor.dtype != (sizeof(Integer) == 4 ? "I32" : "I64") ||
      tensor.shape != Shape{static_cast<int64_t>(count)} ||
      reinterpret_cast<uintptr_t>(data) % alignof(Integer) != 0)
    throw damaged(file.path(), name + " is not an aligned list of integers");
  return {data, count};
}

bool isSequence(const Record &record, Objective objective) {
  size_t length = record.tokens.size();
  size_t labelCount = objective == Objective::Classify ? 1 : length;
  return (record.labels.empty() || record.labels.size() == labelCount) &&
         (record.tokenTypes.empty() || record.tokenTypes.size() == length) &&
         record.targets >= 0 && std::cmp_less(record.targets, length) &&
         record.mask.isForm() &&
         record.mask.bounds.size() == length * record.mask.width;
}

bool isGroup(const Record &record) {
  std::span<const int32_t> lengths = record.answerLengths;
  return lengths.size() >= 2 && std::ranges::min(lengths) >= 1 &&
         std::accumulate(lengths.begin(), lengths.end(), int64_t{0}) ==
             std::ssize(record.answers);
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
    std::string task(nameOf(rules.objective));
    if (manifest.at("task") !=
        (ranksAnswers(rules.objective) ? "preference" : task))
      throw badInput("{}: holds {} records, and the plan's task is {}",
                     folder.string(), excerpt(manifest["task"]), task);

    if (Json list = manifest.value("label_names", Json()); !list.empty())
      names = list.dump();
    const Json &tokenizer = manifest.at("tokenizer");
    madeBy = {folder / "tokenizer", tokenizer.at("name"),
              !tokenizer.at("overrides").empty()};
    for (const char *key : {"eos_token_id", "pad_token_id"})
      if (tokenizer["overrides"].contains(key))
        madeBy.specialIds[key] = getCount(tokenizer["overrides"], key, path);
    if (int64_t largest = getCount(manifest, "largest_token", path);
        largest >= rules.vocabulary)
      throw badInput("{}: has the token {}, outside the model's vocabulary of "
                     "{}. It was made with the tokenizer {}.",
                     folder.string(), largest, rules.vocabulary,
                     printable(madeBy.name));

    std::set<std::string> shards;
    for (const Json &shard : manifest.at("shards")) {
      auto name = shard.at("file").get<std::string>();
      if (!isFileName(name))
        throw damaged(path, "a shard is not in its folder");
      if (!shards.insert(name).second)
        throw damaged(path, fmt::format("it lists {} twice", name));
      addShard(folder / name, getCount(shard, "records", path));
    }
  } catch (const Json::exception &error) {
    throw damaged(path, error.what());
  }
  if (ends.empty())
    throw badInput("{}: has no records", folder.string());
}

void TokenStore::addShard(const Path &path, int64_t records) {
  const SafetensorsFile &file = files.emplace_back(path);
  auto getRagged = [&](const std::string &name) {
    Ragged list{getList<int32_t>(file, name),
                getList<int64_t>(file, name + ".offsets")};
    if (records < 1 || std::ssize(list.offsets) - 1 != records ||
        list.offsets.front() != 0 ||
        list.offsets.back() != std::ssize(list.values) ||
        !std::ranges::is_sorted(list.offsets))
      throw damaged(path, "the offsets of " + name + " do not fit");
    return list;
  };
  auto getEach = [&](const std::string &name) {
    std::span<const int32_t> values = getList<int32_t>(file, name);
    if (std::ssize(values) != records)
      throw damaged(path, name + " has the wrong length");
    return values;
  };
  Part part{records};
  if (ranksAnswers(rules.objective)) {
    part.tokens = getRagged("prompt_ids");
    part.answers = getRagged("answer_ids");
    part.answerLengths = getRagged("answer_lengths");
  } else if (isBidirectional(rules.objective)) {
    part.tokens = getRagged("input_ids");
    part.tokenTypes = getRagged("token_type_ids");
    if (rules.objective == Objective::Classify)
      part.classes = getEach("label");
    else
      part.labels = getRagged("labels");
  } else {
    part.tokens = getRagged("input_ids");
    part.labels = getRagged("labels");
    part.targets = getEach("targets");
    if (file.tensors().contains("causal")) {
      part.bounds = getRagged("startend_row_indices");
      part.causal = getEach("causal");
    }
  }
  for (int64_t index = 0; index < records; ++index)
    checkRecord(part[index], path, index);
  parts.push_back(part);
  ends.push_back((ends.empty() ? 0 : ends.back()) + records);
}

/// `index` counts in the shard that is being added.
void TokenStore::checkRecord(const Record &record, const Path &path,
                             int64_t index) const {
  if (ranksAnswers(rules.objective) ? !isGroup(record)
                                    : !isSequence(record, rules.objective))
    throw damaged(path, fmt::format("its record {} is malformed", index + 1));
  if (rules.objective == Objective::Dpo && record.tokens.empty())
    throw badInput(
        "{}: has no prompt, so nothing predicts an answer's first token",
        locate(size() + index));
  if (rules.objective == Objective::Classify &&
      (record.labels[0] < 0 || record.labels[0] >= rules.classes))
    throw badInput(
        "{}: has the label {}, and the plan's labels are from 0 to {}. "
        "spcc's --num-labels sets how many.",
        locate(size() + index), record.labels[0], rules.classes - 1);
}

Record TokenStore::Part::operator[](int64_t index) const {
  Record record{
      tokens[index],    labels[index],  targets.empty() ? 0 : targets[index],
      {bounds[index]},  answers[index], answerLengths[index],
      tokenTypes[index]};
  if (!classes.empty())
    record.labels = classes.subspan(index, 1);
  if (!causal.empty() && !record.tokens.empty()) {
    record.mask.width =
        static_cast<int32_t>(record.mask.bounds.size() / record.tokens.size());
    record.mask.isCausal = causal[index] != 0;
  }
  return record;
}

Record TokenStore::at(int64_t index) const {
  size_t number = std::ranges::upper_bound(ends, index) - ends.begin();
  const Part &part = parts[number];
  return part[index - (ends[number] - part.records)];
}

std::string TokenStore::locate(int64_t index) const {
  return fmt::format("{}: record {}", folder.string(), index + 1);
}

} // namespace sprun
