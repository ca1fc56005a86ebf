// Makes ops follow their sharding rules, one at a time.

#ifndef SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_SHARDER_H
#define SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_SHARDER_H

#include "spcc/Dialect/Graph/IR/GraphOps.h"

namespace spcc::graph {

class Sharder {
public:
  explicit Sharder(MeshAttr mesh) : mesh(mesh) {}

  /// `value` with `sharding`. A reshard goes right after the value's
  /// definition, and serves all who ask for it.
  mlir::Value reshard(mlir::Value value, const Sharding &sharding);

  /// Chooses axes for the op's factors, reshards the operands that disagree,
  /// and sets the types of the results. A factor that no operand has keeps the
  /// axes that the result had.
  void shard(ShardingRuleOpInterface op);

  /// The sum of `terms`, with `sharding`. Terms that are sharded alike are
  /// added first, so that they share a collective.
  mlir::Value sum(mlir::OpBuilder &builder, mlir::Location loc,
                  llvm::ArrayRef<mlir::Value> terms, const Sharding &sharding);

private:
  FactorAxes chooseAxes(mlir::Operation *op, const ShardingRule &rule) const;

  MeshAttr mesh;
  llvm::DenseMap<std::pair<mlir::Value, mlir::Type>, mlir::Value> resharded;
};

} // namespace spcc::graph

#endif // SPCC_LIB_DIALECT_GRAPH_TRANSFORMS_SHARDER_H
