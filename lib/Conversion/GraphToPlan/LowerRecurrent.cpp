// Short convolutions and the gated delta rule.

#include "Lowering.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

/// One convolution, which the backward pass also runs again.
class Convolution {
public:
  /// What follows the convolution in its kernel.
  enum Then { Nothing, Silu, SiluAndUnitLength };

  Convolution(Lowering &l, Value input, Value starts, Value filters,
              DenseI32ArrayAttr heads, Then then)
      : l(l), then(then), input(l.view(input)), starts(l.view(starts)),
        filters(widen(l.view(filters))),
        heads(l.constantByRank(heads, Sharding::of(input).dims[headDim])) {}

  View apply(const View &result) const {
    l.launch<kernels::ShortConv>({.x = input,
                                  .weight = filters,
                                  .filters = heads,
                                  .starts = starts,
                                  .y = result,
                                  .silu = then != Nothing,
                                  .unitLength = then == SiluAndUnitLength});
    return result;
  }
  View apply() const { return apply(allocateResult()); }

  View allocateResult() const {
    return l.temporary(input.element, input.shape);
  }

  void differentiate(const View &gradient, Value inputGrad,
                     Value filtersGrad) const {
    const Shape &shape = input.shape;
    int64_t words =
        sprun::shortConvGradWorkspace(l.getTarget(), shape[0], shape[1],
                                      shape[2], shape[3], filters.shape.back());
    l.launch<kernels::ShortConvGrad>(
        {.x = input,
         .weight = filters,
         .filters = heads,
         .starts = starts,
         .dy = gradient,
         .dx = l.allocate(inputGrad),
         .dweight = l.accumulatorIfUsed(filtersGrad),
         .workspace = l.temporary(l.f32(), words, plan::BufferKind::Workspace),
         .silu = then != Nothing,
         .unitLength = then == SiluAndUnitLength});
  }

private:
  View widen(const View &stored) {
    if (stored.element.isF32())
      return stored;
    View wide = l.temporary(l.f32(), stored.shape);
    auto asRow = [](const View &all) {
      return all.flat().unflatten(0, {1, 1, all.size()});
    };
    l.launchMap({asRow(stored), asRow(wide)},
                [](ArrayRef<Scalar> x) { return x[0]; });
    return wide;
  }

  Lowering &l;
  Then then;
  View input, starts, filters, heads;
};

template <typename OpType>
Convolution findConvolution(OpType op, Lowering &l) {
  return {l,
          op.getInput(),
          op.getStarts(),
          op.getFilters(),
          op.getFilterHeadsAttr(),
          Convolution::Nothing};
}

void lowerShortConv(ShortConvOp op, Lowering &l) {
  findConvolution(op, l).apply(l.allocate(op));
}

void lowerShortConvGrad(ShortConvGradOp op, Lowering &l) {
  findConvolution(op, l).differentiate(l.view(op.getGradient()),
                                       op.getInputGrad(), op.getFiltersGrad());
}

/// A gate has a last dimension of 1 in the graph, and none in the kernels.
View byHead(const View &gate) { return gate.flatten(headDim, headDim + 2); }

/// What the forward and the backward pass of the delta rule have in common.
template <typename OpType>
struct DeltaRuleInputs {
  DeltaRuleInputs(OpType op, Lowering &l)
      : op(op), l(l),
        query(l, op.getQuery(), op.getStarts(), op.getQueryFilters(),
              op.getKeyFilterHeadsAttr(), Convolution::SiluAndUnitLength),
        key(l, op.getKey(), op.getStarts(), op.getKeyFilters(),
            op.getKeyFilterHeadsAttr(), Convolution::SiluAndUnitLength),
        value(l, op.getValue(), op.getStarts(), op.getValueFilters(),
              op.getValueFilterHeadsAttr(), Convolution::Silu) {}

  /// Runs the convolutions, and then the kernel on their results.
  template <typename Call>
  void launch(Call call,
              int64_t (*workspaceWords)(sprun::Target, sprun::RecurrentShape)) {
    call.q = query.apply();
    call.k = key.apply();
    call.v = value.apply();
    SmallVector<int32_t> keyHeads(op.getKeyHeadsAttr().asArrayRef());
    for (int32_t &head : keyHeads)
      if (head >= 0)
        head %= static_cast<int32_t>(call.k.shape[headDim]);
    call.keyHeads =
        l.constantByRank(keyHeads, Sharding::of(op.getValue()).dims[headDim]);
    call.decay = byHead(l.view(op.getDecay()));
    call.strength = byHead(l.view(op.getStrength()));
    call.starts = l.view(op.getStarts());
    call.scale = op.getScale().convertToDouble();
    sprun::RecurrentShape shape =
        kernels::recurrentShapeOf(call, plan::getElementBytes(call.v.element));
    call.workspace = l.temporary(l.f32(), workspaceWords(l.getTarget(), shape),
                                 plan::BufferKind::Workspace);
    l.launch(call);
  }

  OpType op;
  Lowering &l;
  Convolution query, key, value;
};

LogicalResult checkChannels(ShortConvOp op, Lowering &l) {
  int64_t size = tensorType(op.getInput()).getShape().back();
  if (!isGpu(l.getTarget()) || size % 8 == 0)
    return success();
  return emitError(op.getLoc())
         << "a head of the convolution has " << size << " channels, and on a "
         << "GPU that must be a multiple of 8. Use --target cpu.";
}

LogicalResult checkStateSize(DeltaRuleOp op, Lowering &l) {
  for (Value heads : {op.getKey(), op.getValue()})
    if (int64_t size = tensorType(heads).getShape().back();
        !sprun::supportsStateSize(l.getTarget(), size))
      return emitError(op.getLoc())
             << "a head of the delta rule has the size " << size
             << ", and on a GPU that must be a multiple of 8, up to 128. Use "
                "--target cpu.";
  return success();
}

void lowerDeltaRule(DeltaRuleOp op, Lowering &l) {
  DeltaRuleInputs(op, l).launch(kernels::DeltaRule<View>{.out = l.allocate(op)},
                                sprun::deltaRuleWorkspace);
}

void lowerDeltaRuleGrad(DeltaRuleGradOp op, Lowering &l) {
  DeltaRuleInputs inputs(op, l);
  kernels::DeltaRuleGrad<View> call{
      .dout = l.view(op.getGradient()),
      .dq = inputs.query.allocateResult(),
      .dk = inputs.key.allocateResult(),
      .dv = inputs.value.allocateResult(),
      .ddecay = byHead(l.allocate(op.getDecayGrad())),
      .dstrength = byHead(l.allocate(op.getStrengthGrad()))};
  inputs.launch(call, sprun::deltaRuleGradWorkspace);
  inputs.query.differentiate(call.dq, op.getQueryGrad(),
                             op.getQueryFiltersGrad());
  inputs.key.differentiate(call.dk, op.getKeyGrad(), op.getKeyFiltersGrad());
  inputs.value.differentiate(call.dv, op.getValueGrad(),
                             op.getValueFiltersGrad());
}

} // namespace

void addRecurrentRules(LoweringRules &rules) {
  rules.addPreparation(checkChannels);
  rules.addPreparation(checkStateSize);
  rules.add(lowerShortConv);
  rules.add(lowerShortConvGrad);
  rules.add(lowerDeltaRule);
  rules.add(lowerDeltaRuleGrad);
}

} // namespace spcc::lowering
