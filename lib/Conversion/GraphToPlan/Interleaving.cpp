#include "Interleaving.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

bool isSplitByTp(Value value) {
  return isa<RankedTensorType>(value.getType()) &&
         llvm::any_of(Sharding::of(value).dims, [](const Axes &axes) {
           return llvm::is_contained(axes, Axis::TP);
         });
}

bool hasTokensByTp(Value value) {
  Sharding sharding = Sharding::of(value);
  return sharding.dims.size() > sequenceDim &&
         endsWith(sharding.dims[sequenceDim], Axis::TP);
}

bool movesTokensOverTp(AxesAttr axes, uint64_t dim) {
  return axes.getValue() == ArrayRef(Axis::TP) && dim == sequenceDim;
}

/// Whether a rank can do the op with no knowledge of which tokens it has.
bool isBlindToOrder(Operation &op, const DenseSet<Value> &interleaved) {
  return isa<ShardingRuleOpInterface, OffloadOp, FetchOp>(op) &&
         op.getNumResults() > 0 &&
         llvm::all_of(op.getOperands(),
                      [&](Value operand) {
                        return !isSplitByTp(operand) ||
                               interleaved.contains(operand);
                      }) &&
         llvm::all_of(op.getResults(), [](Value result) {
           return !isSplitByTp(result) || hasTokensByTp(result);
         });
}

} // namespace

DenseSet<Value> findInterleaved(ProgramOp program) {
  DenseSet<Value> interleaved;
  auto isInterleaved = [&](Value value) { return interleaved.contains(value); };
  for (Operation &op : *program.getBody()) {
    if (llvm::none_of(op.getOperands(), isInterleaved)) {
      if (auto scatter = dyn_cast<ReduceScatterOp>(op);
          scatter && movesTokensOverTp(scatter.getAxes(), scatter.getTo()))
        interleaved.insert(scatter);
      continue;
    }
    if (auto gather = dyn_cast<AllGatherOp>(op);
        gather && movesTokensOverTp(gather.getAxes(), gather.getFrom()))
      continue;
    if (!isBlindToOrder(op, interleaved))
      return {};
    interleaved.insert_range(
        llvm::make_filter_range(op.getResults(), isSplitByTp));
  }
  return interleaved;
}

} // namespace spcc::lowering
