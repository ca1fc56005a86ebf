// Chooses what the user left open, by compiling candidates for real.

#ifndef SPCC_SEARCH_SEARCH_H
#define SPCC_SEARCH_SEARCH_H

#include "spcc/Cost/CostModel.h"
#include "spcc/Pipeline/Pipeline.h"

namespace spcc {

/// The memory and the time of one way to compile the job.
struct Trial {
  PipelineOptions options;
  /// What a device needs: the arena and the reserve.
  int64_t bytes = 0;
  /// For a GPU's context, and NCCL's buffers for each group of ranks.
  int64_t reserveBytes = 0;
  Prediction step;
  /// The same job's step with --overlap 0, if this trial hides communication.
  std::optional<Prediction> withoutOverlap;
  /// The time of ZeRO 3's all-gathers in a step, hidden or not.
  double gatherSeconds = 0;
};

struct Request {
  /// The rows in a step of the job with these options.
  int64_t countRows(const PipelineOptions &chosen) const {
    return globalBatch ? globalBatch : chosen.job.dp * chosen.job.microBatch;
  }
  int64_t countMicroBatches(const PipelineOptions &chosen) const {
    return llvm::divideCeilSigned(countRows(chosen),
                                  chosen.job.dp * chosen.job.microBatch);
  }

  PipelineOptions options;
  Hardware hardware;
  int64_t budget = INT64_MAX;
  /// Above 0, the search chooses a mesh of this many devices.
  int64_t devices = 0;
  /// Rows in a step, or 0 if that is not known.
  int64_t globalBatch = 0;
  /// Whether the search may choose these.
  bool isZeroOpen = false, isRecomputeOpen = false, isOffloadOpen = false,
       isOptimizerOffloadOpen = false, isEpOpen = false,
       isKeptGatheredOpen = false;
  /// The most ranks that every layer's experts can be split over, or 0 if the
  /// model has none.
  int64_t experts = 0;
  /// What --overlap gave. `options` leaves it out.
  std::optional<int64_t> overlap;
};

/// `module` is what `options` compiled to.
Trial assess(mlir::ModuleOp module, const PipelineOptions &options,
             const Request &request);

/// The flags that ask for these choices.
std::string formatChoices(const PipelineOptions &options);

/// The chunks that --overlap gave, or else those that are worth a trial.
int64_t chooseOverlap(const PipelineOptions &options, const Request &request);

struct SearchResult {
  /// The choice, and then the best that was found on a few other meshes, the
  /// fastest first. All of them fit.
  std::vector<Trial> finalists;
  /// The choice's module, not yet verified. Null if it was not kept.
  mlir::OwningOpRef<mlir::ModuleOp> module;
  /// If nothing fits, the options that need the least memory. If nothing even
  /// compiles, options that show why, unless no mesh divides the job.
  std::optional<PipelineOptions> fallback;
};

/// Leaves `graph` as it is, and emits no diagnostic. `meshes` is how many
/// finalists to look for.
SearchResult search(mlir::ModuleOp graph, const Request &request,
                    size_t meshes = 4);

/// For a job that does not fit with the options `tried`: what to do instead, on
/// the same devices.
std::string advise(mlir::ModuleOp graph, const Request &request,
                   const PipelineOptions &tried);

/// Hides diagnostics while it lives.
class Silence : mlir::ScopedDiagnosticHandler {
public:
  explicit Silence(mlir::MLIRContext *context)
      : ScopedDiagnosticHandler(context, [](mlir::Diagnostic &) {}) {}
};

} // namespace spcc

#endif // SPCC_SEARCH_SEARCH_H
