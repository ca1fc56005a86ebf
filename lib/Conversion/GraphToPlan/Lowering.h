// Where each graph value lives, and how each kind of op is lowered.

#ifndef SPCC_LIB_CONVERSION_GRAPHTOPLAN_LOWERING_H
#define SPCC_LIB_CONVERSION_GRAPHTOPLAN_LOWERING_H

#include "Emitter.h"
#include "spcc/Dialect/Graph/IR/GraphOps.h"

namespace spcc::lowering {

/// A value's view has its local shape. An activation's features are dense, but
/// its tokens may be strided: Q, K and V are columns of one matrix.
class Lowering : public Emitter {
public:
  Lowering(mlir::ModuleOp module, sprun::Target target, int64_t lossTile);

  int64_t getLossTile() const { return lossTile; }
  Shape localShape(mlir::Value value) const;

  View variable(llvm::StringRef name) const { return variables.at(name); }
  View view(mlir::Value value) const;
  bool hasView(mlir::Value value) const { return views.contains(value); }
  /// For a value in memory that others read too.
  void alias(mlir::Value value, const View &view);
  /// For a value whose memory is its own.
  View bind(mlir::Value value, const View &view);

  /// Whether nothing needs the value's memory once its one user has read it.
  bool mayOverwrite(mlir::Value value) const {
    return value.hasOneUse() && !shared.contains(value);
  }
  /// The variable that a value is made for, if it can be made there.
  std::optional<View> findVariableFor(mlir::Value value) const;

  /// Memory for a result.
  View allocate(mlir::Value result);
  /// The same, but the memory of `operand` if nothing else needs that.
  View allocateOver(mlir::Value result, mlir::Value operand);
  /// One matrix whose columns are the features of `values`, in order.
  View allocateSideBySide(mlir::ValueRange values);
  /// Asks that `values` be so allocated when the first of them is.
  void requestSideBySide(mlir::ValueRange values);

  /// Memory for a kernel to add `result` to: the variable or the bucket that
  /// it would be accumulated into, or else zeros.
  View accumulator(mlir::Value result);
  /// Whether `accumulator` gave such memory for `value`.
  bool isAccumulated(mlir::Value value) const { return !hasView(value); }

  /// What several ops derive from one value is built once.
  View derive(mlir::Value value, llvm::function_ref<View()> build);

  /// Calls `lower` for each tile of `size` tokens, during which the ops'
  /// activations are of that tile alone.
  void forEachTile(llvm::ArrayRef<mlir::Operation *> ops, int64_t size,
                   llvm::function_ref<void()> lower);

  /// The most equal chunks, up to `chunks`, that so many things fall into.
  int64_t countChunks(int64_t things) const;

  /// The place on the host of each offloaded value.
  llvm::DenseMap<mlir::Value, int64_t> hostPlaces;
  /// The most that a collective is cut into, and what `findInterleaved` gave.
  int64_t chunks = 1;
  llvm::DenseSet<mlir::Value> interleaved;
  bool mayZeroEmptyRows = true;

private:
  struct Tile {
    int64_t start = 0, count = 0;
    /// The values that exist for a tile alone, and those that it is a slice of.
    llvm::DenseSet<mlir::Value> own, sliced;
  };

  void declareVariables(mlir::ModuleOp module);

  int64_t lossTile;
  Tile tile;
  llvm::StringMap<View> variables;
  llvm::DenseMap<mlir::Value, View> views, reserved, derived;
  llvm::DenseSet<mlir::Value> shared;
  llvm::DenseMap<mlir::Value, mlir::ValueRange> neighbours;
};

class LoweringRules {
public:
  using Rule = std::function<void(mlir::Operation *, Lowering &)>;

  template <typename OpType>
  void add(void (*rule)(OpType, Lowering &)) {
    rules[mlir::TypeID::get<OpType>()] = erase(rule);
  }

  /// Runs on a whole program before any rule, to ask for placements.
  template <typename OpType>
  void addPlacement(void (*rule)(OpType, Lowering &)) {
    placements[mlir::TypeID::get<OpType>()] = erase(rule);
  }

  llvm::DenseMap<mlir::TypeID, Rule> rules, placements;

private:
  template <typename OpType>
  static Rule erase(void (*rule)(OpType, Lowering &)) {
    return [rule](mlir::Operation *op, Lowering &lowering) {
      rule(llvm::cast<OpType>(op), lowering);
    };
  }
};

/// The block of a member in a bucket's row.
View findMember(const View &bucket, int64_t offset,
                llvm::ArrayRef<int64_t> shape);

/// Calls `declare` for each member of a bucket that is cut, or else for the
/// tensor itself, with a null checkpoint.
void forEachMember(
    mlir::RankedTensorType type, mlir::ArrayAttr members,
    llvm::function_ref<void(graph::CheckpointAttr, mlir::RankedTensorType, Cut)>
        declare);

void addStateRules(LoweringRules &rules);
void addLayerRules(LoweringRules &rules);
void addAttentionRules(LoweringRules &rules);
void addVocabularyRules(LoweringRules &rules);
void addRankingRules(LoweringRules &rules);
void addMemoryRules(LoweringRules &rules);
void addCollectiveRules(LoweringRules &rules);

} // namespace spcc::lowering

#endif // SPCC_LIB_CONVERSION_GRAPHTOPLAN_LOWERING_H
