#include "Charts.h"

#include "plan/TrainingContract.h"
#include "spcc/Dialect/Plan/IR/StepWork.h"
#include "support/Text.h"

#include "llvm/ADT/StringExtras.h"

#include <fmt/format.h>

#include <numeric>

using sprun::formatBytes;

namespace spcc {

constexpr double left = 110, width = 880, height = 240;
constexpr std::string_view colours[] = {"#4477aa", "#66ccee", "#228833",
                                        "#ccbb44", "#ee6677", "#aa3377",
                                        "#bbbbbb"};
static_assert(std::size(colours) == BytesByKind().size());

std::string escapeHtml(std::string_view text) {
  std::string escaped;
  llvm::raw_string_ostream stream(escaped);
  llvm::printHTMLEscaped(text, stream);
  return escaped;
}

static bool isExpertBuffer(mlir::Value operand) {
  auto view = operand.getDefiningOp<plan::ViewOp>();
  return view && view.getBufferOp().getKind() == plan::BufferKind::Experts;
}

std::vector<Moment> listMoments(const Report &report) {
  std::vector<Moment> moments;
  CostModel costs(report.module, report.request.hardware);
  double start = 0;
  for (std::string_view name :
       {sprun::programs::microBatch, sprun::programs::update}) {
    Timeline timeline = costs.predict(name);
    auto ops = llvm::make_filter_range(
        *plan::findProgram(report.module, name).getBody(),
        [](mlir::Operation &op) {
          return !llvm::isa<plan::BufferOp, plan::ViewOp, plan::OutputOp>(op);
        });
    for (auto [op, instruction, time, live] : llvm::zip_equal(
             ops, sprun::findNamed(report.plan.programs, name)->instructions,
             timeline.intervals, report.memory.history.find(name)->second))
      moments.push_back({&instruction,
                         name,
                         {start + time.start, start + time.end},
                         live,
                         llvm::any_of(op.getOperands(), isExpertBuffer),
                         op.hasAttr(plan::sendsGradients)});
    start += timeline.seconds;
  }
  return moments;
}

static std::string drawAxis(double seconds, double y) {
  std::string svg;
  for (int tick = 0; tick <= 4; ++tick)
    svg += fmt::format(R"(<text x="{}" y="{}" text-anchor="{}">{}</text>)",
                       left + width * tick / 4, y,
                       tick == 0   ? "start"
                       : tick == 4 ? "end"
                                   : "middle",
                       formatSeconds(seconds * tick / 4));
  return svg;
}

/// A line, with the reserve as a band below it. `top` is the chart's.
static std::string drawBudget(int64_t budget, int64_t reserve, double top) {
  double y = height * (1 - static_cast<double>(budget) / top);
  return fmt::format(
      R"(<g id="budget"><rect x="{0}" y="{1:.1f}" width="{2}" height="{3:.1f}" fill="#0002"/>)"
      R"(<path d="M{0} {1:.1f}h{2}" stroke="#b00" stroke-width="2" stroke-dasharray="6 4"/>)"
      R"(<text x="{4}" y="{1:.1f}" dy="-5" text-anchor="end" fill="#b00">budget {5}{6}</text></g>)",
      left, y, width,
      height * static_cast<double>(std::min(reserve, budget)) / top,
      left + width, formatBytes(budget),
      reserve ? ", of which " + formatBytes(reserve) + " is the reserve" : "");
}

/// A column of pixels shows the most that is live in it.
std::string drawMemory(const Report &report, std::span<const Moment> moments,
                       double seconds) {
  auto total = [](const BytesByKind &bytes) {
    return std::reduce(bytes.begin(), bytes.end());
  };
  std::vector<BytesByKind> columns(static_cast<size_t>(width));
  for (const Moment &moment : moments)
    if (moment.instruction->stream == sprun::Stream::Compute)
      for (auto x = static_cast<size_t>(moment.time.start / seconds * width);
           x < columns.size() &&
           static_cast<double>(x) <= moment.time.end / seconds * width;
           ++x)
        columns[x] =
            total(moment.live) > total(columns[x]) ? moment.live : columns[x];
  for (size_t x = 1; x < columns.size(); ++x)
    columns[x] = total(columns[x]) > 0 ? columns[x] : columns[x - 1];

  const Trial &trial = report.trials.front();
  bool hasBudget = report.request.budget != INT64_MAX;
  int64_t topBytes = hasBudget ? std::max(report.request.budget, trial.bytes)
                               : report.plan.arena_bytes;
  auto top = static_cast<double>(topBytes);
  std::string legend,
      svg =
          R"(<svg id="memory" viewBox="0 -20 1000 285" role="img" aria-label="Memory over a step">)";
  for (size_t kind = BytesByKind().size(); kind-- > 0;) {
    svg += fmt::format(R"(<path fill="{}" d="M{} {})", colours[kind], left,
                       height);
    for (const BytesByKind &live : columns)
      svg += fmt::format("V{:.1f}h1",
                         height *
                             (1 - static_cast<double>(std::reduce(
                                      live.begin(), live.begin() + kind + 1)) /
                                      top));
    svg += fmt::format(R"(V{}z"/>)", height);
    if (static_cast<plan::BufferKind>(kind) == plan::BufferKind::Experts &&
        report.request.experts == 0)
      continue;
    legend.insert(
        0, fmt::format(
               R"(<i style="background:{}"></i>{})", colours[kind],
               stringifyBufferKind(static_cast<plan::BufferKind>(kind)).str()));
  }
  for (int64_t half = 0; half <= 2; ++half)
    svg += fmt::format(
        R"(<text x="{0}" y="{1}" dy="4" text-anchor="end">{2}</text><path d="M{3} {1}h{4}" stroke="#0004"/>)",
        left - 8, height / 2 * static_cast<double>(2 - half),
        formatBytes(topBytes / 2 * half), left, width);
  if (hasBudget)
    svg += drawBudget(report.request.budget, trial.reserveBytes, top);
  return svg + drawAxis(seconds, height + 18) + "</svg><p>" + legend + "</p>";
}

/// Neighbours that are too thin to see become one bar.
std::string drawStreams(std::span<const Moment> moments, double seconds) {
  constexpr std::string_view names[] = {"compute", "communication", "copy",
                                        "network"};
  constexpr size_t colourOf[] = {0, 4, 2, 5};
  bool spansNodes = std::ranges::any_of(moments, [](const Moment &moment) {
    return moment.instruction->stream == sprun::Stream::Network;
  });
  size_t streams = std::size(names) - (spansNodes ? 0 : 1);
  std::string svg = fmt::format(
      R"(<svg id="streams" viewBox="0 0 1000 {}" role="img" aria-label="The streams over a step">)",
      32 * streams + 24);
  for (size_t stream = 0; stream < streams; ++stream) {
    struct Bar {
      double start, end;
      std::string_view location;
    };
    std::vector<Bar> bars;
    for (const Moment &moment : moments) {
      Bar bar{moment.time.start / seconds * width,
              moment.time.end / seconds * width, moment.instruction->location};
      if (static_cast<size_t>(moment.instruction->stream) != stream ||
          bar.start == bar.end)
        continue;
      if (!bars.empty() && bar.start - bars.back().end < 0.01 &&
          (bar.location == bars.back().location ||
           bars.back().end - bars.back().start < 1))
        bars.back().end = bar.end;
      else
        bars.push_back(bar);
    }
    svg += fmt::format(R"(<text x="{}" y="{}" text-anchor="end">{}</text>)",
                       left - 8, 32 * stream + 17, names[stream]);
    for (auto [index, bar] : llvm::enumerate(bars))
      svg += fmt::format(
          R"(<rect x="{:.2f}" y="{}" width="{:.2f}" height="26" fill="{}" opacity="{}"><title>{}</title></rect>)",
          left + bar.start, 32 * stream, std::max(bar.end - bar.start, 0.2),
          colours[colourOf[stream]], index % 2 ? 0.75 : 1,
          escapeHtml(sprun::printable(bar.location)));
  }
  return svg + drawAxis(seconds, static_cast<double>(32 * streams + 16)) +
         "</svg>";
}

} // namespace spcc
