#include "schema/kernels/Fp8.h"
#include "spcc/Dialect/Graph/IR/Regions.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"
#include "support/Text.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_MARKFP8PASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

bool isLayersOwn(Value weight) {
  auto parameter = weight.getDefiningOp<ParameterOp>();
  if (!parameter)
    return true;
  CheckpointAttr stored = parameter.getCheckpoint();
  return !stored.getRouter() && !stored.getHead() && !stored.getAdapts();
}

/// A token's scales can be split only as its first feature is.
bool suitsFp8(Value activation, MeshAttr mesh) {
  Sharding sharding = Sharding::of(activation);
  SmallVector<int64_t> shape = getLocalShape(activation.getType(), mesh);
  int64_t width =
      ShapedType::getNumElements(ArrayRef(shape).drop_front(tokenDims));
  return width % sprun::kernels::fp8Multiple == 0 &&
         (shape.size() == tokenDims + 1 || sharding.dims.back().empty());
}

struct MarkFp8 : impl::MarkFp8PassBase<MarkFp8> {
  void runOnOperation() override {
    ProgramOp program = getForwardProgram(getOperation());
    if (!program)
      return;
    MeshAttr mesh = getMesh(program);
    auto suits = [&](Value value) { return suitsFp8(value, mesh); };
    bool hasMarked = false;
    SmallVector<LinearOp> misfits;
    for (LinearOp op : listOps<LinearOp>(program)) {
      bool isWanted = llvm::all_of(op.getWeights(), isLayersOwn);
      op.setFp8(isWanted && suits(op.getInput()) &&
                llvm::all_of(op.getOutputs(), suits));
      hasMarked |= op.getFp8();
      if (isWanted && !op.getFp8())
        misfits.push_back(op);
    }
    constexpr StringLiteral rule =
        "FP8 needs a rank's part of both widths to be a multiple of 16";
    if (!hasMarked) {
      emitError(program.getLoc())
          << "--dtype fp8 suits no linear layer of this model. " << rule << ".";
      return signalPassFailure();
    }
    if (!misfits.empty())
      emitWarning(misfits.front().getLoc())
          << "--dtype fp8 leaves "
          << sprun::formatCount(std::ssize(misfits), "linear layer")
          << " in bf16, from this one on. " << rule << ".";
    if (auto experts = listOps<ExpertsOp>(program); !experts.empty())
      emitWarning(experts.front().getLoc(),
                  "--dtype fp8 leaves the experts in bf16, in every layer");
  }
};

} // namespace
} // namespace spcc::graph
