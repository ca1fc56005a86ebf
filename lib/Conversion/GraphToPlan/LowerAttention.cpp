// FlashMask, and the gathering of heads around it.

#include "Lowering.h"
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
    l.launch("mask_tiles", {{"mask", bounds}}, {{"tiles", tiles}});
    return tiles;
  });
}

template <typename OpType>
Arguments getCommonReads(OpType op, Lowering &l) {
  View key = l.view(op.getKey());
  SmallVector<int32_t> kvHeads(op.getKvHeads());
  for (int32_t &head : kvHeads)
    if (head >= 0)
      head %= static_cast<int32_t>(key.shape[headDim]);
  Axes axes = Sharding::of(op.getQuery()).dims[headDim];
  Arguments reads = {{"q", l.view(op.getQuery())},
                     {"k", key},
                     {"v", l.view(op.getValue())},
                     {"kv_heads", l.constantByRank(kvHeads, axes)},
                     {"mask", l.view(op.getMask())},
                     {"tiles", getMaskTiles(l, op.getMask())}};
  if (op.getNoise())
    reads.append({{"noise", l.view(op.getNoise())},
                  {"salts", l.constantByRank(op.getSaltsAttr(), axes)}});
  return reads;
}

template <typename OpType>
SmallVector<Scalar, 2> getScalars(OpType op) {
  SmallVector<Scalar, 2> scalars = {{"scale", op.getScale().convertToDouble()}};
  if (op.getNoise())
    scalars.emplace_back("dropout", op.getDropoutAttr().getValueAsDouble());
  return scalars;
}

template <typename OpType>
sprun::AttentionShape getShape(OpType op, Lowering &l) {
  View query = l.view(op.getQuery());
  return {.rows = query.shape[rowDim],
          .length = query.shape[sequenceDim],
          .heads = query.shape[headDim],
          .kvHeads = l.view(op.getKey()).shape[headDim],
          .headSize = query.shape.back(),
          .elementBytes = plan::getElementBytes(query.element)};
}

void lowerFlashMask(FlashMaskOp op, Lowering &l) {
  Arguments reads = getCommonReads(op, l);
  l.launch(
      "flash_mask", reads,
      {{"out", l.allocate(op.getResult())},
       {"lse", l.allocate(op.getLogSumExp())},
       {"workspace",
        l.temporary(l.f32(), forwardWorkspace(l.getTarget(), getShape(op, l)),
                    plan::BufferKind::Workspace)}},
      getScalars(op));
}

void lowerFlashMaskGrad(FlashMaskGradOp op, Lowering &l) {
  Arguments reads = getCommonReads(op, l);
  reads.append({{"out", l.view(op.getOutput())},
                {"lse", l.view(op.getLogSumExp())},
                {"dout", l.view(op.getGradient())}});
  l.launch(
      "flash_mask_grad", reads,
      {{"dq", l.allocate(op.getQueryGrad())},
       {"dk", l.allocate(op.getKeyGrad())},
       {"dv", l.allocate(op.getValueGrad())},
       {"workspace",
        l.temporary(l.f32(), backwardWorkspace(l.getTarget(), getShape(op, l)),
                    plan::BufferKind::Workspace)}},
      getScalars(op));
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
  l.launch("gather",
           {{"from", l.view(op.getInput()).flatten(0, tokenDims)},
            {"indices", getLocalTable(op, l, op.getInput())}},
           {{"to", l.allocate(op).flatten(0, tokenDims)}});
}

void lowerScatterHeads(ScatterHeadsOp op, Lowering &l) {
  View sums = l.allocate(op);
  l.zero(sums);
  l.launch("scatter_add",
           {{"from", l.view(op.getInput()).flatten(0, tokenDims)},
            {"indices", getLocalTable(op, l, op)}},
           {{"to", sums.flatten(0, tokenDims)}}, {{"skip", -1}});
}

} // namespace

void addAttentionRules(LoweringRules &rules) {
  rules.add(lowerFlashMask);
  rules.add(lowerFlashMaskGrad);
  rules.add(lowerGatherHeads);
  rules.add(lowerScatterHeads);
}

} // namespace spcc::lowering
