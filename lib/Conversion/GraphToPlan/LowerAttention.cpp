// FlashMask, and the gathering of heads around it.

#include "AttentionSinks.h"
#include "schema/KernelLayout.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

/// The bounds of each tile of the mask, worked out once for all layers.
View getMaskTiles(Lowering &l, Value mask) {
  return l.derive(mask, [&] {
    View bounds = l.view(mask);
    auto [count, fields] = maskTilesShape(l.getTarget(), bounds.shape[2]);
    View tiles = l.temporary(l.i32(), {bounds.shape[0], count, fields});
    l.launch<kernels::MaskTiles>({.mask = bounds, .tiles = tiles});
    return tiles;
  });
}

LogicalResult checkHeadSize(FlashMaskOp op, Value heads, Lowering &l) {
  int64_t size = tensorType(heads).getShape().back();
  sprun::TargetTraits target = traitsOf(l.getTarget());
  if (!target.isGpu || supportsHeadSize(l.getTarget(), size))
    return success();
  return emitError(op.getLoc())
         << "the head size is " << size << ", and on a GPU it must be a "
         << "multiple of " << target.headSizeMultiple << ", up to "
         << target.maxHeadSize << ". Use --target cpu.";
}

LogicalResult checkSoftCap(FlashMaskOp op, Lowering &l) {
  if (!isGpu(l.getTarget()) || !op.getSoftCapAttr() || !op.getNoise())
    return success();
  return emitError(op.getLoc())
         << "on a GPU, attention with a soft cap cannot have dropout. Set the "
         << "config's attention_dropout to 0, or use --target cpu.";
}

LogicalResult checkTarget(FlashMaskOp op, Lowering &l) {
  return success(succeeded(checkHeadSize(op, op.getQuery(), l)) &&
                 succeeded(checkHeadSize(op, op.getValue(), l)) &&
                 succeeded(checkSoftCap(op, l)));
}

/// The heads of one launch. Each method gives their part of a tensor.
struct Group {
  Group(SequenceMixingOpInterface op, const Lowering &l)
      : index(l.headGroup.index), count(l.headGroup.count),
        hasOwnKeys(op.areGroupsSeparate(count)) {}

  View ofQueries(const View &all) const {
    return all.part(headDim, index, count);
  }
  View ofKeys(const View &all) const {
    return hasOwnKeys ? ofQueries(all) : all;
  }
  View ofTable(const View &all) const { return all.part(0, index, count); }
  /// A group's statistics are a dense [rows, heads, tokens], and the groups'
  /// lie one after another.
  View ofStatistics(const View &all) const {
    return ofTable(all.flat()).unflatten(0, all.part(1, 0, count).shape);
  }

  int64_t index, count;
  bool hasOwnKeys;
};

/// Fills in what the forward and the backward kernel have in common.
template <typename OpType, typename Call>
void addCommonArguments(OpType op, Lowering &l, Group group, Call &call,
                        int64_t (*workspaceWords)(sprun::Target,
                                                  sprun::AttentionShape)) {
  call.q = group.ofQueries(l.view(op.getQuery()));
  call.k = group.ofKeys(l.view(op.getKey()));
  call.v = group.ofKeys(l.view(op.getValue()));
  SmallVector<int32_t> kvHeads(op.getKvHeads());
  for (int32_t &head : kvHeads)
    if (head >= 0)
      head %= static_cast<int32_t>(call.k.shape[headDim]);
  Axes axes = Sharding::of(op.getQuery()).dims[headDim];
  call.kvHeads = group.ofTable(l.constantByRank(kvHeads, axes));
  call.mask = l.view(op.getMask());
  call.tiles = getMaskTiles(l, op.getMask());
  call.scale = op.getScale().convertToDouble();
  call.softCap = optionalScalar(op.getSoftCapAttr());
  if (op.getNoise()) {
    call.noise = l.view(op.getNoise());
    call.salts = group.ofTable(l.constantByRank(op.getSaltsAttr(), axes));
    call.dropout = op.getDropoutAttr().getValueAsDouble();
  }
  sprun::AttentionShape shape{.rows = call.q.shape[rowDim],
                              .length = call.q.shape[sequenceDim],
                              .heads = call.q.shape[headDim],
                              .kvHeads = call.k.shape[headDim],
                              .headSize = call.q.shape.back(),
                              .elementBytes =
                                  plan::getElementBytes(call.q.element)};
  call.workspace = l.temporary(l.f32(), workspaceWords(l.getTarget(), shape),
                               plan::BufferKind::Workspace);
}

template <typename OpType>
Sinks findSinks(OpType op, Lowering &l, Group group) {
  return {
      l.view(op.getSinks()),
      group.ofTable(l.constantByRank(
          op.getSinkIndicesAttr(), Sharding::of(op.getQuery()).dims[headDim]))};
}

void lowerFlashMask(FlashMaskOp op, Lowering &l) {
  Group group(op, l);
  kernels::FlashMask<View> call{
      .out = group.ofQueries(l.allocate(op.getResult())),
      .lse = group.ofStatistics(l.allocate(op.getLogSumExp()))};
  addCommonArguments(op, l, group, call, sprun::forwardWorkspace);
  l.launch(call);
  if (op.getSinks())
    applySinks(l, findSinks(op, l, group), call);
}

void lowerFlashMaskGrad(FlashMaskGradOp op, Lowering &l) {
  Group group(op, l);
  kernels::FlashMaskGrad<View> call{
      .out = group.ofQueries(l.view(op.getOutput())),
      .lse = group.ofStatistics(l.view(op.getLogSumExp())),
      .dout = group.ofQueries(l.view(op.getGradient())),
      .dq = group.ofQueries(l.allocate(op.getQueryGrad())),
      .dk = group.ofKeys(l.allocate(op.getKeyGrad())),
      .dv = group.ofKeys(l.allocate(op.getValueGrad()))};
  addCommonArguments(op, l, group, call, sprun::backwardWorkspace);
  l.launch(call);
  if (Value sum = op.getSinksGrad(); sum && !sum.use_empty())
    addSinksGradient(l, findSinks(op, l, group), call, l.accumulator(sum));
}

/// The op's table, repeated for each group of heads that a rank holds.
template <typename OpType>
View getLocalTable(OpType op, Lowering &l, Value source) {
  auto groupSize = static_cast<int32_t>(tensorType(source).getDimSize(headDim) /
                                        op.getGroups());
  SmallVector<int32_t> table;
  for (int32_t first = 0; first < l.localShape(source)[headDim];
       first += groupSize)
    for (int32_t head : op.getTable())
      table.push_back(head < 0 ? head : first + head);
  return l.constant(table);
}

void lowerGatherHeads(GatherHeadsOp op, Lowering &l) {
  l.launch<kernels::Gather>(
      {.from = l.view(op.getInput()).flatten(0, tokenDims),
       .indices = getLocalTable(op, l, op.getInput()),
       .to = l.allocate(op).flatten(0, tokenDims)});
}

void lowerScatterHeads(ScatterHeadsOp op, Lowering &l) {
  View sums = l.allocate(op);
  l.zero(sums);
  l.launch<kernels::ScatterAdd>(
      {.from = l.view(op.getInput()).flatten(0, tokenDims),
       .indices = getLocalTable(op, l, op),
       .to = sums.flatten(0, tokenDims),
       .skip = -1});
}

} // namespace

void addAttentionRules(LoweringRules &rules) {
  rules.addPreparation(checkTarget);
  rules.add(lowerFlashMask);
  rules.add(lowerFlashMaskGrad);
  rules.add(lowerGatherHeads);
  rules.add(lowerScatterHeads);
}

} // namespace spcc::lowering
