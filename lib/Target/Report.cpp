#include "spcc/Target/Report.h"

#include "spcc/Dialect/Plan/Transforms/Liveness.h"
#include "support/Text.h"

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FormatVariadic.h"
#include "llvm/Support/JSON.h"

using namespace mlir;

namespace spcc {
namespace {

std::map<plan::BufferKind, int64_t> getPeakBytes(ModuleOp module) {
  std::map<plan::BufferKind, int64_t> live;
  for (uint32_t kind = 0; kind <= plan::getMaxEnumValForBufferKind(); ++kind)
    live[static_cast<plan::BufferKind>(kind)] = 0;
  for (auto buffer : module.getOps<plan::BufferOp>())
    live[buffer.getKind()] += buffer.getBytesAttr().getInt();

  std::map<plan::BufferKind, int64_t> peak = live;
  int64_t transient = 0, most = 0;
  for (auto program : module.getOps<plan::ProgramOp>()) {
    for (auto [buffer, isBirth] : plan::getLifeEvents(program)) {
      int64_t change = buffer.getBytesAttr().getInt() * (isBirth ? 1 : -1);
      live[buffer.getKind()] += change;
      transient += change;
      if (transient > most) {
        most = transient;
        peak = live;
      }
    }
  }
  return peak;
}

void countCollectives(plan::ProgramOp program,
                      SmallVectorImpl<Report::Traffic> &totals) {
  for (auto op : program.getOps<plan::CollectiveOp>()) {
    auto *total = llvm::find_if(totals, [&](const Report::Traffic &traffic) {
      return traffic.kind == op.getKind() && traffic.axes == op.getAxes();
    });
    if (total == totals.end())
      total = &totals.emplace_back(op.getKind(), op.getAxes());
    ++total->count;
    total->bytes += op.getSentBytes();
  }
}

SmallVector<StringRef> getNames(graph::AxesAttr axes) {
  return llvm::map_to_vector(axes.getValue(), graph::stringifyAxis);
}

} // namespace

Report buildReport(ModuleOp module) {
  Report report;
  report.mesh = graph::getMesh(module);
  report.deviceBytes = plan::getArenaBytes(module);
  report.peakBytes = getPeakBytes(module);
  report.deal = module->getAttrOfType<graph::DealAttr>(graph::dealAttrName);
  for (auto parameter : module.getOps<plan::ParameterOp>()) {
    int64_t count = parameter.getGlobal().getNumElements();
    report.parameters += parameter.getName().getAdapts() ? 0 : count;
    report.trainedParameters += parameter.getFrozen() ? 0 : count;
  }
  for (auto program : module.getOps<plan::ProgramOp>())
    if (program.getName() == "micro_batch" || program.getName() == "update")
      countCollectives(program, report.collectives);
  return report;
}

std::string formatJson(const Report &report) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  llvm::json::OStream json(stream, /*IndentSize=*/2);
  json.object([&] {
    json.attribute("parameters", report.parameters);
    json.attribute("trained_parameters", report.trainedParameters);
    json.attributeObject("mesh", [&] {
      json.attribute("dp", report.mesh.getDp());
      json.attribute("sp", report.mesh.getSp());
      json.attribute("tp", report.mesh.getTp());
    });
    if (graph::DealAttr deal = report.deal)
      json.attributeObject("attention", [&] {
        json.attribute("heads", deal.getHeads());
        json.attribute("kv_heads", deal.getKvHeads());
        json.attribute("ranks", deal.getRanks());
        json.attribute("heads_per_rank", deal.getSlots());
        json.attribute("kv_heads_per_rank", deal.getKvSlots());
        json.attribute("imbalance", deal.getImbalance());
      });
    json.attributeObject("memory", [&] {
      json.attribute("device_bytes", report.deviceBytes);
      for (auto [kind, bytes] : report.peakBytes)
        json.attribute((stringifyBufferKind(kind) + "_bytes").str(), bytes);
    });
    json.attributeArray("collectives", [&] {
      for (const Report::Traffic &traffic : report.collectives)
        json.object([&] {
          json.attribute("kind", stringifyCollectiveKind(traffic.kind));
          json.attribute("axes", llvm::json::Array(getNames(traffic.axes)));
          json.attribute("count", traffic.count);
          json.attribute("bytes", traffic.bytes);
        });
    });
  });
  return text + "\n";
}

std::string formatMemory(const Report &report) {
  SmallVector<std::string> parts;
  // Leaves out what would only clutter the line.
  for (auto [kind, bytes] : report.peakBytes)
    if (bytes >= report.deviceBytes / 1000)
      parts.push_back(stringifyBufferKind(kind).str() + " " +
                      sprun::formatBytes(bytes));
  return llvm::join(parts, ", ");
}

std::string formatSummary(const Report &report) {
  graph::MeshAttr mesh = report.mesh;
  std::string model = sprun::formatCount(report.parameters, "parameter");
  if (report.trainedParameters != report.parameters)
    model +=
        ", with " + sprun::formatCount(report.trainedParameters) + " to train";
  std::string text = llvm::formatv(
      "model   {0}\nmesh    dp={1} sp={2} tp={3} ({4})\n"
      "memory  {5} per device ({6})\n",
      model, mesh.getDp(), mesh.getSp(), mesh.getTp(),
      sprun::formatCount(mesh.getDp() * mesh.getSp() * mesh.getTp(), "rank"),
      sprun::formatBytes(report.deviceBytes), formatMemory(report));
  if (graph::DealAttr deal = report.deal; deal && deal.getImbalance() > 1)
    text += llvm::formatv("heads   {0} on {1} ranks, up to {2} each: that "
                          "imbalance makes attention "
                          "{3:F2} times as much work as an even share\n",
                          deal.getHeads(), deal.getRanks(), deal.getSlots(),
                          deal.getImbalance());
  for (const Report::Traffic &traffic : report.collectives)
    text += llvm::formatv("sends   {0} in {1} {2} over {3}\n",
                          sprun::formatBytes(traffic.bytes), traffic.count,
                          stringifyCollectiveKind(traffic.kind),
                          llvm::join(getNames(traffic.axes), ","));
  return text;
}

} // namespace spcc
