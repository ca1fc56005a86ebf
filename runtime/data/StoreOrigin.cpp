#include "data/StoreOrigin.h"

#include "data/TokenStore.h"
#include "support/Hash.h"
#include "support/Json.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <set>
#include <sys/stat.h>
#include <unistd.h>

namespace sprun {
namespace {

using Changes = std::vector<std::string>;

Path locateInput(const Path &store, const Json &entry) {
  return (store / entry.at("path").get<std::string>()).lexically_normal();
}

/// Reads the file only if its size is the same and its date is not. One that
/// cannot be read counts as unchanged, since training does not need it.
bool hasChanged(const Path &path, const Json &recorded) {
  struct stat status = {};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode))
    return false;
  if (recorded.at("size") != status.st_size)
    return true;
  if (recorded.at("mtime_ns") ==
          status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec ||
      ::access(path.c_str(), R_OK) != 0)
    return false;
  return recorded.at("xxh3") != formatHash(hashBytes(MappedFile(path).bytes()));
}

void compareFiles(const Path &store, const Json &origin, Changes &changes) {
  std::set<Path> known;
  // A new file counts if spdata read one of its kind from the same folder.
  std::set<std::pair<Path, Path>> foldersAndSuffixes;
  for (const Json &file : origin.at("files")) {
    Path path = locateInput(store, file);
    known.insert(path);
    foldersAndSuffixes.emplace(path.parent_path(), path.extension());
    if (hasChanged(path, file))
      changes.push_back(printable(path.string(), 200) + " has changed");
  }
  using std::filesystem::recursive_directory_iterator;
  std::error_code ignored;
  for (const Json &input : origin.at("inputs"))
    if (input.contains("path"))
      for (Path path : recursive_directory_iterator(
               locateInput(store, input),
               std::filesystem::directory_options::skip_permission_denied,
               ignored))
        if (!known.contains(path) &&
            !path.filename().string().starts_with('.') &&
            is_regular_file(path, ignored) &&
            foldersAndSuffixes.contains({path.parent_path(), path.extension()}))
          changes.push_back(printable(path.string(), 200) + " is new");
}

/// Whether a job file's `word` names what spdata recorded, which is a
/// path, a name or null.
bool namesSame(const Json &word, const Json &recorded, const Path &store,
               const Path &jobFile) {
  if (!word.is_string() || recorded.is_null())
    return word.is_null() && recorded.is_null();
  if (!recorded.contains("path"))
    return word == recorded.at("name");
  Path given = word.get<std::string>(), then = locateInput(store, recorded);
  std::error_code ignored;
  if (!exists(then, ignored))
    return (given / "").parent_path().filename() == then.filename();
  return equivalent(jobFile.parent_path() / given, then, ignored) ||
         equivalent(given, then, ignored);
}

/// A job file's value in the form that spdata records it in.
Json normalise(const std::string &key, const Json &value) {
  if (key == "columns" && value.is_object())
    return Json::parse(lowerCase(value.dump()));
  if (key == "columns" && value.is_string()) {
    Json columns = Json::object();
    std::string text = lowerCase(value.get<std::string>());
    for (std::string_view pair : split(text, ','))
      columns[trim(split(pair, '=').front())] = trim(split(pair, '=').back());
    return columns;
  }
  if (key == "add_tokens" && value.is_string()) {
    Json tokens = Json::array();
    for (std::string_view token :
         split(value.get_ref<const std::string &>(), ','))
      tokens.push_back(trim(token));
    return tokens;
  }
  bool isText = key != "template_args" && key != "eval_split" && key != "seed";
  if (isText == value.is_string() || value.is_structured())
    return value;
  return isText ? Json(value.dump())
                : Json::parse(value.get<std::string>(), nullptr,
                              /*allow_exceptions=*/false);
}

void compareJobFile(const Path &store, const Json &origin,
                    const JobFile &jobFile, Changes &changes) {
  Json job = Json::parse(jobFile.values);
  // Without inputs, the job file did not make the store.
  if (job["inputs"].is_null())
    return;
  // An unchanged file is no news, even if spdata's command line overrode it.
  if (Json then = origin.value("job", Json());
      then.is_object() && std::all_of(then.items().begin(), then.items().end(),
                                      [&](const auto &item) {
                                        return job[item.key()] == item.value();
                                      }))
    return;
  auto note = [&](const std::string &key) {
    changes.push_back(fmt::format(
        "{} is now {}", key, job[key].is_null() ? "unset" : excerpt(job[key])));
  };
  auto isSame = [&](const Json &word, const Json &recorded) {
    return namesSame(word, recorded, store, jobFile.path);
  };
  if (const Json &inputs = job["inputs"], &before = origin.at("inputs");
      !std::equal(inputs.begin(), inputs.end(), before.begin(), before.end(),
                  isSame))
    note("inputs");
  if (std::string key = job["tokenizer"].is_null() ? "model" : "tokenizer";
      !job[key].is_null() && !isSame(job[key], origin.at("tokenizer")))
    note(key);
  if (!isSame(job["chat_template"], origin.at("chat_template")))
    note("chat_template");

  // spdata's defaults. Opening the store has checked its task and its label
  // names.
  const Json &recorded = origin.at("options");
  Json defaults = {{"columns", Json::object()},
                   {"text_by", "line"},
                   {"split", "train"},
                   {"subset", nullptr},
                   {"eos_token", nullptr},
                   {"pad_token", nullptr},
                   {"turns", "auto"},
                   {"template_args", Json::object()},
                   {"add_tokens", Json::array()},
                   {"eval_split", 0}};
  if (recorded.at("eval_split") != 0)
    defaults["seed"] = 0;
  for (const auto &[key, fallback] : defaults.items())
    if ((job[key].is_null() ? fallback : normalise(key, job[key])) !=
        recorded.value(key, fallback))
      note(key);
}

} // namespace

std::optional<std::string> findStaleness(const Path &store,
                                         const JobFile &jobFile) {
  if (!TokenStore::isOne(store))
    return std::nullopt;
  Path manifest = store / "manifest.json";
  Json origin = readJsonObject(manifest)["made_from"];
  if (origin.is_null())
    return std::nullopt;
  Changes changes;
  try {
    if (!jobFile.path.empty())
      compareJobFile(canonical(store), origin, jobFile, changes);
    compareFiles(canonical(store), origin, changes);
  } catch (const Json::exception &error) {
    throw damagedStore(manifest, error.what());
  }
  if (changes.empty())
    return std::nullopt;
  if (constexpr size_t mostListed = 5; changes.size() > mostListed) {
    std::string rest = fmt::format("and {} more", changes.size() - mostListed);
    changes.resize(mostListed);
    changes.push_back(rest);
  }
  return fmt::format(
      "{} is out of date: {}. This run uses its old tokens. To make it again, "
      "run {}",
      store.string(), fmt::join(changes, "; "),
      jobFile.path.empty()
          ? "spdata as before, with -o " + shellWord(store.string())
          : "spdata --config " + shellWord(jobFile.path.string()));
}

} // namespace sprun
