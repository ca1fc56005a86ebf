#include "data/TokenStore.h"

#include "support/Error.h"
#include "support/Json.h"
#include "support/Text.h"

namespace sprun {
namespace {

constexpr int64_t formatVersion = 1;
constexpr std::string_view manifestName = "manifest.json";

Error damaged(const Path &path, std::string_view problem) {
  return badInput("{}: is damaged: {}. Run spdata again.", path.string(),
                  printable(problem, 200));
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

} // namespace

bool TokenStore::isOne(const Path &folder) {
  std::error_code ignored;
  return exists(folder / manifestName, ignored);
}

TokenStore::TokenStore(const Path &folder, int64_t vocabulary)
    : folder(folder) {
  Path path = folder / manifestName;
  const Json manifest = readJsonObject(path);
  try {
    if (manifest.at("format_version") != formatVersion)
      throw badInput("{}: has store format {}, and this sprun reads format {}. "
                     "Upgrade sprun, or run spdata again.",
                     path.string(), excerpt(manifest["format_version"]),
                     formatVersion);
    if (manifest.at("task") != "lm")
      throw badInput("{}: holds {} records, and the plan's task is lm",
                     folder.string(), excerpt(manifest["task"]));

    const Json &tokenizer = manifest.at("tokenizer");
    madeBy = {folder / "tokenizer", tokenizer.at("name"),
              !tokenizer.at("overrides").empty()};
    for (const char *key : {"eos_token_id", "pad_token_id"})
      if (tokenizer["overrides"].contains(key))
        madeBy.specialIds[key] = tokenizer["overrides"][key];
    if (int64_t largest = manifest.at("largest_token"); largest >= vocabulary)
      throw badInput("{}: has the token {}, outside the model's vocabulary of "
                     "{}. It was made with the tokenizer {}.",
                     folder.string(), largest, vocabulary,
                     printable(madeBy.name));

    for (const Json &shard : manifest.at("shards")) {
      Path name = shard.at("file").get<std::string>();
      if (name.has_parent_path())
        throw damaged(path, "a shard is not in its folder");
      addShard(folder / name, shard.at("records"));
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
  Part part{getRagged("input_ids"), getRagged("labels"),
            getList<int32_t>(file, "targets")};
  if (std::ssize(part.targets) != records)
    throw damaged(path, "targets has the wrong length");
  for (int64_t index = 0; index < records; ++index) {
    int64_t length = std::ssize(part.tokens[index]);
    int64_t labels = std::ssize(part.labels[index]);
    if ((labels != 0 && labels != length) || part.targets[index] < 0 ||
        part.targets[index] >= length)
      throw damaged(path, fmt::format("its record {} is malformed", index + 1));
  }
  parts.push_back(part);
  ends.push_back((ends.empty() ? 0 : ends.back()) + records);
}

Record TokenStore::at(int64_t index) const {
  size_t number = std::ranges::upper_bound(ends, index) - ends.begin();
  const Part &part = parts[number];
  index -= ends[number] - std::ssize(part.targets);
  return {part.tokens[index], part.labels[index], part.targets[index]};
}

std::string TokenStore::locate(int64_t index) const {
  return fmt::format("{}: record {}", folder.string(), index + 1);
}

} // namespace sprun
