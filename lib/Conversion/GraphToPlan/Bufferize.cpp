#include "Lowering.h"
#include "spcc/Conversion/Passes.h"
#include "spcc/Dialect/Graph/IR/Regions.h"

using namespace mlir;

namespace spcc {

#define GEN_PASS_DEF_BUFFERIZEPASS
#include "spcc/Conversion/Passes.h.inc"

namespace {

lowering::LoweringRules collectRules() {
  lowering::LoweringRules rules;
  addStateRules(rules);
  addLinearRules(rules);
  addFp8Rules(rules);
  addLayerRules(rules);
  addPrimitiveRules(rules);
  addAttentionRules(rules);
  addRecurrentRules(rules);
  addRoutingRules(rules);
  addExpertRules(rules);
  addVocabularyRules(rules);
  addLogProbRules(rules);
  addTargetRules(rules);
  addRankingRules(rules);
  addMemoryRules(rules);
  addCollectiveRules(rules);
  addRegionRules(rules);
  return rules;
}

struct Bufferize : impl::BufferizePassBase<Bufferize> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    std::optional<sprun::Target> device = sprun::findTarget(target);
    if (!device) {
      module.emitError("there is no target ") << target;
      return signalPassFailure();
    }
    if (lossTile < 1) {
      module.emitError("a tile of the loss has at least one target");
      return signalPassFailure();
    }
    if (expertTile < 1) {
      module.emitError("a tile of the experts has at least one token");
      return signalPassFailure();
    }
    auto graphOps =
        llvm::to_vector(llvm::make_pointer_range(*module.getBody()));
    auto programs = llvm::to_vector(module.getOps<graph::ProgramOp>());
    lowering::LoweringRules rules = collectRules();
    lowering::Lowering lowering(module, rules, *device,
                                {lossTile, target, expertTile, gathersAhead});
    for (graph::ProgramOp program : programs) {
      // Where a value goes depends on its users, in whichever region they are.
      graph::openRegions(program);
      if (failed(lowering.prepare(program)))
        return signalPassFailure();
    }
    for (graph::ProgramOp program : programs)
      lowering.lowerProgram(program);
    for (Operation *op : graphOps)
      op->erase();
  }
};

} // namespace
} // namespace spcc
