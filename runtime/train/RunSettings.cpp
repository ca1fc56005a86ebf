#include "train/RunSettings.h"

#include "support/Hash.h"
#include "support/Text.h"

#include <fmt/ranges.h>

namespace sprun {

uint64_t addUpHashes(std::span<const Row> rows) {
  uint64_t sum = 0;
  for (const Row &row : rows) {
    for (const Sequence &sequence : row) {
      Hasher hasher;
      hasher.add(sequence.tokens);
      hasher.add(sequence.labels);
      if (sequence.start == 0)
        hasher.add(sequence.source.fields);
      sum += hasher.finish();
    }
  }
  return sum;
}

static std::string flag(std::string_view name) {
  return fmt::format("--{}", name);
}

Json describeModel(const Plan &plan, const WeightSource &weights) {
  const auto *graph = findNamed(plan.options, "graph-hash");
  Json settings = {{"model", graph ? graph->value
                                   : formatHash(hashBytes(plan.model->config))},
                   {"weights", sampleWeights(plan, weights)}};
  for (const OptionSpec &spec : optionTable())
    if (const auto *option = findNamed(plan.options, spec.name);
        option && spec.definesModel)
      settings[flag(spec.name)] = option->value;
  return settings;
}

Json describeRun(const TrainOptions &options, const Plan &plan,
                 const WeightSource &weights, const Corpus &corpus,
                 const Course &course) {
  Json settings = describeModel(plan, weights);
  settings["data"] =
      formatHash(corpus.source().counts() ? corpus.fingerprint()
                                          : addUpHashes(course.window().rows));
  settings["--global-batch"] = course.rowsPerStep();
  settings["--seq-len"] = BatchShape(plan).rowLength;
  for (const AnyOption *option : listOptions(options)) {
    const OptionSpec &spec = option->spec();
    if (!spec.definesRun || !option->hasValue())
      continue;
    // Released checkpoints have these as numbers, and other integers as text.
    bool isNumber = spec.kind == OptionKind::Real ||
                    spec.kind == OptionKind::Fraction ||
                    option == &options.warmup;
    settings[option->flag()] =
        isNumber ? canonicalNumber(parseReal(option->text()).value_or(0))
                 : Json(option->text());
  }
  settings[options.sharePrefixes.flag()] =
      fmt::to_string(corpus.source().rules.sharesPrefixes);
  if (!course.stepCount())
    settings[options.schedule.flag()] = "constant";
  else if (*options.schedule != choice::Schedule::Constant ||
           *options.warmupRatio > 0)
    settings["schedule's steps"] = *course.stepCount();
  return settings;
}

static bool isDefaultSetting(const std::string &key, const Json &value) {
  const OptionSpec *spec =
      key.starts_with("--") ? findOption(key.substr(2)) : nullptr;
  return spec && isDefault(*spec, value.is_string() ? value.get<std::string>()
                                                    : value.dump());
}

Json describeJob(const TrainOptions &options, const Plan &plan,
                 const WeightSource &weights) {
  Json mesh = Json::object(), all = Json::object();
  for (const schema::MeshAxisT &axis : plan.mesh)
    mesh[axis.name] = axis.size;
  for (const schema::OptionT &option : plan.options)
    if (findOption(option.name))
      all[option.name] = option.value;
  for (const AnyOption *option : listOptions(options))
    if (option->hasValue())
      all[option->spec().name] = option->spec().canRepeat
                                     ? Json(option->texts())
                                     : Json(option->text());
  return {{"model", weights.adapter.empty() ? weights.model : weights.adapter},
          {"mesh", mesh},
          {"options", all}};
}

static std::vector<std::string> listChanges(const Json &saved,
                                            const Json &now) {
  Json both = now;
  if (saved.is_object())
    both.update(saved);
  auto show = [](const Json &settings, const std::string &key) -> std::string {
    return settings.contains(key) ? excerpt(settings[key]) : "unset";
  };
  std::vector<std::string> changes;
  for (const auto &item : both.items()) {
    const std::string &key = item.key();
    if (saved.contains(key) && now.contains(key)
            ? saved[key] == now[key]
            : isDefaultSetting(key, item.value()))
      continue;
    changes.push_back(key == "model" || key == "weights" || key == "data" ||
                              key == referenceSetting
                          ? "the " + key
                          : fmt::format("{}, from {} to {}", key,
                                        show(saved, key), show(now, key)));
  }
  return changes;
}

bool compareRuns(const Json &saved, const Json &now, const Path &where,
                 bool allowsChanges) {
  std::vector<std::string> changes = listChanges(saved, now);
  if (!changes.empty() && !allowsChanges)
    throw badInput("{}: this would change the run: {}. Resume it as it was, "
                   "name another --out, or give --allow-changes.",
                   where.string(), fmt::join(changes, "; "));
  return changes.empty();
}

void compareModels(const Plan &plan, const WeightSource &weights,
                   const Json &saved, const Path &where) {
  Json model = Json::object();
  auto keep = [&](const std::string &key) {
    if (saved.contains(key))
      model[key] = saved[key];
  };
  keep("model");
  keep("weights");
  for (const OptionSpec &spec : optionTable())
    if (spec.definesModel)
      keep(flag(spec.name));
  if (std::vector<std::string> changes =
          listChanges(model, describeModel(plan, weights));
      !changes.empty())
    throw badInput("{}: these differ from its run's: {}. Give the plan and the "
                   "--weights that the run started from.",
                   where.string(), fmt::join(changes, "; "));
}

} // namespace sprun
