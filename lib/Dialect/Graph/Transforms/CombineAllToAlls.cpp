#include "spcc/Dialect/Graph/IR/GraphOps.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

#include "llvm/ADT/SetVector.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_COMBINEALLTOALLSPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

bool areAlike(AllToAllOp a, AllToAllOp b) {
  return a.getProperties() == b.getProperties() &&
         tensorType(a.getOperand(0)).getElementType() ==
             tensorType(b.getOperand(0)).getElementType();
}

class Combiner {
public:
  void run(Block &block) {
    for (Operation &op : block) {
      auto exchange = dyn_cast<AllToAllOp>(op);
      if (exchange && exchange.getTables().empty() &&
          exchange.getChunks() == 1) {
        held.insert(&op);
        continue;
      }
      op.walk([&](Operation *user) {
        while (AllToAllOp next = findDeepestNeeded(user).first)
          send(next, &op);
      });
    }
  }

private:
  /// The held all-to-all at the far end of the longest chain that `op` waits
  /// for, and the chain's length. Sending that first lets the chains catch up
  /// with each other.
  std::pair<AllToAllOp, int> findDeepestNeeded(Operation *op) const {
    std::pair<AllToAllOp, int> deepest;
    for (Value operand : op->getOperands()) {
      Operation *source = operand.getDefiningOp();
      if (!held.contains(source))
        continue;
      auto [found, depth] = findDeepestNeeded(source);
      if (depth + 1 > deepest.second)
        deepest = {found ? found : cast<AllToAllOp>(source), depth + 1};
    }
    return deepest;
  }

  void send(AllToAllOp needed, Operation *user) {
    auto exists = [&](Value value) {
      return !held.contains(value.getDefiningOp());
    };
    auto group = llvm::filter_to_vector(held, [&](Operation *op) {
      return areAlike(needed, cast<AllToAllOp>(op)) &&
             llvm::all_of(op->getOperands(), exists);
    });
    // Q, K and V keep that order, in whichever order a model computes them.
    auto placeInUser = [&](Operation *op) {
      return llvm::find(user->getOperands(), op->getResult(0)) -
             user->operand_begin();
    };
    if (llvm::all_of(group, [&](Operation *op) {
          return placeInUser(op) < user->getNumOperands();
        }))
      std::ranges::sort(group, {}, placeInUser);
    SmallVector<Value> inputs;
    SmallVector<Type> types;
    for (Operation *op : group) {
      llvm::append_range(inputs, op->getOperands());
      llvm::append_range(types, op->getResultTypes());
    }
    OpBuilder builder(user);
    ValueRange outputs =
        AllToAllOp::create(builder, needed.getLoc(), types, inputs,
                           needed.getAxes(), needed.getFrom(), needed.getTo())
            .getOutputs();
    for (Operation *op : group) {
      op->replaceAllUsesWith(outputs.take_front(op->getNumResults()));
      outputs = outputs.drop_front(op->getNumResults());
      held.remove(op);
      op->erase();
    }
  }

  llvm::SetVector<Operation *> held;
};

struct CombineAllToAlls : impl::CombineAllToAllsPassBase<CombineAllToAlls> {
  void runOnOperation() override {
    for (auto program : getOperation().getOps<ProgramOp>())
      Combiner().run(*program.getBody());
  }
};

} // namespace
} // namespace spcc::graph
