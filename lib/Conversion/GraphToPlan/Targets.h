// The list of a micro-batch's targets, which a task's head takes a tile at a
// time.

#ifndef SPCC_LIB_CONVERSION_GRAPHTOPLAN_TARGETS_H
#define SPCC_LIB_CONVERSION_GRAPHTOPLAN_TARGETS_H

#include "Lowering.h"

namespace spcc::lowering {

struct TargetTile {
  View positions, labels, weights, slots;
  /// The hidden state of each target's token.
  View hidden;
  /// Its part of the list.
  Tile run;

  int64_t size() const { return slots.size(); }
};

/// The whole list as one tile, with no hidden states.
TargetTile listTargets(Lowering &l, mlir::Value targets);

/// The name of the plan's input for a field or a setting.
inline std::string nameKeyedInput(llvm::StringRef kind, llvm::StringRef key) {
  return (kind + "/" + key).str();
}

/// Notes that the op's results are values of a loss.
template <typename OpType>
mlir::LogicalResult noteLossValues(OpType op, Lowering &l) {
  l.lossValues.insert_range(op->getResults());
  return mlir::success();
}

/// The runtime packs the targets at the front of their list, so the tiles past
/// them are skipped.
void forEachTargetTile(Lowering &l, mlir::Value targets, mlir::Value hidden,
                       llvm::function_ref<void(const TargetTile &)> body);

/// from[indices[i]], for rows of matrices, and zeros for the index -1.
View gatherRows(Lowering &l, const View &from, const View &indices);

/// to[indices[i]] += from[i], for rows of matrices.
void addRows(Lowering &l, const View &from, const View &indices,
             const View &to);

/// The entry of `slots` for each target, as a column.
View gatherSlots(Lowering &l, const View &slots, const TargetTile &tile);

/// A matrix as the [1, rows, width] that gather and scatter_add take.
inline View rowsOf(const View &matrix) { return matrix.flatten(0, 0); }

} // namespace spcc::lowering

#endif // SPCC_LIB_CONVERSION_GRAPHTOPLAN_TARGETS_H
