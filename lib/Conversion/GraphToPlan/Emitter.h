// Builds plan ops from views. It knows nothing of graph ops.

#ifndef SPCC_LIB_CONVERSION_GRAPHTOPLAN_EMITTER_H
#define SPCC_LIB_CONVERSION_GRAPHTOPLAN_EMITTER_H

#include "View.h"
#include "spcc/Dialect/Graph/IR/Scalar.h"
#include "spcc/Dialect/Plan/IR/Launches.h"

namespace spcc::lowering {

/// A run of tokens or of targets. If it repeats, it is the first of several
/// runs of this size.
struct Tile {
  /// Its part of a view that has them all in dimension 0.
  View of(const View &all) const {
    View part = all.slice(0, start, size);
    part.step = repeats ? size * all.strides[0] : 0;
    return part;
  }

  int64_t start, size;
  bool repeats;
};

/// Where a block lies in a bucket that is cut along `axes`; null if it has a
/// view of its own.
struct Cut {
  graph::AxesAttr axes;
  int64_t start = 0;
};

/// How the runtime fills a field or a setting; see graph.field.
struct KeyedInput {
  std::optional<double> fallback;
  mlir::FloatAttr padding;
  mlir::StringAttr neededBy;
};

class Emitter {
public:
  Emitter(mlir::ModuleOp module, sprun::Target target);

  sprun::Target getTarget() const { return target; }
  graph::MeshAttr getMesh() const { return mesh; }
  mlir::Type f32() { return builder.getF32Type(); }
  mlir::Type i32() { return builder.getI32Type(); }

  void beginProgram(mlir::StringAttr name);
  void setLocation(mlir::Location location) { loc = location; }
  /// What follows runs only on a micro-batch with at least this many targets.
  void setMinTargets(int64_t count) { minTargets = count; }
  /// Covers the range from `first` to `end` with tiles of `size`. `emit` is
  /// called once for all the full tiles, in a plan.tiles if there are several,
  /// and once for a shorter last one.
  void forEachTile(int64_t first, int64_t end, int64_t size,
                   llvm::function_ref<void(Tile)> emit);

  /// A buffer of the current program, and one of the whole job.
  View temporary(mlir::Type element, llvm::ArrayRef<int64_t> shape,
                 plan::BufferKind kind = plan::BufferKind::Activations);
  View persistent(mlir::Type element, llvm::ArrayRef<int64_t> shape,
                  plan::BufferKind kind);

  /// Optimizer state in the host's memory. It must come before any `offload`.
  View persistentOnHost(int64_t elements);

  View constant(llvm::ArrayRef<int32_t> values);
  View constant(mlir::DenseArrayAttr values);
  /// The rank's own part of a table with equal parts for the ranks along
  /// `axes`.
  View constantByRank(llvm::ArrayRef<int32_t> values,
                      llvm::ArrayRef<graph::Axis> axes);

  /// All inputs share one buffer, so a micro-batch reaches the device in one
  /// copy. The last three are those of graph.input.
  View input(llvm::StringRef name, mlir::RankedTensorType global,
             mlir::IntegerAttr window = {}, bool isBidirectional = false,
             mlir::IntegerAttr padToken = {});
  View keyedInput(llvm::StringRef name, mlir::RankedTensorType global,
                  const KeyedInput &how);
  /// Makes the runtime refuse values of an input that reach `limit`.
  void limitInput(llvm::StringRef name, int64_t limit);
  void parameter(graph::CheckpointAttr checkpoint, const View &view,
                 mlir::RankedTensorType global, bool isFrozen, Cut cut);
  void output(llvm::StringRef name, const View &view,
              mlir::RankedTensorType global, Cut cut = {});

  /// As in `launch<kernels::Add>({.a = ..., .b = ..., .sum = ...})`. A kernel's
  /// scratch is filled in here.
  template <template <typename> class Kernel>
  plan::LaunchOp launch(const Kernel<View> &call) {
    plan::LaunchOp op = plan::createLaunch(
        builder, loc, call,
        [&](const kernels::OperandSpec &operand, const View &view) {
          return materialiseArgument(operand, view);
        });
    op.setMinTargets(minTargets);
    return op;
  }
  /// Runs a scalar body on each element of `domain`, as plan.kernel says. There
  /// is a view for each argument and then each result, with strides of 0 where
  /// it broadcasts.
  void launchGenerated(mlir::Region &body, llvm::ArrayRef<int64_t> domain,
                       llvm::ArrayRef<View> views);
  /// The same for a function with one result, which goes to the last view. Each
  /// view has three dimensions, and stretches along those of extent 1.
  void launchMap(llvm::ArrayRef<View> views, graph::ScalarFunction function);
  /// Likewise, for a function with a result for each of `writes`.
  void launchMaps(llvm::ArrayRef<View> reads, llvm::ArrayRef<View> writes,
                  llvm::function_ref<llvm::SmallVector<graph::Scalar>(
                      llvm::ArrayRef<graph::Scalar>)>
                      function);
  /// For dense views.
  void scale(const View &from, const View &to, double factor);
  void copy(const View &from, const View &to);
  void zero(const View &view);
  void addTo(const View &sum, const View &term);
  /// Both are [tokens, groups, heads, size].
  void rope(const View &from, const View &to, const View &table, bool inverse);
  void collective(plan::CollectiveKind kind, llvm::ArrayRef<graph::Axis> axes,
                  const View &send, const View &receive);

  /// Returns the copy's place on the host, for `fetch`.
  int64_t offload(const View &view);
  void fetch(int64_t place, const View &view);
  /// A dense view on the device: `view` itself, or a copy from the host.
  View bringToDevice(const View &view);
  /// Undoes that: if `view` is on the host, it gets what `copy` holds.
  void sendHome(const View &copy, const View &view);

  /// `view`, or else a copy with no gaps.
  View makeDense(const View &view);
  /// The matrices as one, joined along `dim`: a copy unless they already are.
  View join(llvm::ArrayRef<View> matrices, size_t dim);

private:
  int64_t takeHostBytes(int64_t bytes);
  View allocate(mlir::OpBuilder &where, mlir::Type element,
                llvm::ArrayRef<int64_t> shape, plan::BufferKind kind);
  mlir::Value materialise(mlir::OpBuilder &where, const View &view);
  mlir::Value materialiseArgument(const kernels::OperandSpec &operand,
                                  const View &view);
  /// Launches share a kernel where they can.
  plan::KernelOp declareKernel(mlir::Region &body,
                               llvm::ArrayRef<int64_t> domain,
                               llvm::ArrayRef<View> views);

  sprun::Target target;
  graph::MeshAttr mesh;
  mlir::ModuleOp module;
  /// `top` builds before the programs, and `builder` in the current one.
  mlir::OpBuilder top, builder;
  mlir::Location loc;
  int64_t minTargets = 0, hostBytes = 0;
  /// Launches take turns on one stream, so they all share this.
  View scratch;
  plan::BufferOp inputBuffer;
  llvm::StringMap<std::pair<plan::InputOp, View>> inputs;
  llvm::DenseMap<mlir::Attribute, View> constants;
  /// By all that describes them but their bodies.
  llvm::DenseMap<mlir::Attribute, llvm::SmallVector<plan::KernelOp>> generated;
  int64_t generatedCount = 0;
};

} // namespace spcc::lowering

#endif // SPCC_LIB_CONVERSION_GRAPHTOPLAN_EMITTER_H
