// The few kinds of code that a kernel is made of: indices, loops, memory and
// vectors.

#ifndef SPCC_LIB_CODEGEN_CODEBUILDER_H
#define SPCC_LIB_CODEGEN_CODEBUILDER_H

#include "spcc/Dialect/Graph/IR/GraphDialect.h"

#include "mlir/IR/Builders.h"

namespace spcc::codegen {

using Values = llvm::SmallVector<mlir::Value>;

/// Memory at an address that is a multiple of `alignment` bytes.
struct Address {
  mlir::Value pointer;
  mlir::Type element;
  int64_t alignment;
};

/// Indices are i64. A count of 0 lanes means a scalar.
class CodeBuilder : public mlir::ImplicitLocOpBuilder {
public:
  using Value = mlir::Value;

  /// On a CPU, bf16 and FP8 are held as integers and converted by hand. LLVM
  /// would take such vectors apart.
  CodeBuilder(mlir::Location loc, bool isGpu)
      : ImplicitLocOpBuilder(loc, loc.getContext()), isGpu(isGpu) {}

  Value index(int64_t number);
  Value add(Value a, Value b);
  Value multiply(Value a, int64_t b);
  Value divide(Value a, int64_t b);
  Value remainder(Value a, int64_t b);
  Value isBelow(Value a, int64_t b);

  /// The body takes the index and the values so far, and returns the next ones.
  Values loop(Value begin, Value end, const Values &initial,
              llvm::function_ref<Values(Value, const Values &)> body);
  /// The body's values, or else `otherwise`. A null condition always holds.
  Values when(Value condition, const Values &otherwise,
              llvm::function_ref<Values()> body);

  /// `stride` elements further for each step of `index`.
  Address advance(const Address &address, Value index, int64_t stride);
  /// These two convert to and from f32. FP8 is only stored.
  Value load(const Address &address, int64_t lanes);
  void store(Value value, const Address &address);
  /// Asks a CPU for the memory that a loop will come to soon. It cannot fault.
  void prefetchPast(const Address &address);
  /// Room for f32s on the stack.
  Address reserve(int64_t count);

  Value constant(float number, int64_t lanes);
  Value splat(Value scalar, int64_t lanes);
  /// A copy of a scalar op, on operands that may be vectors.
  Value widen(mlir::Operation *op, const Values &operands, int64_t lanes);
  /// Fills a vector up to `lanes` with `filler`.
  Value pad(Value vector, float filler, int64_t lanes);
  Value combine(graph::Reduction kind, Value a, Value b);
  /// Combines a vector's halves until a scalar is left.
  Value combineLanes(graph::Reduction kind, Value vector);

  /// Calls an intrinsic of LLVM's. `result` may be null.
  Value call(llvm::StringRef name, mlir::Type result, const Values &operands);

private:
  Value fromBf16(Value narrow);
  Value toBf16(Value wide);
  Value toFp8OnCpu(Value wide);
  Value toFp8OnGpu(Value wide);
  Value integer(int32_t number, int64_t lanes);

  bool isGpu;
};

} // namespace spcc::codegen

#endif // SPCC_LIB_CODEGEN_CODEBUILDER_H
