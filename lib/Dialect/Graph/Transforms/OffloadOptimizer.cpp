#include "spcc/Dialect/Graph/IR/GraphOps.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_OFFLOADOPTIMIZERPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

struct OffloadOptimizer : impl::OffloadOptimizerPassBase<OffloadOptimizer> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    getOperation().walk([&](AdamWOp step) {
      auto master = symbols.lookup<VariableOp>(step.getMaster());
      if (!master.getCheckpointAttr().isMatrix())
        return;
      master.setOnHost(master.getKind() == VariableKind::Master);
      for (StringRef name : {step.getFirstMoment(), step.getSecondMoment()})
        symbols.lookup<VariableOp>(name).setOnHost(true);
    });
  }
};

} // namespace
} // namespace spcc::graph
