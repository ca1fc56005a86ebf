#include "Activations.h"
#include "Policy.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_SPECIALISEPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// Each head of an attention adds its own number to the op's salt.
constexpr int32_t saltStride = 1 << 16;

/// A primitive's result stays f32 where every user can take that, and it costs
/// no memory or comes from f32 alone: a statistic, the terms of a sum, a table.
bool mayStayF32(Value value) {
  auto takesF32 = [](OpOperand &use) {
    auto rope = dyn_cast<RopeOp>(use.getOwner());
    auto rule = dyn_cast<DeltaRuleOp>(use.getOwner());
    return use.getOwner()->hasTrait<Primitive>() || isLossOperand(use) ||
           (rule && (&use == &rule.getDecayMutable() ||
                     &use == &rule.getStrengthMutable())) ||
           (rope && &use == &rope.getTableMutable());
  };
  auto isBf16 = [](Value operand) {
    return tensorType(operand).getElementType().isBF16();
  };
  return llvm::all_of(value.getUses(), takesF32) &&
         (tensorType(value).getShape().back() == 1 ||
          llvm::all_of(value.getUsers(), llvm::IsaPred<SumOp, MaxOp>) ||
          llvm::none_of(value.getDefiningOp()->getOperands(), isBf16));
}

/// Activations and matrices take the compute precision. Norm weights, biases,
/// statistics and losses stay f32.
bool takesComputePrecision(Value value) {
  Operation *op = value.getDefiningOp();
  if (auto parameter = dyn_cast<ParameterOp>(op))
    return parameter.getCheckpoint().isMatrix();
  RankedTensorType type = tensorType(value);
  if (op->hasTrait<Primitive>() && mayStayF32(value))
    return false;
  if (isWeight(value) && type.getRank() > 1)
    return llvm::any_of(op->getOperands(), takesComputePrecision);
  return type.getElementType().isF32() && type.getRank() > tokenDims &&
         !op->hasTrait<KeepsPrecision>() && !isa<InputOp>(op);
}

void roundFactorToBf16(ScaleOp op) {
  APFloat factor = op.getFactor();
  bool isInexact = false;
  factor.convert(APFloat::BFloat(), APFloat::rmNearestTiesToEven, &isInexact);
  op.setFactor(APFloat(factor.convertToDouble()));
}

struct Specialise : impl::SpecialisePassBase<Specialise> {
  using Base::Base;

  LogicalResult specialise(Value value) {
    RankedTensorType type = tensorType(value);
    bool isPerToken = type.getRank() > 0 && !isWeight(value);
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
    if (elements < 1)
      return emitError(value.getLoc()) << "a tensor has no elements";
    if (elements / static_cast<double>(isPerToken ? dp : 1) > maxElements)
      return emitError(value.getLoc())
             << "a tensor of one micro-batch has over 2^42 elements. Give a "
                "smaller --seq-len or --micro-batch.";
    return success();
  }

  /// The axis `node` is left out unless it has several ranks.
  MeshAttr buildMesh() {
    SmallVector<Axis> axes;
    SmallVector<int64_t> sizes;
    auto add = [&](StringRef name, int64_t size) {
      axes.push_back(Axis::get(&getContext(), name));
      sizes.push_back(size);
    };
    if (nodes > 1)
      add(axis_names::node, nodes);
    // An axis is cut in two only if the experts take a proper part of it.
    auto addCut = [&](StringRef name, int64_t size, StringRef faster,
                      int64_t part) {
      bool isCut = part > 1 && part < size && size % part == 0;
      add(name, isCut ? size / part : size);
      if (isCut)
        add(faster, part);
    };
    ExpertDegrees experts(ep, sp);
    addCut(axis_names::data, dp / nodes, axis_names::dataForExperts,
           experts.data);
    addCut(axis_names::sequence, sp, axis_names::sequenceForExperts,
           experts.sequence);
    add(axis_names::tensor, tp);
    return MeshAttr::get(&getContext(), axes, sizes);
  }

  void runOnOperation() override {
    ModuleOp module = getOperation();
    ProgramOp program = getForwardProgram(module);
    if (!program || !llvm::hasSingleElement(*module.getBody())) {
      emitError(module.getLoc())
          << "a forward graph holds graph.program @forward and nothing else";
      return signalPassFailure();
    }
    if (std::min<int64_t>({dp, sp, tp, ep, nodes}) < 1 || dp % nodes != 0) {
      module.emitError("degrees are at least 1, and nodes divides dp");
      return signalPassFailure();
    }
    module->setAttr(meshAttrName, buildMesh());
    Builder builder(module);
    uint32_t salt = 0;
    for (Operation &op : *program.getBody()) {
      if (op.hasTrait<Salted>())
        op.setAttr("salt", builder.getI32IntegerAttr(
                               static_cast<int32_t>(salt += saltStride)));
      if (auto input = dyn_cast<InputOp>(op))
        input.setBidirectional(bidirectional &&
                               input.getRole() == InputRole::Mask);
      if (auto scale = dyn_cast<ScaleOp>(op);
          scale && scale.getRoundsFactor() && bf16)
        roundFactorToBf16(scale);
      for (Value result : op.getResults())
        if (failed(specialise(result)))
          return signalPassFailure();
    }
  }
};

} // namespace
} // namespace spcc::graph
