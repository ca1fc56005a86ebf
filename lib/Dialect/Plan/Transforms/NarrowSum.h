// The ops that take the place of one gradient's reduce-scatter or all-reduce,
// when it is sent in bf16.

#ifndef SPCC_LIB_DIALECT_PLAN_TRANSFORMS_NARROWSUM_H
#define SPCC_LIB_DIALECT_PLAN_TRANSFORMS_NARROWSUM_H

#include "spcc/Dialect/Plan/IR/PlanOps.h"

namespace spcc::plan {

/// Declares the kernels that add up the ranks' terms, in f32 and in the ranks'
/// order.
class SumKernels {
public:
  explicit SumKernels(mlir::ModuleOp module) : module(module) {}

  /// `terms` is [ranks, 1, n], and `sum` is [1, 1, n]. Returns the number.
  int64_t declare(ViewOp terms, ViewOp sum);

private:
  mlir::ModuleOp module;
  llvm::DenseMap<std::tuple<mlir::Type, mlir::Type, int64_t>, int64_t> numbers;
};

/// Builds the ops in stages, so that other work can come between a collective
/// and the launch that waits for it.
class NarrowSum {
public:
  NarrowSum(CollectiveOp original, mlir::OpBuilder &builder,
            SumKernels &kernels);

  /// Builds up to the next collective, and returns it. The last stage has none.
  CollectiveOp buildStage();

  CollectiveOp original;

private:
  CollectiveOp sendTerms();
  CollectiveOp addTerms();

  mlir::Value createWire(int64_t elements);
  CollectiveOp send(CollectiveKind kind, mlir::Value from, int64_t sent,
                    int64_t received);
  /// The first elements of a wire.
  ViewOp viewWire(mlir::Value wire, llvm::ArrayRef<int64_t> shape);
  ViewOp reshape(mlir::Value view, llvm::ArrayRef<int64_t> shape);
  template <typename Call>
  void launch(const Call &call);

  mlir::OpBuilder &builder;
  SumKernels &sumKernels;
  /// `block` is the elements that one rank sums, padding included.
  int64_t ranks, elements, block;
  int stage = 0;
  /// What the latest collective receives into.
  mlir::Value arrived;
};

} // namespace spcc::plan

#endif // SPCC_LIB_DIALECT_PLAN_TRANSFORMS_NARROWSUM_H
