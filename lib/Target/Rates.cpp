// What a prediction rests on, and what share of the hardware it would use.

#include "spcc/Target/Report.h"

using namespace mlir;

namespace spcc {

std::map<std::string, std::set<std::string>>
listDoubtfulRates(const Report &report) {
  const Hardware &hardware = report.request.hardware;
  std::map<std::string, std::set<std::string>> rates;
  auto use = [&](std::string_view own, std::string_view fallback) {
    auto doubt =
        hardware.doubts.find(hardware.rates.contains(own) ? own : fallback);
    if (!hardware.rates.contains(own) && fallback == "matmul")
      rates["borrowed from matmul"].emplace(own);
    if (doubt != hardware.doubts.end())
      rates[doubt->second].insert(doubt->first);
  };
  for (std::string_view name :
       {sprun::programs::microBatch, sprun::programs::update}) {
    for (Operation &op : *plan::findProgram(report.module, name).getBody()) {
      if (auto launch = dyn_cast<plan::LaunchOp>(op))
        use(launch.getDeclaration().name,
            getFallbackRate(launch.getDeclaration()));
      else if (auto collective = dyn_cast<plan::CollectiveOp>(op))
        use(stringifyCollectiveKind(collective.getKind()), "node");
      else if (isa<plan::TransferOp>(op))
        use("transfer", {});
    }
  }
  if (report.trials.front().options.countRanks() > hardware.devicesPerNode)
    use("network", {});
  return rates;
}

/// The GEMMs and attention of one row. On one device and with no recomputation,
/// no work is padding or done twice.
static double countModelOperations(const Report &report) {
  const PipelineOptions &chosen = report.trials.front().options;
  PipelineOptions plain{chosen.task, chosen.adapters, chosen.job,
                        chosen.lowering};
  plain.job.dp = plain.job.sp = plain.job.tp = plain.job.ep = 1;
  plain.job.microBatch = 1;
  plain.lowering.lossTile = plain.lowering.expertTile = plain.job.seqLen;
  Silence silence(ModuleOp(report.graph).getContext());
  OwningOpRef<ModuleOp> module =
      runStages(report.graph, plain, report.request.hardware, "localise",
                /*verifies=*/false);
  if (!module)
    return 0;
  CostModel costs(*module, report.request.hardware);
  double operations = 0;
  bool isBackward = false;
  for (auto launch : plan::findProgram(*module, sprun::programs::microBatch)
                         .getOps<plan::LaunchOp>()) {
    const sprun::kernels::KernelSpec &kernel = launch.getDeclaration();
    isBackward |= kernel.name.ends_with("_grad");
    // The experts' backward pass repeats their forward GEMMs, which are those
    // that read the weights transposed.
    if (isBackward && kernel.name == "grouped_matmul" &&
        launch.findArgument("b").getStrides().back() != 1)
      continue;
    // Recomputation is one of the five products of attention's backward pass,
    // and a third of the delta rule's.
    double share = kernel.name == "flash_mask_grad"   ? 0.8
                   : kernel.name == "delta_rule_grad" ? 2.0 / 3
                                                      : 1;
    if (kernel.unit != sprun::kernels::WorkUnit::Bytes)
      operations += costs.workOf(launch) * share;
  }
  return operations;
}

std::optional<double> predictMfu(const Report &report) {
  const Trial &trial = report.trials.front();
  double peak = report.request.hardware.peak *
                static_cast<double>(trial.options.countRanks());
  double operations = peak > 0 ? countModelOperations(report) : 0;
  if (operations == 0)
    return std::nullopt;
  return operations * static_cast<double>(report.countRows()) /
         (trial.step.seconds * peak);
}

} // namespace spcc
