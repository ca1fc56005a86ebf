// The backward pass gets copies of the forward ops whose results are not kept.
// Each copy goes just before the first op that needs it, so that it lives no
// longer than it must. The copies are the same ops on the same values, so they
// change no bit.
//
// ZeRO's gathered weights are never kept, and come back in the same way. What a
// layer hands to the next always is, on the device or on the host.

#include "Activations.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_RECOMPUTEPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

class Recomputer {
public:
  Recomputer(Block &block, const RecomputePassOptions &options)
      : block(block), options(options), activations(findActivations(block)),
        builder(block.getParentOp()) {}

  void run() {
    auto op = block.begin();
    for (; op != block.end() && !startsBackward(*op); ++op)
      noteForward(*op);
    if (options.mlp)
      for (const Mlp &mlp : findMlps(block))
        insideMlps.insert_range(mlp.inside);
    current = stretches.size();
    for (; op != block.end(); ++op) {
      builder.setInsertionPoint(&*op);
      for (OpOperand &use : op->getOpOperands())
        use.set(bringBack(use.get()));
    }
    eraseDeadOps(block);
  }

private:
  static bool startsBackward(Operation &op) {
    return isa<MarkOp>(op) &&
           cast<MarkOp>(op).getStretch() == Stretch::Backward;
  }

  void noteForward(Operation &op) {
    if (auto mark = dyn_cast<MarkOp>(op)) {
      stretches.push_back(mark.getStretch());
      lastLayer = mark.getStretch() == Stretch::Layer ? stretches.size() - 1
                                                      : lastLayer;
    }
    size_t own = stretchOf[&op] = stretches.size() - 1;
    for (Value operand : op.getOperands())
      if (activations.contains(operand) &&
          stretchOf[operand.getDefiningOp()] != own)
        firstReaders.try_emplace(operand, &op);
  }

  /// Gathering again is cheap beside holding a tensor that is many times
  /// larger.
  static bool isCostly(Operation *op) {
    auto localSize = [&](Value value) {
      return ShapedType::getNumElements(
          getLocalShape(value.getType(), getMesh(op)));
    };
    if (auto reshard = dyn_cast<ReshardOp>(op))
      return localSize(reshard) <= localSize(reshard.getInput());
    return op->hasTrait<Costly>();
  }

  bool isKept(Value value) {
    Operation *op = value.getDefiningOp();
    if (isWeight(value))
      return op->getNumOperands() == 0 ||
             (isa<UnpackOp>(op) && isKept(op->getOperand(0)));
    if (!activations.contains(value) || firstReaders.contains(value))
      return true;
    if (insideMlps.contains(value))
      return false;
    size_t stretch = stretchOf[op];
    if (stretches[stretch] != Stretch::Layer || options.what == "none")
      return true;
    if (isa<FlashMaskOp>(op) &&
        static_cast<int64_t>(lastLayer - stretch) < options.keptAttention)
      return true;
    return options.what == "cheap" && isCostly(op);
  }

  /// Marks where the backward pass first needs something of a stretch.
  void enter(size_t stretch, Location loc) {
    if (stretch < current)
      MarkOp::create(builder, loc, stretches[current = stretch],
                     /*tokens=*/nullptr);
  }

  /// The last layer's input would come back as soon as it had left.
  Value fetch(Value value) {
    Operation *reader = firstReaders.lookup(value);
    if (!options.offload || !reader || stretchOf[reader] >= lastLayer)
      return value;
    enter(stretchOf[reader], reader->getLoc());
    // After the reader, so that a sum can still join its norm.
    OpBuilder forward(&block, std::next(reader->getIterator()));
    Value stored =
        OffloadOp::create(forward, reader->getLoc(), value.getType(), value);
    return copies[value] = FetchOp::create(builder, reader->getLoc(),
                                           value.getType(), stored);
  }

  Value bringBack(Value value) {
    Operation *op = value.getDefiningOp();
    if (Value copy = copies.lookup(value))
      return copy;
    if (!stretchOf.contains(op))
      return value;
    if (isKept(value))
      return fetch(value);
    enter(stretchOf[op], op->getLoc());
    Operation *copy = op->clone();
    for (OpOperand &use : copy->getOpOperands())
      use.set(bringBack(use.get()));
    builder.insert(copy);
    for (auto [result, again] :
         llvm::zip_equal(op->getResults(), copy->getResults()))
      copies[result] = again;
    return copies[value];
  }

  Block &block;
  const RecomputePassOptions &options;
  DenseSet<Value> activations, insideMlps;
  OpBuilder builder;
  SmallVector<Stretch> stretches = {Stretch::Head};
  size_t lastLayer = 0, current = 0;
  /// Of the forward ops alone.
  DenseMap<Operation *, size_t> stretchOf;
  /// For what one stretch hands to another.
  DenseMap<Value, Operation *> firstReaders;
  DenseMap<Value, Value> copies;
};

struct Recompute : impl::RecomputePassBase<Recompute> {
  using Base::Base;

  void runOnOperation() override {
    RecomputePassOptions options{what, keptAttention, mlp, offload};
    if (auto program = getOperation().lookupSymbol<ProgramOp>("micro_batch"))
      Recomputer(*program.getBody(), options).run();
  }
};

} // namespace
} // namespace spcc::graph
