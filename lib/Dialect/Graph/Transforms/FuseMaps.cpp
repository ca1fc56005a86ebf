#include "Activations.h"
#include "FusedBody.h"
#include "schema/kernels/Generated.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_FUSEMAPSPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// A kernel that reduces a row keeps all of a row's sums on a thread's stack.
constexpr int64_t widestSummedRow = 1 << 16;

/// The tensor for whose elements the op does its work.
RankedTensorType getSpan(Operation *op) {
  Value value = isReduction(op) || isa<ToFp8Op>(op) ? op->getOperand(0)
                                                    : op->getResult(0);
  return tensorType(value);
}

/// What an op sums over, apart from the last dimension.
enum class Summed { Nothing, Tokens, Heads };

Summed findSummed(Operation *op) {
  auto countHeads = [](Type type) {
    return ShapedType::getNumElements(getFeatures(type).drop_back());
  };
  Type span = getSpan(op), result = op->getResult(0).getType();
  if (isPerToken(span) != isPerToken(result))
    return Summed::Tokens;
  return countHeads(span) != countHeads(result) ? Summed::Heads
                                                : Summed::Nothing;
}

/// Whether two spans are the same, but that one may be 1 in its last dimension.
bool haveSameRows(RankedTensorType a, RankedTensorType b) {
  Sharding first = Sharding::of(a), second = Sharding::of(b);
  if (a.getShape().back() != 1 && b.getShape().back() != 1)
    return a.getShape() == b.getShape() && first == second;
  first.dims.pop_back();
  second.dims.pop_back();
  return a.getShape().drop_back() == b.getShape().drop_back() &&
         first == second;
}

/// Consecutive ops that one kernel can compute.
class Run {
public:
  bool isEmpty() const { return members.empty(); }

  bool feeds(Operation *op) const {
    return llvm::any_of(op->getOperands(), [&](Value operand) {
      return members.contains(operand.getDefiningOp());
    });
  }

  bool accepts(Operation *op) const {
    auto isUnfinished = [&](Value operand) {
      Operation *source = operand.getDefiningOp();
      return members.contains(source) && findSummed(source) != Summed::Nothing;
    };
    Summed own = findSummed(op);
    if (isEmpty() || !haveSameRows(domain, getSpan(op)) ||
        llvm::any_of(op->getOperands(), isUnfinished) ||
        (own != Summed::Nothing && summed != Summed::Nothing && own != summed))
      return false;
    if ((own != Summed::Nothing || summed != Summed::Nothing) &&
        getSpan(op).getShape().back() > widestSummedRow)
      return false;
    Members more = members;
    more.insert(op);
    return findInputs(more).size() <= sprun::kernels::maxGeneratedReads &&
           findOutputs(more).size() <= sprun::kernels::maxGeneratedWrites;
  }

  void add(Operation *op) {
    if (isEmpty() || getSpan(op).getShape().back() != 1)
      domain = getSpan(op);
    summed = std::max(summed, findSummed(op));
    members.insert(op);
  }

  /// For an op that uses a member's result, and can wait for the whole run.
  void delay(Operation *op) { delayed.push_back(op); }

  /// Ops that have kernels of their own keep them, unless a map is beside them.
  void finish() {
    if (llvm::any_of(members, needsGeneratedKernel)) {
      FusedOp fused = replaceWithFused(members, domain);
      for (Operation *op : llvm::reverse(delayed))
        op->moveAfter(fused);
    }
    *this = {};
  }

private:
  Members members;
  SmallVector<Operation *> delayed;
  RankedTensorType domain;
  Summed summed = Summed::Nothing;
};

/// Whether a run may move past the op. One that allocated much would then find
/// the run's operands still live.
bool isLight(Operation *op) {
  return isa<AccumulateOp, InputOp, RegroupOp, SplitOp>(op) ||
         (op->getNumResults() > 0 && isWeight(op->getResult(0)));
}

void fuseRuns(Block &block) {
  Run run;
  for (Operation *op : llvm::to_vector(llvm::make_pointer_range(block))) {
    bool isFusable = canBeFused(op);
    if (isFusable && run.accepts(op)) {
      run.add(op);
    } else if (isa<AccumulateOp>(op) && run.feeds(op)) {
      run.delay(op);
    } else if (isLight(op) && !run.feeds(op)) {
      if (isFusable)
        replaceWithFused(Members(llvm::from_range, ArrayRef(op)), getSpan(op));
    } else {
      run.finish();
      if (isFusable)
        run.add(op);
    }
  }
  run.finish();
}

/// Whether the op can run on any block of its tokens and heads, and the
/// all-to-all has a tensor `index` that it would copy in such blocks.
bool canReplaceCopy(FusedOp op, AllToAllOp exchange, size_t index) {
  ArrayRef<int64_t> domain = op.getDomain().getShape();
  auto hasAllRows = [&](Type type) {
    return cast<ShapedType>(type).getShape().drop_back() == domain.drop_back();
  };
  return exchange && !isa<TilesOp>(op->getParentOp()) && domain.size() == 4 &&
         std::max(exchange.getFrom(), exchange.getTo()) <= headDim &&
         index < exchange.getInputs().size() &&
         tensorType(exchange.getInputs()[index]).getShape() == domain &&
         !exchange.getRotations()[index].table &&
         llvm::all_of(op.getResultTypes(), hasAllRows);
}

bool isDefinedBefore(Value value, Operation *op) {
  auto outermost = [](Operation *inner) {
    return isa<ProgramOp>(inner->getParentOp()) ? inner : inner->getParentOp();
  };
  return outermost(value.getDefiningOp())->isBeforeInBlock(outermost(op));
}

void fuseWithAllToAll(FusedOp op) {
  for (OpOperand &use : op->getOpOperands()) {
    auto received = cast<OpResult>(use.get());
    auto exchange = dyn_cast<AllToAllOp>(received.getOwner());
    if (received.hasOneUse() &&
        canReplaceCopy(op, exchange, received.getResultNumber()) &&
        llvm::all_of(op.getInputs(), [&](Value input) {
          return input == received || isDefinedBefore(input, exchange);
        }))
      return op.setUnpacks(use.getOperandNumber());
  }
  if (op->getNumResults() == 1 && op->hasOneUse())
    op.setPacks(canReplaceCopy(op, dyn_cast<AllToAllOp>(*op->user_begin()),
                               op->use_begin()->getOperandNumber()));
}

struct FuseMaps : impl::FuseMapsPassBase<FuseMaps> {
  void runOnOperation() override {
    for (auto program : getOperation().getOps<ProgramOp>()) {
      OpenRegions open(program);
      for (auto tiles : program.getOps<TilesOp>())
        fuseRuns(*tiles.getBody());
      fuseRuns(*program.getBody());
      for (auto op : program.getOps<FusedOp>())
        fuseWithAllToAll(op);
    }
  }
};

} // namespace
} // namespace spcc::graph
