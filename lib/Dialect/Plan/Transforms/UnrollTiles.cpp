#include "spcc/Dialect/Plan/IR/PlanOps.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"
#include "support/Text.h"

#include "mlir/IR/IRMapping.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace spcc::plan {

#define GEN_PASS_DEF_UNROLLTILESPASS
#include "spcc/Dialect/Plan/Transforms/Passes.h.inc"

namespace {

void advance(Operation *op, uint64_t tiles, uint64_t tileSize) {
  llvm::TypeSwitch<Operation *>(op)
      .Case([&](ViewOp view) {
        if (view.getStep() == 0)
          return;
        view.setOffset(view.getOffset() + tiles * view.getStep());
        view.setStep(0);
      })
      .Case<LaunchOp, CollectiveOp>([&](auto work) {
        if (work.getMinTargets() > 0)
          work.setMinTargets(work.getMinTargets() + tiles * tileSize);
      });
}

void unroll(TilesOp tiles) {
  OpBuilder builder(tiles);
  for (uint64_t index = 0; index < tiles.getCount(); ++index) {
    IRMapping copies;
    for (Operation &op : *tiles.getBody())
      advance(builder.clone(op, copies), index, tiles.getSize());
  }
  tiles.erase();
}

struct UnrollTiles : impl::UnrollTilesPassBase<UnrollTiles> {
  void runOnOperation() override {
    SmallVector<TilesOp> all;
    for (auto program : getOperation().getOps<ProgramOp>())
      llvm::append_range(all, program.getOps<TilesOp>());
    for (TilesOp tiles : all) {
      if (tiles.getCount() > maxTiles) {
        emitError(tiles.getLoc())
            << "a rank would have over " << sprun::formatCount(maxTiles, "tile")
            << " of "
            << sprun::formatCount(tiles.getSizeAttr().getInt(), "token")
            << ". Give a larger --mlp-tile or --loss-tile.";
        return signalPassFailure();
      }
    }
    llvm::for_each(all, unroll);
  }
};

} // namespace
} // namespace spcc::plan
