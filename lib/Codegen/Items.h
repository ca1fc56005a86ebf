// The code for one item of a kernel's work, which is the same on every device.

#ifndef SPCC_LIB_CODEGEN_ITEMS_H
#define SPCC_LIB_CODEGEN_ITEMS_H

#include "CodeBuilder.h"
#include "Schedule.h"
#include "spcc/Dialect/Graph/IR/GraphOps.h"

#include "mlir/IR/IRMapping.h"

namespace spcc::codegen {

/// A thread's place among those that share its item.
struct Teammate {
  mlir::Value rank;
  /// Gives every thread the reduction of all their scalars.
  std::function<mlir::Value(graph::Reduction, mlir::Value)> combine;
};

/// A value of the body is uniform if it is the same all along a row, and is
/// then computed once, as a scalar. The others are computed in loops over the
/// row: one for each depth of reductions, and a last one that stores.
class ItemBuilder {
public:
  /// There is a pointer for each read and then each write. `builder` must be
  /// outside any loop.
  ItemBuilder(CodeBuilder &builder, plan::KernelOp kernel, Schedule schedule,
              mlir::ValueRange pointers, Teammate thread);

  void build(mlir::Value item);

private:
  struct Operand {
    Address address;
    /// 0 along a dimension where it broadcasts.
    llvm::SmallVector<int64_t> strides;
    /// For a write: the value of the body that it takes.
    mlir::Value value;
    /// For a sum: where the thread adds up its share.
    std::optional<Address> subtotals;

    bool isWide() const { return strides.back() != 0; }
  };

  /// One vector of a segment: the thread's `step`th, and the segment's
  /// `position`th.
  struct Chunk {
    mlir::Value step, position;
    int64_t lanes;
    mlir::IRMapping values;
    /// Under RoPE: the same place in the row's other half.
    Chunk *twin = nullptr;
    bool isSecondHalf = false;
  };
  using ChunkBody = llvm::function_ref<Values(Chunk &, const Values &)>;

  void classifyValues();
  void advanceAll(mlir::Value index, size_t dim, int64_t scale = 1);
  void buildSums(mlir::Value part);
  void buildRow();
  void reduce(llvm::ArrayRef<graph::AcrossOp> reductions);
  void computeUniforms(int depth);
  void deliver(const Operand &write, mlir::Value value, const Chunk *chunk);
  void
  forEachSum(llvm::function_ref<void(const Operand &, const Chunk *)> visit);
  Values forEachChunk(Values carried, ChunkBody body);
  mlir::Value compute(mlir::Value value, Chunk &chunk);
  mlir::Value rotate(graph::RotateOp op, Chunk &chunk);
  Address locate(const Operand &operand, const Chunk *chunk);
  Address locateSubtotal(const Operand &write, const Chunk *chunk);

  CodeBuilder &b;
  plan::KernelOp kernel;
  Schedule schedule;
  Teammate thread;
  llvm::SmallVector<Operand, 0> operands;
  llvm::DenseSet<mlir::Value> varying;
  /// How many loops over the row must have run before each value is known.
  llvm::DenseMap<mlir::Value, int> depths;
  /// The uniform values of the row that is being built.
  mlir::IRMapping uniforms;
  /// Whether this is the one thread that stores a row's uniform results.
  mlir::Value isFirst;
};

} // namespace spcc::codegen

#endif // SPCC_LIB_CODEGEN_ITEMS_H
