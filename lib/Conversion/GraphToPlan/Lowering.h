// Where each graph value lives, and how each kind of op is lowered.

#ifndef SPCC_LIB_CONVERSION_GRAPHTOPLAN_LOWERING_H
#define SPCC_LIB_CONVERSION_GRAPHTOPLAN_LOWERING_H

#include "Emitter.h"
#include "spcc/Conversion/Passes.h"
#include "spcc/Dialect/Graph/IR/GraphOps.h"

namespace spcc::lowering {

class Lowering;

/// How each type of op is lowered.
class LoweringRules {
public:
  template <typename OpType>
  void add(void (*rule)(OpType, Lowering &)) {
    rules[mlir::TypeID::get<OpType>()] = adapt(rule);
  }

  /// A preparation runs on all programs before any rule. It may refuse its op,
  /// or ask for its values to lie in some way.
  template <typename OpType>
  void addPreparation(mlir::LogicalResult (*rule)(OpType, Lowering &)) {
    preparations[mlir::TypeID::get<OpType>()] = adapt(rule);
  }

private:
  friend class Lowering;
  template <typename Result>
  using Rule = std::function<Result(mlir::Operation *, Lowering &)>;

  template <typename Result, typename OpType>
  static Rule<Result> adapt(Result (*rule)(OpType, Lowering &)) {
    return [rule](mlir::Operation *op, Lowering &lowering) {
      return rule(llvm::cast<OpType>(op), lowering);
    };
  }

  llvm::DenseMap<mlir::TypeID, Rule<void>> rules;
  llvm::DenseMap<mlir::TypeID, Rule<mlir::LogicalResult>> preparations;
};

/// Gives each value a view, which has the shape of one rank's block. An
/// activation's features are dense, but its tokens may be strided: Q, K and V
/// are columns of one matrix.
class Lowering : public Emitter {
public:
  Lowering(mlir::ModuleOp module, const LoweringRules &rules,
           sprun::Target target, BufferizePassOptions options);

  /// The program's regions must be open.
  mlir::LogicalResult prepare(graph::ProgramOp program);
  void lowerProgram(graph::ProgramOp program);
  void lower(mlir::Operation *op);

  const BufferizePassOptions &getOptions() const { return options; }
  Shape localShape(mlir::Value value) const;

  View variable(llvm::StringRef name) const { return variables.at(name); }
  /// A null view for a null value, which is an operand that is left out.
  View view(mlir::Value value) const {
    return value ? views.at(value) : View();
  }
  bool hasView(mlir::Value value) const { return views.contains(value); }
  /// For a value in memory that others read too.
  void alias(mlir::Value value, const View &view);
  /// For a value whose memory is its own.
  View bind(mlir::Value value, const View &view);

  /// Whether nothing needs the value's memory once its one user has read it.
  bool mayOverwrite(mlir::Value value) const {
    return value.hasOneUse() && !shared.contains(value);
  }
  /// The variable that a value is assigned to, if it can be computed there.
  std::optional<View> findVariableFor(mlir::Value value) const;

  /// Memory for a result.
  View allocate(mlir::Value result);
  /// The same, but the memory of `operand` if nothing else needs that.
  View allocateOver(mlir::Value result, mlir::Value operand);
  /// Asks that the features of `values` be the columns of one matrix, in order.
  void requestSideBySide(mlir::ValueRange values);

  /// These two are for ops that are lowered several times, on parts of their
  /// values. After `pin`, reading the value and allocating it both give `view`.
  void pin(mlir::Value value, const View &view);
  /// The value is to be allocated again, with this shape.
  void reset(mlir::Value value, const Shape &shape);

  /// Memory for a kernel to add `result` to: the variable or the bucket that
  /// it would be accumulated into, or else zeros.
  View accumulator(mlir::Value result);
  /// The same, or null if nothing reads the result. A frozen weight's gradient
  /// would be as large as the weight.
  View accumulatorIfUsed(mlir::Value result) {
    return result && !result.use_empty() ? accumulator(result) : View();
  }
  /// Whether `accumulator` gave such a variable or bucket for `value`.
  bool isAccumulated(mlir::Value value) const { return !hasView(value); }

  /// What several ops derive from one value is built once.
  View derive(mlir::Value value, llvm::function_ref<View()> build);
  llvm::ArrayRef<View>
  deriveAll(mlir::Value value,
            llvm::function_ref<llvm::SmallVector<View, 2>()> build);

  /// The offset in the host's memory of each offloaded value.
  llvm::DenseMap<mlir::Value, int64_t> hostPlaces;
  /// Whether GEMMs may skip a micro-batch's empty rows, and leave zeros there.
  bool mayZeroEmptyRows = true;
  /// The values of a loss, which are the same whether those rows are skipped.
  llvm::DenseSet<mlir::Value> lossValues;
  /// In a graph.head_groups, the group that is being lowered.
  struct {
    int64_t index = 0, count = 1;
  } headGroup;

private:
  void declareVariables(mlir::ModuleOp module);
  void reserveSideBySide(mlir::ValueRange values);

  const LoweringRules &rules;
  BufferizePassOptions options;
  llvm::StringMap<View> variables;
  llvm::DenseMap<mlir::Value, View> views, reserved;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<View, 2>> derived;
  /// Of the values that were pinned or reset.
  llvm::DenseMap<mlir::Value, Shape> shapes;
  llvm::DenseSet<mlir::Value> shared;
  llvm::DenseMap<mlir::Value, mlir::ValueRange> neighbours;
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
void addLinearRules(LoweringRules &rules);
void addFp8Rules(LoweringRules &rules);
void addLayerRules(LoweringRules &rules);
void addPrimitiveRules(LoweringRules &rules);
void addAttentionRules(LoweringRules &rules);
void addRecurrentRules(LoweringRules &rules);
void addRoutingRules(LoweringRules &rules);
void addExpertRules(LoweringRules &rules);
void addVocabularyRules(LoweringRules &rules);
void addLogProbRules(LoweringRules &rules);
void addTargetRules(LoweringRules &rules);
void addRankingRules(LoweringRules &rules);
void addMemoryRules(LoweringRules &rules);
void addCollectiveRules(LoweringRules &rules);
void addRegionRules(LoweringRules &rules);

/// An op's optional attribute, as a kernel's optional scalar.
inline std::optional<double> optionalScalar(mlir::FloatAttr value) {
  return value ? std::optional(value.getValueAsDouble()) : std::nullopt;
}

} // namespace spcc::lowering

#endif // SPCC_LIB_CONVERSION_GRAPHTOPLAN_LOWERING_H
