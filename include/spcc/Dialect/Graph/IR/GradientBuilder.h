// What an op's gradient rule can ask of differentiation.

#ifndef SPCC_DIALECT_GRAPH_IR_GRADIENTBUILDER_H
#define SPCC_DIALECT_GRAPH_IR_GRADIENTBUILDER_H

#include "mlir/IR/Builders.h"

namespace spcc::graph {

/// Rules are written for global tensors. The builder shards what they create.
class GradientBuilder {
public:
  virtual ~GradientBuilder() = default;

  /// The gradient of a result, sharded like it. Null if it has none.
  virtual mlir::Value getGradient(mlir::Value result) = 0;
  /// For parameters: the terms of each one's gradient, split like it, and all
  /// partial sums over the same axes.
  virtual llvm::SmallVector<llvm::SmallVector<mlir::Value>>
  getPartialTerms(mlir::ValueRange results) = 0;
  /// Whether the value depends on a parameter. A term of any other is dropped.
  virtual bool needsGradient(mlir::Value operand) const = 0;
  /// A weight's gradient is f32, and any other has its value's elements.
  virtual mlir::Type getGradientElement(mlir::Value value) const = 0;
  virtual void addGradient(mlir::Value operand, mlir::Value term) = 0;
  /// For an identity: hands a result's gradient on however it is sharded.
  virtual void passGradient(mlir::Value result, mlir::Value operand) = 0;

  /// The loss is a linear combination of scalars, so a scalar's gradient is a
  /// number: its factor in the loss, or 0.
  virtual double getLossFactor(mlir::Value scalar) const = 0;
  virtual void addLossFactor(mlir::Value scalar, double factor) = 0;
  /// For a gradient op that computes the loss, or a metric, on the way.
  virtual void replaceScalar(mlir::Value result, mlir::Value computed) = 0;

  template <typename OpType, typename... Args>
  OpType create(Args &&...args) {
    auto op =
        OpType::create(getBuilder(), getLoc(), std::forward<Args>(args)...);
    shard(op);
    return op;
  }

private:
  virtual mlir::OpBuilder &getBuilder() = 0;
  virtual mlir::Location getLoc() const = 0;
  virtual void shard(mlir::Operation *op) = 0;
};

} // namespace spcc::graph

#endif // SPCC_DIALECT_GRAPH_IR_GRADIENTBUILDER_H
