#include "train/RunSettings.h"

#include "support/Hash.h"

#include <fmt/ranges.h>

namespace sprun {

/// The start of every tensor tells one model's weights from another's. What is
/// drawn at random is left to the seed, since its last bit may follow the host.
static std::string sampleWeights(const Job &job) {
  constexpr int64_t sampleSize = 256;
  if (job.weights().seed)
    return "random";
  uint64_t sum = 0;
  for (const Parameter &parameter : job.plan.parameters) {
    if (parameter.is_head || !parameter.adapts.empty())
      continue;
    std::vector<float> values(
        std::min(sampleSize, elementCount(parameter.master->global_shape)));
    job.weights().read(parameter, 0, values);
    Hasher hasher;
    hasher.add(parameter.name);
    hasher.add(std::span<const float>(values));
    // ZeRO lists the parameters in another order.
    sum += hasher.finish();
  }
  job.weights().release();
  return formatHash(sum);
}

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

Json describeRun(const Job &job, const Corpus &corpus, const Course &course) {
  const Options &options = job.options;
  Json settings = {
      {"model", formatHash(hashBytes(job.plan.model->config))},
      {"weights", sampleWeights(job)},
      {"data", formatHash(corpus.source().counts()
                              ? corpus.fingerprint()
                              : addUpHashes(course.window().rows))},
      {"--global-batch", course.rowsPerStep()},
      {"--seq-len", job.shape.rowLength}};
  auto flag = [](std::string_view name) { return fmt::format("--{}", name); };
  for (std::string_view name :
       {"task", "lora-rank", "lora-alpha", "rope-scaling", "rope-theta"})
    if (const auto *option = findNamed(job.plan.options, name))
      settings[flag(name)] = option->value;
  for (std::string_view name : {"lr", "min-lr", "warmup", "warmup-ratio",
                                "weight-decay", "clip", "beta"})
    settings[flag(name)] = canonicalNumber(options.real(name));
  for (std::string_view name : {"schedule", "seed", "window", "long-records"})
    settings[flag(name)] = options.text(name);
  if (!course.stepCount())
    settings["--schedule"] = "constant";
  if (const auto *graph = findNamed(job.plan.options, "graph-hash"))
    settings["model"] = graph->value;
  if (options.given("mask-token-id"))
    settings["--mask-token-id"] = options.text("mask-token-id");
  if (course.stepCount() && (options.text("schedule") != "constant" ||
                             options.real("warmup-ratio") > 0))
    settings["schedule's steps"] = *course.stepCount();
  return settings;
}

bool compareRuns(const Job &job, const Json &saved, const Json &now,
                 const Path &where) {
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
  if (!changes.empty() && !job.options.flag("allow-changes"))
    throw badInput("{}: this would change the run: {}. Resume it as it was, "
                   "name another --out, or give --allow-changes.",
                   where.string(), fmt::join(changes, "; "));
  return changes.empty();
}

} // namespace sprun
