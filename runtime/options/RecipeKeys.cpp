#include "options/RecipeKeys.h"

#include "support/Error.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <set>

namespace sprun {
namespace {

const Json &getRecipeSection(const char *name) {
  static const Json table = Json::parse(
#include "options/RecipeKeys.inc"
  );
  return table.at(name);
}

/// Null if the table's section lacks the key.
const Json *findRecipeRule(const char *section, const std::string &key) {
  const Json &all = getRecipeSection(section);
  auto found =
      all.is_array() ? std::find(all.begin(), all.end(), key) : all.find(key);
  return found == all.end() ? nullptr : &*found;
}

std::vector<JobEntry> listEntries(const Json &job) {
  std::vector<JobEntry> entries;
  auto add = [&](const std::string &key, const Json &value) {
    std::string name = lowerCase(key);
    std::ranges::replace(name, '-', '_');
    const Json *usual = findRecipeRule("synonyms", name);
    entries.push_back({usual ? usual->get<std::string>() : name, key, value});
  };
  for (const auto &[key, value] : job.items()) {
    if (key != "lr_scheduler_kwargs" || !(value.is_object() || value.is_null()))
      add(key, value);
    else
      for (const auto &[inner, part] : value.items())
        add(fmt::format("{}.{}", key, inner), part);
  }
  return entries;
}

/// Null if the table's section does not list the entry's value.
const Json *findValueRule(const char *section, const JobEntry &entry,
                          const char *spelling = nullptr) {
  const Json *values = findRecipeRule(section, entry.name);
  if (!values)
    return nullptr;
  auto found = values->find(spelling ? spelling
                            : entry.value.is_string()
                                ? entry.value.get<std::string>()
                                : canonicalNumber(entry.value).dump());
  return found == values->end() ? nullptr : &*found;
}

bool isRecipeKey(const std::string &name) {
  return std::ranges::any_of(std::array{"twins", "values", "advice", "inert"},
                             [&](const char *section) {
                               return findRecipeRule(section, name) != nullptr;
                             });
}

/// The keys that the values of others override, as they do in transformers.
std::set<std::string> listOverridden(const std::vector<JobEntry> &entries) {
  std::set<std::string> names;
  for (const JobEntry &entry : entries) {
    if (entry.value.is_null())
      continue;
    const Json *effects = findValueRule("values", entry);
    if (effects = effects ? effects : findValueRule("values", entry, "*");
        effects)
      for (const auto &[name, value] : effects->items())
        if (value.is_null())
          names.insert(name);
  }
  return names;
}

std::string explainRefusal(const JobEntry &entry) {
  if (const Json *advice = findRecipeRule("advice", entry.name))
    return *advice;
  std::vector<std::string> accepted;
  for (const auto &item : findRecipeRule("values", entry.name)->items())
    accepted.push_back(item.key());
  return fmt::format("only {} is supported.", fmt::join(accepted, " or "));
}

/// Returns whether the entry sets anything, or nothing if it is refused.
std::optional<bool> translateEntry(const JobEntry &entry,
                                   std::vector<JobEntry> &result) {
  size_t before = result.size();
  if (const Json *effects = findValueRule("values", entry)) {
    for (const auto &[name, value] : effects->items())
      if (!value.is_null())
        result.push_back({name, entry.key, value});
  } else if (const Json *twin = findRecipeRule("twins", entry.name)) {
    // transformers takes a number of steps below 1 as a fraction of the run.
    bool isRatio =
        *twin == "warmup" && entry.value.is_number_float() && entry.value < 1;
    result.push_back({isRatio ? "warmup_ratio" : twin->get<std::string>(),
                      entry.key, entry.value});
  } else if (!findRecipeRule("inert", entry.name)) {
    return std::nullopt;
  }
  return result.size() > before;
}

} // namespace

JobEntries translateRecipe(const Json &job, const std::string &path) {
  std::vector<JobEntry> given = listEntries(job);
  std::set<std::string> overridden = listOverridden(given);
  JobEntries result;
  std::vector<std::string> refusals, idle;
  std::string hints;
  for (const JobEntry &entry : given) {
    bool isGiven = !entry.value.is_null();
    if (isGiven && overridden.contains(entry.name)) {
      idle.push_back(printable(entry.key));
    } else if (!isRecipeKey(entry.name)) {
      result.entries.push_back(entry);
    } else if (!isGiven) {
      continue;
    } else if (std::optional<bool> sets = translateEntry(entry, result.entries);
               !sets) {
      refusals.push_back(fmt::format("{}: {} is {}: {}", path, entry.key,
                                     excerpt(entry.value),
                                     explainRefusal(entry)));
    } else if (!*sets) {
      idle.push_back(entry.key);
      if (const Json *hint = findRecipeRule("hints", entry.name))
        hints += " " + hint->get<std::string>();
    }
  }
  for (const JobEntry &entry : given)
    if (const Json *needed = findValueRule("needs", entry);
        needed && std::ranges::none_of(result.entries, [&](const auto &other) {
          return Json(other.name) == *needed && !other.value.is_null();
        }))
      refusals.push_back(fmt::format("{}: {} is {}, so also write {}.", path,
                                     entry.key, excerpt(entry.value),
                                     needed->get<std::string>()));
  if (!refusals.empty())
    throw badInput("{}", fmt::join(refusals, "\n"));
  if (!idle.empty())
    result.notice = fmt::format("{}: these keys change nothing here: {}.{}",
                                path, fmt::join(idle, ", "), hints);
  return result;
}

std::vector<std::string> listRecipeKeys() {
  std::vector<std::string> names = getRecipeSection("inert");
  for (const char *section : {"twins", "values", "advice"})
    for (const auto &item : getRecipeSection(section).items())
      names.push_back(item.key());
  return names;
}

} // namespace sprun
