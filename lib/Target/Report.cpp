#include "spcc/Target/Report.h"

#include "plan/TrainingContract.h"
#include "plan/Work.h"
#include "support/Json.h"
#include "support/Text.h"

#include <fmt/ranges.h>

using sprun::formatBytes;
using sprun::formatCount;

namespace spcc {
namespace {

using Json = nlohmann::ordered_json;

std::string nameOfKind(size_t kind) {
  return stringifyBufferKind(static_cast<plan::BufferKind>(kind)).str();
}

Json describeMesh(const PipelineOptions &options) {
  return {
      {"dp", options.job.dp}, {"sp", options.job.sp}, {"tp", options.job.tp}};
}

Json describeChoices(const Report &report, const PipelineOptions &options) {
  Json choices = {{"zero", options.zero},
                  {"keep_gathered", options.keptGathered},
                  {"recompute", options.recompute.what},
                  {"keep_attention", options.recompute.keptAttention},
                  {"mlp_tile", options.getMlpTile()},
                  {"overlap", options.overlap},
                  {"offload", options.recompute.offload},
                  {"offload_optimizer", options.offloadsOptimizer}};
  if (report.request.experts > 0) {
    choices["ep"] = options.job.ep;
    choices["expert_tile"] = options.getExpertTile();
  }
  return choices;
}

Json describePrediction(const Report &report, const Prediction &step) {
  return {{"device", report.request.hardware.name},
          {"step_seconds", step.seconds},
          {"exposed_communication_seconds", step.exposedSeconds},
          {"tokens_per_second", step.tokensPerSecond}};
}

Json describeMemory(const Report &report) {
  const BytesByKind &peak = report.memory.peak;
  Json memory = {{"device_bytes", report.plan.arena_bytes},
                 {"reserve_bytes", report.trials.front().reserveBytes},
                 {"host_bytes", report.plan.host_bytes},
                 {"live_bytes", std::reduce(peak.begin(), peak.end())}};
  for (size_t kind = 0; kind < peak.size(); ++kind)
    memory[nameOfKind(kind) + "_bytes"] = peak[kind];
  for (const MemoryUse::Tensors &group : report.memory.largest)
    memory["largest"].push_back(
        {{"name", group.name},
         {"kind", stringifyBufferKind(group.kind).str()},
         {"count", group.count},
         {"bytes", group.bytes}});
  return memory;
}

/// The launches of a step with one micro-batch whose time is that of the bytes
/// that they move: all but GEMMs, attention and the delta rule.
Json describeTraffic(const Report &report) {
  using namespace sprun::programs;
  CostModel costs(report.module, report.request.hardware);
  int64_t launches = 0;
  double bytes = 0;
  for (std::string_view name : {beginStep, microBatch, update})
    for (auto op :
         plan::findProgram(report.module, name).getOps<plan::LaunchOp>())
      if (op.getDeclaration().unit == sprun::kernels::WorkUnit::Bytes) {
        ++launches;
        bytes += costs.workOf(op);
      }
  return {{"launches", launches}, {"bytes", std::llround(bytes)}};
}

/// "parameters 1.00 GiB, gradients 2.00 GiB, ...".
std::string formatKinds(const Report &report) {
  std::vector<std::string> parts;
  // Leaves out what would only clutter the line.
  for (auto [kind, bytes] : llvm::enumerate(report.memory.peak))
    if (bytes >= report.plan.arena_bytes / 1000)
      parts.push_back(nameOfKind(kind) + " " + formatBytes(bytes));
  return fmt::format("{}", fmt::join(parts, ", "));
}

/// The most that the experts' tiles hold at one time.
int64_t findExpertBytes(const Report &report) {
  int64_t most = 0;
  for (const auto &[program, samples] : report.memory.history)
    for (const BytesByKind &live : samples)
      most =
          std::max(most, live[llvm::to_underlying(plan::BufferKind::Experts)]);
  return most;
}

std::string formatPrediction(const Prediction &step) {
  return fmt::format(
      "{} tokens/s: {} a step, {:.0f}% of it waiting for communication",
      formatCount(std::llround(step.tokensPerSecond)),
      formatSeconds(step.seconds), 100 * step.exposedSeconds / step.seconds);
}

} // namespace

std::string formatSeconds(double seconds) {
  // Three digits of a longer time would be printed with an exponent.
  return seconds < 999 ? fmt::format("{:.3g} s", seconds)
                       : formatCount(std::llround(seconds)) + " s";
}

Report::Report(mlir::ModuleOp graph, mlir::ModuleOp module,
               const sprun::Plan &plan, const Request &request,
               std::vector<Trial> trials)
    : graph(graph), module(module), plan(plan), request(request),
      trials(std::move(trials)),
      deal(module->getAttrOfType<graph::DealAttr>(graph::dealAttrName)),
      memory(module) {
  for (const sprun::Parameter &parameter : plan.parameters) {
    int64_t count = sprun::elementCount(parameter.master->global_shape);
    parameters += parameter.adapts.empty() && !parameter.is_buffer ? count : 0;
    trainedParameters += parameter.is_frozen ? 0 : count;
  }
  sprun::Mesh mesh(plan);
  for (std::string_view name :
       {sprun::programs::microBatch, sprun::programs::update}) {
    for (const sprun::Instruction &instruction :
         sprun::findNamed(plan.programs, name)->instructions) {
      const sprun::Collective *collective = instruction.action.AsCollective();
      if (!collective)
        continue;
      auto total = llvm::find_if(collectives, [&](const Traffic &traffic) {
        return traffic.kind == collective->kind &&
               traffic.axes == collective->axes;
      });
      Traffic &traffic =
          total == collectives.end()
              ? collectives.emplace_back(collective->kind, collective->axes)
              : *total;
      ++traffic.count;
      traffic.bytes += sentBytes(*collective, mesh);
    }
  }
}

std::string formatJson(const Report &report) {
  const Trial &chosen = report.trials.front();
  Json json = {{"parameters", report.parameters},
               {"trained_parameters", report.trainedParameters},
               {"mesh", describeMesh(chosen.options)},
               {"options", describeChoices(report, chosen.options)}};
  if (graph::DealAttr deal = report.deal)
    json["attention"] = {{"heads", deal.getHeads()},
                         {"kv_heads", deal.getKvHeads()},
                         {"ranks", deal.getRanks()},
                         {"heads_per_rank", deal.getSlots()},
                         {"kv_heads_per_rank", deal.getKvSlots()},
                         {"imbalance", deal.getImbalance()}};
  if (report.request.experts > 0)
    json["experts"] = {{"ranks", chosen.options.job.ep},
                       {"worst_case_bytes", findExpertBytes(report)},
                       {"assumed_routing", "even"}};
  json["memory"] = describeMemory(report);
  json["traffic"] = describeTraffic(report);
  json["collectives"] = Json::array();
  for (const Report::Traffic &traffic : report.collectives)
    json["collectives"].push_back({{"kind", sprun::nameOf(traffic.kind)},
                                   {"axes", traffic.axes},
                                   {"count", traffic.count},
                                   {"bytes", traffic.bytes}});
  json["prediction"] = describePrediction(report, chosen.step);
  json["step"] = {{"rows", report.countRows()},
                  {"tokens", report.countTokens()}};
  if (std::optional<double> mfu = predictMfu(report))
    json["mfu"] = *mfu;
  json["unmeasured_rates"] = listDoubtfulRates(report);
  if (chosen.withoutOverlap)
    json["prediction_without_overlap"] =
        describePrediction(report, *chosen.withoutOverlap);
  if (report.request.devices > 0)
    for (const Trial &trial : report.trials)
      json["candidates"].push_back(
          {{"mesh", describeMesh(trial.options)},
           {"options", describeChoices(report, trial.options)},
           {"bytes", trial.bytes},
           {"prediction", describePrediction(report, trial.step)}});
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string formatSummary(const Report &report) {
  const Trial &chosen = report.trials.front();
  const graph::SpecialisePassOptions &job = chosen.options.job;
  std::string text = "model   " + formatCount(report.parameters, "parameter");
  if (report.trainedParameters != report.parameters)
    text += ", with " + formatCount(report.trainedParameters) + " to train";
  text += fmt::format("\nmesh    dp={} sp={} tp={} ({})\n", job.dp, job.sp,
                      job.tp, formatCount(chosen.options.countRanks(), "rank"));
  if (report.request.isRecomputeOpen || report.request.devices > 0 ||
      (report.request.isKeptGatheredOpen && chosen.options.keptGathered > 0))
    text += fmt::format("chosen  {}\n", formatChoices(chosen.options));
  text +=
      fmt::format("memory  {} per device ({})\n",
                  formatBytes(report.plan.arena_bytes), formatKinds(report));
  if (int64_t reserve = report.trials.front().reserveBytes)
    text += fmt::format("reserve {} more, for the driver and NCCL\n",
                        formatBytes(reserve));
  if (int64_t bytes = report.plan.host_bytes)
    text += fmt::format(
        "host    {} pinned per rank, and {} per node\n", formatBytes(bytes),
        formatBytes(bytes * std::min(chosen.options.countRanks(),
                                     report.request.hardware.devicesPerNode)));
  if (graph::DealAttr deal = report.deal; deal && deal.getImbalance() > 1)
    text += fmt::format(
        "heads   {} on {} ranks, up to {} each: that imbalance makes attention "
        "{:.2f} times as much work as an even share\n",
        deal.getHeads(), deal.getRanks(), deal.getSlots(), deal.getImbalance());
  if (report.request.experts > 0)
    text += fmt::format(
        "experts on {}, with {} of buffers for the worst routing; "
        "times assume even routing\n",
        formatCount(job.ep, "rank"), formatBytes(findExpertBytes(report)));
  for (const Report::Traffic &traffic : report.collectives)
    text +=
        fmt::format("sends   {} in {} {} over {}\n", formatBytes(traffic.bytes),
                    traffic.count, sprun::nameOf(traffic.kind),
                    fmt::join(traffic.axes, ","));
  text += fmt::format("step    {} in {}{}\n",
                      formatCount(report.countTokens(), "token"),
                      formatCount(report.countRows(), "row"),
                      report.request.globalBatch
                          ? ", if sprun train gets the same --global-batch"
                          : "");
  text += fmt::format("time    predicted for {}, {}\n",
                      sprun::printable(report.request.hardware.name),
                      formatPrediction(chosen.step));
  for (const auto &[origin, rates] : listDoubtfulRates(report))
    text += fmt::format("rates   {}: {}\n", origin, fmt::join(rates, ", "));
  if (chosen.withoutOverlap)
    text += fmt::format("overlap {:.1f} ms of predicted waiting, and {:.1f} ms "
                        "with --overlap 0\n",
                        1e3 * chosen.step.exposedSeconds,
                        1e3 * chosen.withoutOverlap->exposedSeconds);
  if (report.request.devices > 0) {
    text += "\nThe choice, and other meshes that fit, by prediction:\n";
    for (const Trial &trial : report.trials)
      text += fmt::format(
          "  {}\n    {}; {}; {}\n", formatChoices(trial.options),
          formatBytes(trial.bytes),
          formatCount(report.request.countRows(trial.options), "row"),
          formatPrediction(trial.step));
  }
  return text;
}

std::string formatExcess(const Report &report) {
  const Trial &chosen = report.trials.front();
  int64_t reserve = report.trials.front().reserveBytes;
  std::string text = fmt::format(
      "the plan needs {:.4g} GiB per device, over --memory {}, with {}.\nIt "
      "holds {}{}. The largest live tensors are:",
      static_cast<double>(chosen.bytes) / 0x1p30,
      formatBytes(report.request.budget), formatChoices(chosen.options),
      formatKinds(report), reserve ? ", reserve " + formatBytes(reserve) : "");
  for (const MemoryUse::Tensors &group : report.memory.largest)
    text += fmt::format(
        "\n  {:>4} x {:>10}  {} of {}", group.count, formatBytes(group.bytes),
        stringifyBufferKind(group.kind).str(), sprun::printable(group.name));
  return text;
}

} // namespace spcc
