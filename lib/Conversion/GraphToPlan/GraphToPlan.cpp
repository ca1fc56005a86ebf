// Localisation: shapes become one rank's, values become views of buffers, and
// ops become launches and collectives. Nothing of the graph is left.

#include "Interleaving.h"
#include "Lowering.h"
#include "schema/KernelLayout.h"
#include "spcc/Conversion/Passes.h"

using namespace mlir;

namespace spcc {

#define GEN_PASS_DEF_GRAPHTOPLANPASS
#include "spcc/Conversion/Passes.h.inc"

namespace {

LogicalResult checkHeadSizes(ModuleOp module, sprun::Target target) {
  WalkResult result = module.walk([&](graph::FlashMaskOp op) -> WalkResult {
    int64_t size = graph::tensorType(op.getQuery()).getShape().back();
    if (!isGpu(target) || supportsHeadSize(target, size))
      return WalkResult::advance();
    return emitError(op.getLoc())
           << "the head size is " << size << ", and on a GPU it must be a "
           << "multiple of " << sprun::cuda::headSizeMultiple << ", up to "
           << sprun::cuda::maxHeadSize << ". Use --target cpu.";
  });
  return failure(result.wasInterrupted());
}

/// A norm whose epsilon is 0 in f32 would make NaN of them.
bool takesZeros(ModuleOp module) {
  WalkResult result = module.walk([](Operation *op) {
    auto epsilon = op->getAttrOfType<FloatAttr>("epsilon");
    bool isTooSmall = epsilon && epsilon.getValueAsDouble() <
                                     std::numeric_limits<float>::min();
    return isTooSmall ? WalkResult::interrupt() : WalkResult::advance();
  });
  return !result.wasInterrupted();
}

LogicalResult lowerProgram(graph::ProgramOp program,
                           const lowering::LoweringRules &table,
                           lowering::Lowering &lowering) {
  lowering.setLocation(program.getLoc());
  lowering.beginProgram(program.getSymNameAttr());
  if (lowering.chunks > 1)
    lowering.interleaved = lowering::findInterleaved(program);
  for (Operation &op : *program.getBody()) {
    if (!table.rules.contains(op.getName().getTypeID()))
      return op.emitOpError("has no kernel; an earlier stage must remove it");
    if (auto place = table.placements.lookup(op.getName().getTypeID()))
      place(&op, lowering);
  }
  auto lower = [&](Operation *op) {
    lowering.setLocation(op->getLoc());
    table.rules.at(op->getName().getTypeID())(op, lowering);
  };
  for (auto op = program.getBody()->begin(); op != program.getBody()->end();) {
    auto mark = dyn_cast<graph::MarkOp>(*op);
    lower(&*op++);
    if (!mark || mark.getStretch() != graph::Stretch::Tiles)
      continue;
    SmallVector<Operation *> tiled;
    for (; !isa<graph::MarkOp>(*op); ++op)
      tiled.push_back(&*op);
    lowering.forEachTile(tiled, mark.getTokensAttr().getInt(),
                         [&] { llvm::for_each(tiled, lower); });
  }
  return success();
}

struct GraphToPlan : impl::GraphToPlanPassBase<GraphToPlan> {
  using Base::Base;

  void runOnOperation() override {
    lowering::LoweringRules table;
    addStateRules(table);
    addLayerRules(table);
    addAttentionRules(table);
    addVocabularyRules(table);
    addRankingRules(table);
    addMemoryRules(table);
    addCollectiveRules(table);

    ModuleOp module = getOperation();
    std::optional<sprun::Target> device = sprun::findTarget(target);
    if (!device) {
      module.emitError("there is no target ") << target;
      return signalPassFailure();
    }
    if (failed(checkHeadSizes(module, *device)))
      return signalPassFailure();
    auto graphOps =
        llvm::to_vector(llvm::make_pointer_range(*module.getBody()));
    lowering::Lowering lowering(module, *device, lossTile);
    lowering.chunks = chunks;
    lowering.mayZeroEmptyRows = takesZeros(module);
    for (Operation *op : graphOps)
      if (auto program = dyn_cast<graph::ProgramOp>(op))
        if (failed(lowerProgram(program, table, lowering)))
          return signalPassFailure();
    for (Operation *op : graphOps)
      op->erase();
  }
};

} // namespace
} // namespace spcc
