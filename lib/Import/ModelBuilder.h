// The layers that model families are put together from.

#ifndef SPCC_LIB_IMPORT_MODELBUILDER_H
#define SPCC_LIB_IMPORT_MODELBUILDER_H

#include "spcc/Dialect/Graph/IR/GraphOps.h"

namespace spcc::import {

/// A dimension of a parameter, and the logical axis that policies know it by.
struct Dim {
  llvm::StringRef axis;
  int64_t extent;
};

/// A `name` is a module's path in transformers, such as "model.norm".
class ModelBuilder {
public:
  using Value = mlir::Value;

  /// Matrices start as normal with this deviation.
  ModelBuilder(graph::ProgramOp program, double deviation);

  /// Names what follows in messages, reports and profiles.
  void enter(const llvm::Twine &scope);

  /// An [out, in] matrix whose sides may each have several dimensions.
  Value matrix(const llvm::Twine &name, llvm::ArrayRef<Dim> out,
               llvm::ArrayRef<Dim> in, llvm::StringRef alias = {});

  Value embed(Value table, std::optional<int64_t> paddingIndex);
  Value linear(const llvm::Twine &name, Value input, llvm::ArrayRef<Dim> out,
               llvm::ArrayRef<Dim> in, bool hasBias);
  Value rmsNorm(const llvm::Twine &name, Value input, double epsilon);
  Value add(Value lhs, Value rhs);
  Value swiGlu(Value gate, Value up);
  Value rotaryTable(llvm::ArrayRef<float> frequencies);
  Value rope(Value input, Value table);
  Value attention(Value query, Value key, Value value);

  graph::LinearCrossEntropyOp crossEntropy(Value hidden, Value weight);
  /// A new head, which scores the targets' tokens.
  Value score(const llvm::Twine &name, Value hidden, Dim embed);
  graph::RankingLossOp rankingLoss(Value scores, Value reference);
  void output(llvm::StringRef name, Value value);

  /// Whether what follows is the frozen reference.
  bool isFrozen = false;
  bool hasDropout = true;

private:
  /// Built once, at its first use.
  Value input(graph::InputRole role, llvm::ArrayRef<int64_t> shape,
              mlir::Type element);
  Value targets();
  Value parameter(graph::CheckpointAttr checkpoint, llvm::ArrayRef<Dim> dims);
  Value vector(const llvm::Twine &name, llvm::ArrayRef<Dim> dims, double start);
  mlir::Type activation(llvm::ArrayRef<int64_t> features);

  mlir::OpBuilder builder;
  mlir::Location loc;
  double deviation;
  llvm::SmallDenseMap<graph::InputRole, Value> inputs;
};

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_MODELBUILDER_H
