// Predicts the time of a plan's instructions on some hardware. The passes that
// hide communication, the search and the report all use this one model.

#ifndef SPCC_COST_COSTMODEL_H
#define SPCC_COST_COSTMODEL_H

#include "plan/MicroBatchPlace.h"
#include "spcc/Cost/Hardware.h"
#include "spcc/Cost/Nodes.h"
#include "spcc/Dialect/Plan/IR/PlanOps.h"

namespace spcc {

struct Timeline {
  struct Interval {
    double start, end;
  };

  /// One for each instruction of the program, records and waits included.
  std::vector<Interval> intervals;
  double seconds = 0;
  /// The part of that in which the compute stream waits.
  double exposedSeconds = 0;
  /// The launches that lose less by leaving multiprocessors to a collective
  /// than by taking turns with it.
  llvm::SmallVector<mlir::Operation *> besideCollectives;
};

/// For each such launch, the micro-batches in which it is one.
using LaunchesBesideCollectives =
    llvm::DenseMap<mlir::Operation *, std::vector<sprun::schema::MicroBatches>>;

/// A collective holds 16 multiprocessors, about an eighth of a GPU's, so a
/// kernel on the rest takes this much longer.
constexpr double sharingSlowdown = 1.0 / 7;

struct Prediction {
  double seconds = 0, exposedSeconds = 0, tokensPerSecond = 0;
};

class CostModel {
public:
  /// `module` is in the plan dialect.
  CostModel(mlir::ModuleOp module, const Hardware &hardware);

  /// Operations or bytes, as the kernel declares.
  double workOf(plan::LaunchOp op);
  double secondsOf(plan::InstructionOpInterface op);
  /// The stream that plan-schedule will give it.
  plan::Stream streamOf(plan::CollectiveOp op) {
    return nodes.chooseStream(op);
  }
  /// The longest that anything takes to start.
  double getLongestLatency() const;

  /// Simulates a scheduled program's streams and events.
  Timeline predict(llvm::StringRef program, sprun::MicroBatchPlace place = {});
  /// Of an optimizer step of `rows` rows, or of one micro-batch if that is 0.
  Prediction predictStep(int64_t rows);
  LaunchesBesideCollectives findLaunchesBesideCollectives();

private:
  double secondsOfLaunch(plan::LaunchOp op);
  double secondsOfCollective(plan::CollectiveOp op);
  double countVisiblePairs(plan::ViewOp mask);
  plan::InputOp findInput(llvm::StringRef name);

  mlir::ModuleOp module;
  graph::MeshAttr mesh;
  const Hardware &hardware;
  Nodes nodes;
  llvm::SmallVector<plan::InputOp> inputs;
  llvm::DenseMap<mlir::Operation *, double> durations;
};

/// The device's rate that serves a kernel which has none of its own.
std::string_view getFallbackRate(const sprun::kernels::KernelSpec &kernel);

} // namespace spcc

#endif // SPCC_COST_COSTMODEL_H
