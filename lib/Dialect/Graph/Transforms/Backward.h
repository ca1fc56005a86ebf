// Reverse-mode differentiation of one program, whose regions are open.

#ifndef SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_BACKWARD_H
#define SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_BACKWARD_H

#include "Sharder.h"

namespace spcc::graph {

/// A gradient is kept as a list of terms until an op needs it. Only then is it
/// summed and given its primal's sharding, less any partial axes; so a chain of
/// reshards costs one, and a parameter's terms can stay partial sums.
class Backward final : public GradientBuilder {
public:
  Backward(ProgramOp program, mlir::Value loss, Sharder &sharder);

  /// Appends the backward pass to the program, after any layers.
  mlir::LogicalResult build();

  bool isEmpty() const { return terms.empty(); }
  /// The scalar, or what the backward pass computes in its place.
  mlir::Value getScalar(mlir::Value scalar) const {
    return scalars.lookup_or(scalar, scalar);
  }
  llvm::SmallVector<mlir::Value> getTerms(ParameterOp parameter) const {
    return terms.lookup(parameter);
  }

private:
  mlir::Value getGradient(mlir::Value result) override;
  llvm::SmallVector<llvm::SmallVector<mlir::Value>>
  getPartialTerms(mlir::ValueRange results) override;
  bool needsGradient(mlir::Value operand) const override {
    return !constants.contains(operand);
  }
  mlir::Type getGradientElement(mlir::Value value) const override;
  void addGradient(mlir::Value operand, mlir::Value term) override;
  void passGradient(mlir::Value result, mlir::Value operand) override;
  double getLossFactor(mlir::Value scalar) const override {
    return lossFactors.lookup(scalar);
  }
  void addLossFactor(mlir::Value scalar, double factor) override {
    lossFactors[scalar] += factor;
  }
  void replaceScalar(mlir::Value result, mlir::Value computed) override {
    scalars[result] = computed;
  }
  mlir::OpBuilder &getBuilder() override { return builder; }
  mlir::Location getLoc() const override { return current->getLoc(); }
  void shard(mlir::Operation *op) override;

  ProgramOp program;
  Sharder &sharder;
  mlir::OpBuilder builder;
  mlir::Operation *current = nullptr;
  /// The values that depend on no parameter.
  llvm::DenseSet<mlir::Value> constants;
  llvm::DenseMap<mlir::Value, mlir::Value> scalars;
  llvm::DenseMap<mlir::Value, double> lossFactors;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<mlir::Value>> terms;
};

} // namespace spcc::graph

#endif // SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_BACKWARD_H
