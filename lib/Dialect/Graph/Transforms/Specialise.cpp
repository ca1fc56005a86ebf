// A forward graph is written for any job: rows and sequence are `?`, and
// numbers are f32. This pass gives it one job's.
//
//   tensor<?x?x576xf32>   ->   tensor<2x2048x576xbf16>

#include "spcc/Dialect/Graph/IR/GraphOps.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_SPECIALISEPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// Each head of an attention adds its own number to the op's salt.
constexpr int32_t saltStride = 1 << 16;

/// Activations and matrices take the compute precision. Norm weights, biases,
/// statistics and losses stay f32.
bool takesComputePrecision(Value value) {
  Operation *op = value.getDefiningOp();
  if (auto parameter = dyn_cast<ParameterOp>(op))
    return parameter.getCheckpoint().isMatrix();
  RankedTensorType type = tensorType(value);
  return type.getElementType().isF32() && type.getRank() > tokenDims &&
         !op->hasTrait<KeepsPrecision>() && !isa<InputOp>(op);
}

struct Specialise : impl::SpecialisePassBase<Specialise> {
  using Base::Base;

  LogicalResult specialise(Value value) {
    RankedTensorType type = tensorType(value);
    bool isParameter = isa<ParameterOp>(value.getDefiningOp());
    bool isPerToken = type.getRank() > 0 && !isParameter;
    if (type.getEncoding() ||
        type.getNumDynamicDims() != (isPerToken ? tokenDims : 0) ||
        (isPerToken && !type.isDynamicDim(rowDim)))
      return emitError(value.getLoc())
             << "a forward graph has no shardings, and `?` for just its rows "
             << "and its sequence, but here is " << type;

    SmallVector<int64_t> shape(type.getShape());
    double elements = 1;
    for (auto [dim, extent] : llvm::enumerate(shape)) {
      if (ShapedType::isDynamic(extent))
        extent = dim == rowDim ? microBatch * dp : seqLen;
      elements *= static_cast<double>(extent);
    }
    Type element = bf16 && takesComputePrecision(value)
                       ? BFloat16Type::get(&getContext())
                       : type.getElementType();
    value.setType(RankedTensorType::get(shape, element));
    if (elements < 1 || elements > maxElements)
      return emitError(value.getLoc())
             << value.getType() << " must have from 1 to 2^42 elements";
    return success();
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    ProgramOp program = getForwardProgram(module);
    if (!program || !llvm::hasSingleElement(*module.getBody())) {
      emitError(module.getLoc())
          << "a forward graph holds graph.program @forward and nothing else";
      return signalPassFailure();
    }
    module->setAttr(meshAttrName,
                    MeshAttr::get(&getContext(), dp / nodes, sp, tp, nodes));
    Builder builder(module);
    uint32_t salt = 0;
    for (Operation &op : *program.getBody()) {
      if (op.hasTrait<Salted>())
        op.setAttr("salt", builder.getI32IntegerAttr(
                               static_cast<int32_t>(salt += saltStride)));
      for (Value result : op.getResults())
        if (failed(specialise(result)))
          return signalPassFailure();
    }
  }
};

} // namespace
} // namespace spcc::graph
