#include "train/log/Progress.h"

#include "support/Text.h"

#include <cmath>

namespace sprun {

/// The metrics other than the loss, each after the count that it is a mean
/// over.
static void appendMetrics(const Metrics &metrics, JsonFields &fields) {
  for (const MetricSum &each : metrics.others()) {
    if (each.count == 0)
      continue;
    std::string_view unit = nameOf(each.metric->mean_over);
    if (std::ranges::count(fields, unit, &JsonFields::value_type::first) == 0)
      fields.emplace_back(unit, each.count);
    fields.emplace_back(each.metric->name, jsonNumber(each.mean()));
  }
}

JsonFields listFields(const StepReport &report) {
  JsonFields fields = {{"step", report.step},
                       {"loss", jsonNumber(report.loss())},
                       {"grad_norm", jsonNumber(report.gradNorm)},
                       {"lr", jsonNumber(report.learningRate)},
                       {"tokens", report.totals.tokens},
                       {"computed_tokens", report.totals.computedTokens()},
                       {"labels", report.totals.targets},
                       {"flops", std::llrint(report.operations)},
                       {"seconds", jsonNumber(report.seconds)}};
  if (report.epoch)
    fields.emplace_back("epoch", jsonNumber(*report.epoch));
  appendMetrics(report.metrics, fields);
  if (const std::optional<ExpertLoad> &load = report.expertLoad) {
    fields.emplace_back("busiest_expert", jsonNumber(load->busiestExpert));
    fields.emplace_back("busiest_rank", jsonNumber(load->busiestRank));
  }
  if (report.isSkipped())
    fields.emplace_back("skipped", true);
  return fields;
}

JsonFields listFields(const Evaluation &evaluation) {
  JsonFields fields = {{"loss", jsonNumber(evaluation.metrics.loss().mean())},
                       {"records", evaluation.counts.records},
                       {"tokens", evaluation.counts.tokens},
                       {"labels", evaluation.counts.targets}};
  appendMetrics(evaluation.metrics, fields);
  return fields;
}

std::string formatMetrics(const Metrics &metrics) {
  std::string text = fmt::format("loss {:.4f}", metrics.loss().mean());
  for (const MetricSum &each : metrics.others())
    if (each.count > 0)
      text += fmt::format("  {} {:.3f}", each.metric->name, each.mean());
  return text;
}

std::string formatProgress(const StepReport &report,
                           std::optional<int64_t> steps, double pace) {
  std::string figures = fmt::format(
      "{}  grad norm {:.3f}  lr {:.2e}  {} tokens/s",
      formatMetrics(report.metrics), report.gradNorm, report.learningRate,
      formatCount(std::llround(report.tokenRate())));
  if (report.peakRate > 0)
    figures += fmt::format("  {:.0f}% of peak",
                           100 * report.operationRate() / report.peakRate);
  if (!steps)
    return fmt::format("step {}  {}", report.step, figures);
  double left = pace * static_cast<double>(*steps - report.step);
  return fmt::format("step {:>{}}/{}  {}  {} left", report.step,
                     std::to_string(*steps).size(), *steps, figures,
                     formatDuration(left));
}

std::string formatProfile(const Executor::Profile &profile) {
  std::vector<std::pair<std::string_view, Executor::Cost>> rows(profile.begin(),
                                                                profile.end());
  std::ranges::sort(rows, std::greater(),
                    [](const auto &row) { return row.second.seconds; });
  double total = 0;
  for (const auto &[name, cost] : rows)
    total += cost.seconds;
  std::string text = fmt::format("{:<20}{:>10}{:>12}{:>8}", "profile", "calls",
                                 "seconds", "share");
  for (const auto &[name, cost] : rows)
    text += fmt::format("\n{:<20}{:>10}{:>12.3f}{:>7.1f}%", name, cost.calls,
                        cost.seconds, 100 * cost.seconds / total);
  return text;
}

} // namespace sprun
