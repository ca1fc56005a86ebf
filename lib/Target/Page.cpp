// The report as HTML. It has no script and loads nothing.

#include "Charts.h"
#include "plan/TrainingContract.h"
#include "plan/Work.h"
#include "support/Text.h"

#include "llvm/ADT/MapVector.h"

#include <fmt/ranges.h>

using sprun::formatBytes;
using sprun::formatCount;

namespace spcc {
namespace {

constexpr std::string_view head = R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<meta name="viewport" content="width=device-width"><style>
body { font: 15px/1.5 system-ui, sans-serif; max-width: 1000px; margin: 2em auto; padding: 0 1em; color: #222 }
pre { white-space: pre-wrap; background: #f4f4f4; padding: 1em; font-size: 13px }
svg { width: 100%; font-size: 12px } table { border-collapse: collapse; width: 100% }
th, td { text-align: left; padding: .2em .6em; border-bottom: 1px solid #ddd; overflow-wrap: anywhere }
.n { text-align: right; white-space: nowrap } i { display: inline-block; width: .8em; height: .8em; margin: 0 .3em 0 1em }
h1 { overflow-wrap: anywhere } #job th { width: 12em }
</style>
)";

std::string showText(std::string_view text) {
  return escapeHtml(sprun::printable(text, 4096));
}

std::string describeJob(const Report &report) {
  const Trial &trial = report.trials.front();
  const PipelineOptions &options = trial.options;
  std::string rows;
  auto add = [&](std::string_view name, std::string_view text) {
    rows += fmt::format("<tr><th>{}<td>{}\n", name, showText(text));
  };
  add("task", options.adapters.rank > 0
                  ? fmt::format("{}, with LoRA of rank {}", options.task,
                                options.adapters.rank)
                  : options.task);
  add("devices", fmt::format("{} × {}", options.countRanks(),
                             report.request.hardware.name));
  add("options", fmt::format("--seq-len {} --micro-batch {} {} --overlap {}",
                             options.job.seqLen, options.job.microBatch,
                             formatChoices(options), options.overlap));
  add("tokens a step",
      fmt::format("{}, in {}", formatCount(report.countTokens()),
                  formatCount(report.countRows(), "row")));
  add("predicted tokens/s",
      formatCount(std::llround(trial.step.tokensPerSecond)));
  if (std::optional<double> mfu = predictMfu(report))
    add("predicted MFU", fmt::format("{:.1f}%", 100 * *mfu));
  return R"(<table id="job">)" + rows + "</table>";
}

std::string_view explain(const sprun::Collective &collective,
                         const Moment &moment) {
  using enum sprun::CollectiveKind;
  if (moment.isForExperts)
    return collective.kind == AllGather
               ? "expert parallel: gathers a tile of tokens"
               : "expert parallel: sums a tile's results";
  if (moment.isForGradients)
    return "sends gradients in bf16";
  bool isTp = collective.axes == std::vector<std::string>{"tp"};
  if (collective.kind == AllToAll)
    return isTp ? "moves heads that tp does not divide"
                : "Ulysses: between sequence and heads";
  if (collective.kind == AllReduce)
    return moment.program == sprun::programs::update ||
                   collective.micro_batches == sprun::schema::MicroBatches::Last
               ? "sums gradients or totals"
               : "sums the ranks' terms";
  if (collective.kind == AllGather)
    return isTp ? "tensor parallel: gathers a split layer's input"
                : "ZeRO: gathers weights";
  return isTp ? "tensor parallel: sums a split layer's output"
              : "ZeRO: sums and cuts gradients";
}

/// Collectives that differ only in their layer share a row.
std::string listCollectives(const Report &report,
                            std::span<const Moment> moments) {
  struct Total {
    int64_t count = 0, bytes = 0;
  };
  llvm::MapVector<std::string, Total, std::map<std::string, unsigned>> groups;
  sprun::Mesh mesh(report.plan);
  for (const Moment &moment : moments) {
    const sprun::Collective *collective =
        moment.instruction->action.AsCollective();
    if (!collective)
      continue;
    Total &total = groups[fmt::format(
        "<td>{}<td>{}<td>{}<td>{}", sprun::nameOf(collective->kind),
        fmt::join(collective->axes, ","),
        showText(withoutLayerNumber(moment.instruction->location)),
        explain(*collective, moment))];
    ++total.count;
    total.bytes += sentBytes(*collective, mesh);
  }
  if (groups.empty())
    return "<p>There are none.</p>";
  auto sorted = groups.takeVector();
  std::ranges::stable_sort(sorted, std::greater(), [](const auto &group) {
    return group.second.bytes;
  });
  std::string table =
      R"(<table id="collectives"><tr><th>kind<th>over<th>where<th>why<th class="n">count<th class="n">a rank sends)";
  for (const auto &[cells, total] : sorted)
    table += fmt::format(R"(<tr>{}<td class="n">{}<td class="n">{})"
                         "\n",
                         cells, total.count, formatBytes(total.bytes));
  return table + "</table>";
}

std::string listLargest(const Report &report) {
  std::string table =
      R"(<table id="largest"><tr><th>largest at the peak<th>kind<th class="n">count<th class="n">each)";
  for (const MemoryUse::Tensors &group : report.memory.largest)
    table +=
        fmt::format(R"(<tr><td>{}<td>{}<td class="n">{}<td class="n">{})",
                    showText(group.name), stringifyBufferKind(group.kind).str(),
                    group.count, formatBytes(group.bytes));
  return table + "</table>";
}

} // namespace

std::string formatPage(const Report &report, std::string_view model) {
  std::vector<Moment> moments = listMoments(report);
  double seconds = 0;
  for (const Moment &moment : moments)
    seconds = std::max(seconds, moment.time.end);
  return fmt::format(
      "{0}<title>{1}: spcc report</title></head><body><h1>{1}</h1>{2}"
      "<pre>{3}</pre><h2>Memory</h2><p>One micro-batch, and then the update. "
      "Bytes are exact, and times are predictions.</p>{4}{5}"
      "<h2>Streams, predicted</h2>{6}<h2>Collectives</h2>{7}</body></html>\n",
      head, showText(model), describeJob(report),
      escapeHtml(formatSummary(report)), drawMemory(report, moments, seconds),
      listLargest(report), drawStreams(moments, seconds),
      listCollectives(report, moments));
}

} // namespace spcc
