#include "Activations.h"
#include "Rewrites.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_RECOMPUTEPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

class Recomputer {
public:
  Recomputer(ProgramOp program, const RecomputePassOptions &options)
      : program(program), options(options), mesh(getMesh(program)),
        activations(findActivations(program)),
        layers(listOps<LayerOp>(program)), reached(layers.size()) {}

  void run() {
    for (size_t index = 0; index < layers.size(); ++index)
      noteForward(index);
    if (options.mlp)
      for (const Mlp &mlp : findMlps(program))
        insideMlps.insert_range(mlp.inside);

    auto backward = llvm::to_vector(llvm::make_pointer_range(llvm::make_range(
        std::next(layers.back()->getIterator()), program.getBody()->end())));
    startBackwardLayer(program.getLoc(), /*isOuter=*/true);
    for (Operation *op : backward) {
      for (OpOperand &use : op->getOpOperands())
        use.set(bringBack(use.get()));
      appendTo(backwardLayer, op);
    }
    eraseDeadOps(program);
  }

private:
  void noteForward(size_t index) {
    if (!layers[index].getOuter())
      lastInner = index;
    for (Operation &op : *layers[index].getBody()) {
      layerOf[&op] = index;
      for (Value operand : op.getOperands())
        if (activations.contains(operand) &&
            operand.getParentBlock() != op.getBlock()) {
          Operation *first =
              firstReaders.try_emplace(operand, &op).first->second;
          if (layerOf[first] != index)
            readBySeveralLayers.insert(operand);
        }
    }
  }

  /// A gather's result is many times the size of its input, so gathering again
  /// counts as cheap.
  bool isCostly(Operation *op) const {
    auto localSize = [&](Value value) {
      return ShapedType::getNumElements(getLocalShape(value.getType(), mesh));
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
    size_t layer = layerOf[op];
    if (layers[layer].getOuter() || options.what == "none")
      return true;
    if (isa<SequenceMixingOpInterface>(op) &&
        static_cast<int64_t>(lastInner - layer) < options.keptAttention)
      return true;
    return options.what == "cheap" && isCostly(op);
  }

  void startBackwardLayer(Location loc, bool isOuter) {
    auto builder = OpBuilder::atBlockEnd(program.getBody());
    backwardLayer =
        createRegion<LayerOp>(builder, loc, isOuter, /*backward=*/true);
  }

  /// A layer's backward pass starts where it first uses or brings back a value
  /// from inside that layer's forward pass.
  void reach(size_t layer, Location loc) {
    if (layer >= reached)
      return;
    reached = layer;
    startBackwardLayer(loc, layers[layer].getOuter());
  }

  OpBuilder atEndOfBackward() {
    return OpBuilder::atBlockTerminator(backwardLayer.getBody());
  }

  /// The last layer's input is not offloaded: it would be fetched at once. Nor
  /// is a value that several layers read, such as shared keys.
  Value fetch(Value value) {
    Operation *reader = firstReaders.lookup(value);
    if (!options.offload || !reader || layerOf[reader] >= lastInner ||
        readBySeveralLayers.contains(value))
      return value;
    Location loc = reader->getLoc();
    reach(layerOf[reader], loc);
    // After the reader, so that a residual sum can still be fused into its
    // norm.
    OpBuilder forward(reader->getNextNode()), backward = atEndOfBackward();
    Value stored = OffloadOp::create(forward, loc, value.getType(), value);
    return copies[value] =
               FetchOp::create(backward, loc, value.getType(), stored);
  }

  /// What the backward pass uses in place of `value`.
  Value bringBack(Value value) {
    Operation *op = value.getDefiningOp();
    if (Value copy = copies.lookup(value))
      return copy;
    if (!layerOf.contains(op))
      return value;
    bool kept = isKept(value);
    if (!kept || (activations.contains(value) && !firstReaders.contains(value)))
      reach(layerOf[op], op->getLoc());
    if (kept)
      return fetch(value);
    Operation *copy = op->clone();
    for (OpOperand &use : copy->getOpOperands())
      use.set(bringBack(use.get()));
    atEndOfBackward().insert(copy);
    for (auto [result, again] :
         llvm::zip_equal(op->getResults(), copy->getResults()))
      copies[result] = again;
    return copies[value];
  }

  ProgramOp program;
  const RecomputePassOptions &options;
  MeshAttr mesh;
  DenseSet<Value> activations, insideMlps, readBySeveralLayers;
  /// Those of the forward pass, which the indices below refer to.
  SmallVector<LayerOp> layers;
  DenseMap<Operation *, size_t> layerOf;
  /// The last layer that is not outer, and the one that the backward pass is
  /// at.
  size_t lastInner = 0, reached;
  LayerOp backwardLayer;
  /// For each activation that one layer hands to another, its first user there.
  DenseMap<Value, Operation *> firstReaders;
  DenseMap<Value, Value> copies;
};

struct Recompute : impl::RecomputePassBase<Recompute> {
  using Base::Base;

  void runOnOperation() override {
    if (what != "none" && what != "cheap" && what != "layer") {
      getOperation().emitError("what is none, cheap or layer, not ") << what;
      return signalPassFailure();
    }
    auto program =
        getOperation().lookupSymbol<ProgramOp>(sprun::programs::microBatch);
    if (!program || program.getOps<LayerOp>().empty())
      return;
    RecomputePassOptions options{what, keptAttention, mlp, offload};
    OpenRegions open(program);
    Recomputer(program, options).run();
  }
};

} // namespace
} // namespace spcc::graph
