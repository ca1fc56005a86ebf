#include "train/RunSettings.h"

#include "support/Hash.h"

#include <fmt/ranges.h>

namespace sprun {

constexpr std::string_view modelOptions[] = {"task", "lora-rank", "lora-alpha",
                                             "rope-scaling", "rope-theta"};

uint64_t addUpHashes(std::span<const Row> rows) {
  uint64_t sum = 0;
  for (const Row &row : rows) {
    for (const Sequence &sequence : row) {
      Hasher hasher;
      hasher.add(sequence.tokens);
      hasher.add(sequence.labels);
      sum += hasher.finish();
    }
  }
  return sum;
}

static std::string flag(std::string_view name) {
  return fmt::format("--{}", name);
}

static Json describeModel(const Job &job) {
  const auto *graph = findNamed(job.plan.options, "graph-hash");
  Json settings = {
      {"model",
       graph ? graph->value : formatHash(hashBytes(job.plan.model->config))},
      {"weights", sampleWeights(job.plan, job.weights())}};
  for (std::string_view name : modelOptions)
    if (const auto *option = findNamed(job.plan.options, name))
      settings[flag(name)] = option->value;
  return settings;
}

Json describeRun(const Job &job, const Corpus &corpus, const Course &course) {
  const Options &options = job.options;
  Json settings = describeModel(job);
  settings["data"] =
      formatHash(corpus.source().counts() ? corpus.fingerprint()
                                          : addUpHashes(course.window().rows));
  settings["--global-batch"] = course.rowsPerStep();
  settings["--seq-len"] = job.shape.rowLength;
  for (std::string_view name : {"lr", "min-lr", "warmup", "warmup-ratio",
                                "weight-decay", "clip", "beta"})
    settings[flag(name)] = canonicalNumber(options.real(name));
  for (std::string_view name : {"schedule", "seed", "window", "long-records"})
    settings[flag(name)] = options.text(name);
  if (!course.stepCount())
    settings["--schedule"] = "constant";
  if (options.given("mask-token-id"))
    settings["--mask-token-id"] = options.text("mask-token-id");
  if (course.stepCount() && (options.text("schedule") != "constant" ||
                             options.real("warmup-ratio") > 0))
    settings["schedule's steps"] = *course.stepCount();
  return settings;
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
    if (saved.contains(key) && now.contains(key) && saved[key] == now[key])
      continue;
    changes.push_back(key == "model" || key == "weights" || key == "data"
                          ? "the " + key
                          : fmt::format("{}, from {} to {}", key,
                                        show(saved, key), show(now, key)));
  }
  return changes;
}

bool compareRuns(const Job &job, const Json &saved, const Json &now,
                 const Path &where) {
  std::vector<std::string> changes = listChanges(saved, now);
  if (!changes.empty() && !job.options.flag("allow-changes"))
    throw badInput("{}: this would change the run: {}. Resume it as it was, "
                   "name another --out, or give --allow-changes.",
                   where.string(), fmt::join(changes, "; "));
  return changes.empty();
}

void compareModels(const Job &job, const Json &saved, const Path &where) {
  Json model = Json::object();
  auto keep = [&](const std::string &key) {
    if (saved.contains(key))
      model[key] = saved[key];
  };
  keep("model");
  keep("weights");
  for (std::string_view name : modelOptions)
    keep(flag(name));
  if (std::vector<std::string> changes = listChanges(model, describeModel(job));
      !changes.empty())
    throw badInput("{}: these differ from its run's: {}. Give the plan and the "
                   "--weights that the run started from.",
                   where.string(), fmt::join(changes, "; "));
}

} // namespace sprun
