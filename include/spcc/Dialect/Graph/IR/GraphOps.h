#ifndef SPCC_DIALECT_GRAPH_IR_GRAPHOPS_H
#define SPCC_DIALECT_GRAPH_IR_GRAPHOPS_H

#include "spcc/Dialect/Graph/IR/GradientBuilder.h"
#include "spcc/Dialect/Graph/IR/Scalar.h"
#include "spcc/Dialect/Graph/IR/ShardingRule.h"

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/IR/SymbolTable.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace spcc::graph {

template <typename ConcreteOp>
class KeepsPrecision
    : public mlir::OpTrait::TraitBase<ConcreteOp, KeepsPrecision> {};

template <typename ConcreteOp>
class UserWritable : public mlir::OpTrait::TraitBase<ConcreteOp, UserWritable> {
};

template <typename ConcreteOp>
class Salted : public mlir::OpTrait::TraitBase<ConcreteOp, Salted> {};

template <typename ConcreteOp>
class Costly : public mlir::OpTrait::TraitBase<ConcreteOp, Costly> {};

template <typename ConcreteOp>
class Pointwise : public mlir::OpTrait::TraitBase<ConcreteOp, Pointwise> {};

template <typename ConcreteOp>
class Nonlinearity : public mlir::OpTrait::TraitBase<ConcreteOp, Nonlinearity> {
};

template <typename ConcreteOp>
class GroupsOps : public mlir::OpTrait::TraitBase<ConcreteOp, GroupsOps> {};

template <typename ConcreteOp>
class Projection : public mlir::OpTrait::TraitBase<ConcreteOp, Projection> {};

template <typename ConcreteOp>
class Primitive : public mlir::OpTrait::TraitBase<ConcreteOp, Primitive> {};

template <typename ConcreteOp>
class SideLoss : public mlir::OpTrait::TraitBase<ConcreteOp, SideLoss> {};

/// RoPE that is fused into another op. Without a table, there is none.
struct Rotation {
  mlir::Value table;
  bool isInverse = false;
};

} // namespace spcc::graph

#include "spcc/Dialect/Graph/IR/GraphInterfaces.h.inc"

#define GET_OP_CLASSES
#include "spcc/Dialect/Graph/IR/GraphOps.h.inc"

namespace spcc::graph {

/// Null after differentiation.
inline ProgramOp getForwardProgram(mlir::ModuleOp module) {
  return module.lookupSymbol<ProgramOp>(forwardProgramName);
}

inline bool isInForwardProgram(mlir::Operation *op) {
  auto program = op->getParentOfType<ProgramOp>();
  return program && program.getSymName() == forwardProgramName;
}

} // namespace spcc::graph

#endif // SPCC_DIALECT_GRAPH_IR_GRAPHOPS_H
