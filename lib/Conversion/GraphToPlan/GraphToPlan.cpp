// Localisation: shapes become one rank's, values become views of buffers, and
// ops become launches and collectives. Nothing of the graph is left.

#include "Lowering.h"
#include "spcc/Conversion/Passes.h"

using namespace mlir;

namespace spcc {

#define GEN_PASS_DEF_GRAPHTOPLANPASS
#include "spcc/Conversion/Passes.h.inc"

namespace {

LogicalResult lowerProgram(graph::ProgramOp program,
                           const lowering::LoweringRules &table,
                           lowering::Lowering &lowering) {
  lowering.setLocation(program.getLoc());
  lowering.beginProgram(program.getSymNameAttr());
  for (Operation &op : *program.getBody())
    if (auto place = table.placements.lookup(op.getName().getTypeID()))
      place(&op, lowering);
  for (Operation &op : *program.getBody()) {
    auto rule = table.rules.find(op.getName().getTypeID());
    if (rule == table.rules.end())
      return op.emitOpError("has no kernel; an earlier stage must remove it");
    lowering.setLocation(op.getLoc());
    rule->second(&op, lowering);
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
    addCollectiveRules(table);

    ModuleOp module = getOperation();
    auto graphOps =
        llvm::to_vector(llvm::make_pointer_range(*module.getBody()));
    lowering::Lowering lowering(module, lossTile);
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
