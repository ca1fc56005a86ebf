// What a plan will need, for people and for scripts.

#ifndef SPCC_TARGET_REPORT_H
#define SPCC_TARGET_REPORT_H

#include "plan/Plan.h"
#include "spcc/Dialect/Plan/IR/PlanOps.h"
#include "spcc/Search/Search.h"

#include <array>
#include <set>

namespace spcc {

using BytesByKind = std::array<int64_t, plan::getMaxEnumValForBufferKind() + 1>;

struct MemoryUse {
  explicit MemoryUse(mlir::ModuleOp module);

  /// Buffers of one size and kind, from one place in each layer.
  struct Tensors {
    std::string name;
    plan::BufferKind kind;
    int64_t count, bytes;
  };

  /// What is live when the most is. The rest of the arena is holes.
  BytesByKind peak{};
  /// The largest part of that.
  std::vector<Tensors> largest;
  /// For each program, what is live at each instruction.
  std::map<std::string, std::vector<BytesByKind>, std::less<>> history;
};

struct Report {
  /// `trials` starts with the one that made `module` and `plan` of `graph`.
  Report(mlir::ModuleOp graph, mlir::ModuleOp module, const sprun::Plan &plan,
         const Request &request, std::vector<Trial> trials);

  /// In one optimizer step.
  int64_t countRows() const {
    return request.countRows(trials.front().options);
  }
  int64_t countTokens() const {
    return countRows() * request.options.job.seqLen;
  }

  /// Collectives of one kind over the same axes.
  struct Traffic {
    sprun::CollectiveKind kind;
    std::vector<std::string> axes;
    int64_t count = 0, bytes = 0;
  };

  mlir::ModuleOp graph, module;
  const sprun::Plan &plan;
  const Request &request;
  std::vector<Trial> trials;
  /// The model's own, without adapters; and all that get a gradient.
  int64_t parameters = 0, trainedParameters = 0;
  /// Null for a graph with no attention.
  graph::DealAttr deal;
  MemoryUse memory;
  /// What one rank sends over one micro-batch and one update.
  std::vector<Traffic> collectives;
};

/// The rates that the prediction uses and that were not measured on its device,
/// by where they come from.
std::map<std::string, std::set<std::string>>
listDoubtfulRates(const Report &report);

/// The model's own operations over the devices' peak, if that is known. This
/// compiles the job again, for one device.
std::optional<double> predictMfu(const Report &report);

/// "model.layers.7.mlp" becomes "model.layers.*.mlp".
std::string withoutLayerNumber(llvm::StringRef name);

/// "0.249 s" or "4,519 s".
std::string formatSeconds(double seconds);

std::string formatJson(const Report &report);
std::string formatSummary(const Report &report);
/// One self-contained page. `model` is the name that the user gave.
std::string formatPage(const Report &report, std::string_view model);
/// Why the plan is over its budget.
std::string formatExcess(const Report &report);

} // namespace spcc

#endif // SPCC_TARGET_REPORT_H
