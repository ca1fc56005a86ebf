#include "Activations.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_MARKLAYERSPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// The activations that are live as a walk goes through a program's ops.
class LiveActivations {
public:
  LiveActivations(ArrayRef<Operation *> ops,
                  const DenseSet<Value> &activations) {
    for (auto [index, op] : llvm::enumerate(ops)) {
      if (isa<SequenceMixingOpInterface>(op))
        mixers.push_back(index);
      for (Value operand : op->getOperands())
        if (activations.contains(operand))
          uses[operand].push_back(index);
    }
  }

  /// Steps past the op at `index`, and returns how many activations it makes.
  size_t pass(Operation *op, size_t index) {
    now = index;
    llvm::erase_if(live,
                   [&](const Life &life) { return life.uses.back() <= now; });
    size_t before = live.size();
    for (Value result : op->getResults())
      if (auto found = uses.find(result); found != uses.end())
        live.push_back({now, found->second});
    return live.size() - before;
  }

  size_t count() const { return live.size(); }

  /// Whether the next attention starts from one residual stream, and the other
  /// activations only pass by on their way to later layers.
  bool isBorderWithSideValues() const {
    const size_t *next = llvm::upper_bound(mixers, now);
    if (next == mixers.end())
      return false;
    auto isFromEarlierLayer = [&](const Life &life) {
      return next != mixers.begin() && life.start < next[-1];
    };
    auto passesLayer = [&](const Life &life) {
      return isFromEarlierLayer(life)
                 ? life.uses.back() >= *next
                 : next + 1 != mixers.end() && life.uses.back() > next[1];
    };
    auto streams = llvm::filter_to_vector(live, [&](const Life &life) {
      return !isFromEarlierLayer(life) && life.uses.front() <= *next;
    });
    return streams.size() == 1 && streams.front().uses.back() > *next &&
           llvm::any_of(live, passesLayer);
  }

private:
  /// The places of the op that makes a value, and of those that use it.
  struct Life {
    size_t start;
    ArrayRef<size_t> uses;
  };

  SmallVector<size_t> mixers;
  DenseMap<Value, SmallVector<size_t>> uses;
  SmallVector<Life> live;
  size_t now = 0;
};

/// The ops after which a layer starts, and whether that layer is an outer one.
DenseMap<Operation *, bool> findCuts(ArrayRef<Operation *> ops,
                                     const DenseSet<Value> &activations) {
  LiveActivations live(ops, activations);
  DenseMap<Operation *, bool> cuts;
  // The latest possible cut in this layer, and the latest that is a sum.
  Operation *cut = nullptr, *sum = nullptr;
  for (auto [index, op] : llvm::enumerate(ops)) {
    size_t made = live.pass(op, index);
    if (isa<SequenceMixingOpInterface>(op) && cut) {
      cuts[cut] = false;
      cut = sum = nullptr;
    } else if (made == 1 && live.count() == 1) {
      cut = op;
      sum = isa<AddOp>(op) ? cut : sum;
    } else if (made > 0 && live.isBorderWithSideValues()) {
      cut = op;
    } else if (live.count() == 0 && cut) {
      cuts[sum ? sum : cut] = true;
      cut = sum = nullptr;
    }
  }
  return cuts;
}

void groupIntoLayers(ProgramOp program) {
  SmallVector<Operation *> ops = listOps(program);
  DenseMap<Operation *, bool> cuts = findCuts(ops, findActivations(program));
  if (cuts.empty())
    return;
  auto builder = OpBuilder::atBlockEnd(program.getBody());
  auto layer = createRegion<LayerOp>(builder, program.getLoc(), /*outer=*/true);
  for (Operation *op : ops) {
    appendTo(layer, op);
    if (auto cut = cuts.find(op); cut != cuts.end())
      layer = createRegion<LayerOp>(builder, op->getLoc(), cut->second);
  }
  closeRegions(program);
}

struct MarkLayers : impl::MarkLayersPassBase<MarkLayers> {
  void runOnOperation() override {
    if (ProgramOp program = getForwardProgram(getOperation());
        program && program.getOps<LayerOp>().empty())
      groupIntoLayers(program);
  }
};

} // namespace
} // namespace spcc::graph
