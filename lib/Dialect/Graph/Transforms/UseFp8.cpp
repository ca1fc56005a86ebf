#include "spcc/Dialect/Graph/IR/Regions.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_USEFP8PASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

bool isMarkedForFp8(Operation *op) {
  return llvm::TypeSwitch<Operation *, bool>(op)
      .Case<LinearOp, LinearInputGradOp, LinearWeightGradOp>(
          [](auto linear) { return linear.getFp8(); })
      .Default(false);
}

Type getCodesType(Value activation) {
  return tensorType(activation)
      .clone(Float8E4M3FNType::get(activation.getContext()));
}

Type getScalesType(Value activation, MeshAttr mesh) {
  Sharding sharding = Sharding::of(activation);
  sharding.dims.truncate(tokenDims + 1);
  ArrayRef<int64_t> shape = tensorType(activation).getShape();
  return sharding.applyTo(RankedTensorType::get(
      {shape[rowDim], shape[sequenceDim], mesh.getSize(sharding.dims.back())},
      Float32Type::get(activation.getContext())));
}

/// Activations in FP8.
struct Rounded {
  SmallVector<Value> codes;
  Value scales;
};

class Fp8Rewriter {
public:
  explicit Fp8Rewriter(ProgramOp program)
      : ops(listOps(program)), mesh(getMesh(program)), builder(program) {
    for (Operation *op : ops) {
      order.try_emplace(op, order.size());
      for (Value result : op->getResults())
        if (llvm::all_of(result.getUsers(), isMarkedForFp8))
          onlyMultiplied.insert(result);
    }
  }

  void run() {
    auto marked = llvm::filter_to_vector(ops, isMarkedForFp8);
    // Uses move only at the end, since the maps are by the old values.
    auto converted =
        llvm::map_to_vector(marked, [&](Operation *op) { return convert(op); });
    for (auto [op, replacement] : llvm::zip_equal(marked, converted)) {
      op->replaceAllUsesWith(replacement);
      op->erase();
    }
    // A gather stays if it is also rounded together with other values.
    for (Operation *op : replacedGathers)
      if (op->use_empty())
        op->erase();
  }

private:
  Operation *convert(Operation *op) {
    Location loc = op->getLoc();
    if (auto linear = dyn_cast<LinearOp>(op)) {
      Rounded x = round(linear.getInput(), op);
      return Fp8LinearOp::create(builder, loc, op->getResultTypes(), x.codes[0],
                                 x.scales, linear.getWeights());
    }
    if (auto grad = dyn_cast<LinearInputGradOp>(op)) {
      Rounded dy = round(grad.getGradients(), op);
      return Fp8InputGradOp::create(builder, loc, grad.getType(), dy.codes,
                                    dy.scales, grad.getWeights());
    }
    auto grad = cast<LinearWeightGradOp>(op);
    // What the backward pass keeps in bf16 anyway is rounded again.
    if (!onlyMultiplied.contains(grad.getInput()))
      done.erase(grad.getInput());
    Rounded x = round(grad.getInput(), op), dy = round(grad.getGradients(), op);
    return Fp8WeightGradOp::create(builder, loc, op->getResultTypes(),
                                   x.codes[0], x.scales, dy.codes, dy.scales);
  }

  /// Leaves the builder just before `user`.
  Rounded round(ValueRange values, Operation *user) {
    auto &[known, rounded] = done[values.front()];
    if (!llvm::equal(known, values)) {
      known = values;
      rounded = roundAnew(values, user);
    }
    builder.setInsertionPoint(user);
    return rounded;
  }

  Rounded roundAnew(ValueRange values, Operation *user) {
    bool replacesValues = llvm::all_of(
        values, [&](Value value) { return onlyMultiplied.contains(value); });
    auto gather = values.front().getDefiningOp<AllGatherOp>();
    if (replacesValues && values.size() == 1 && gather &&
        gather.getFrom() == sequenceDim)
      return roundBeforeGathering(gather);
    if (replacesValues)
      moveToSources(values, user);
    else
      builder.setInsertionPoint(user);
    return createRounding(values, user->getLoc());
  }

  /// A token's codes do not depend on the other tokens, and are half the bytes.
  Rounded roundBeforeGathering(AllGatherOp op) {
    Value own = op.getInput();
    if (own.hasOneUse())
      moveToSources(own, op);
    else
      builder.setInsertionPoint(op);
    Rounded sent = createRounding(own, op.getLoc());
    builder.setInsertionPoint(op);
    auto gather = [&](Value part, Type type) -> Value {
      return AllGatherOp::create(builder, op.getLoc(), type, part, op.getAxes(),
                                 op.getFrom());
    };
    replacedGathers.insert(op);
    Value scales = gather(sent.scales, getScalesType(op, mesh));
    return {{gather(sent.codes[0], getCodesType(op))}, scales};
  }

  /// To just after the last op that makes one of `values`, or after its region
  /// if `user` is not in that.
  void moveToSources(ValueRange values, Operation *user) {
    Operation *last = values.front().getDefiningOp();
    for (Value value : values)
      if (order.at(value.getDefiningOp()) > order.at(last))
        last = value.getDefiningOp();
    bool isInOtherRegion = last->getBlock() != user->getBlock() &&
                           !isa<ProgramOp>(last->getParentOp());
    builder.setInsertionPointAfter(isInOtherRegion ? last->getParentOp()
                                                   : last);
  }

  Rounded createRounding(ValueRange values, Location loc) {
    auto op =
        ToFp8Op::create(builder, loc, llvm::map_to_vector(values, getCodesType),
                        getScalesType(values.front(), mesh), values);
    return {op.getCodes(), op.getScales()};
  }

  SmallVector<Operation *> ops;
  MeshAttr mesh;
  OpBuilder builder;
  DenseMap<Operation *, size_t> order;
  /// The values that only GEMMs in FP8 read.
  DenseSet<Value> onlyMultiplied;
  /// By the first of the values that were rounded together.
  DenseMap<Value, std::pair<SmallVector<Value>, Rounded>> done;
  llvm::SetVector<Operation *> replacedGathers;
};

struct UseFp8 : impl::UseFp8PassBase<UseFp8> {
  void runOnOperation() override {
    for (auto program : getOperation().getOps<ProgramOp>()) {
      OpenRegions open(program);
      Fp8Rewriter(program).run();
    }
  }
};

} // namespace
} // namespace spcc::graph
