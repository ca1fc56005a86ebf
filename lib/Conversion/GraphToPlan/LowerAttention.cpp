// FlashMask, and the gathering of heads around it.

#include "AllToAll.h"
#include "HeadGroups.h"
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

/// The heads of one launch, whose part of a tensor each method gives.
struct Group {
  View ofQueries(const View &all) const {
    return all.part(headDim, index, groups.count);
  }
  View ofKeys(const View &all) const {
    return groups.cutsKeys ? ofQueries(all) : all;
  }
  View ofTable(const View &all) const {
    return all.part(0, index, groups.count);
  }
  /// These are [rows, heads, tokens] and dense, one group's after another's.
  View ofStatistics(const View &all) const {
    return ofTable(all.flat()).unflatten(0, all.part(1, 0, groups.count).shape);
  }

  const HeadGroups &groups;
  int64_t index;
};

template <typename OpType>
Arguments getCommonReads(OpType op, Lowering &l, Group group) {
  View key = group.ofKeys(l.view(op.getKey()));
  SmallVector<int32_t> kvHeads(op.getKvHeads());
  for (int32_t &head : kvHeads)
    if (head >= 0)
      head %= static_cast<int32_t>(key.shape[headDim]);
  Axes axes = Sharding::of(op.getQuery()).dims[headDim];
  Arguments reads = {
      {"q", group.ofQueries(l.view(op.getQuery()))},
      {"k", key},
      {"v", group.ofKeys(l.view(op.getValue()))},
      {"kv_heads", group.ofTable(l.constantByRank(kvHeads, axes))},
      {"mask", l.view(op.getMask())},
      {"tiles", getMaskTiles(l, op.getMask())}};
  if (op.getNoise())
    reads.append(
        {{"noise", l.view(op.getNoise())},
         {"salts", group.ofTable(l.constantByRank(op.getSaltsAttr(), axes))}});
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
sprun::AttentionShape getShape(OpType op, Lowering &l, Group group) {
  View query = group.ofQueries(l.view(op.getQuery()));
  return {.rows = query.shape[rowDim],
          .length = query.shape[sequenceDim],
          .heads = query.shape[headDim],
          .kvHeads = group.ofKeys(l.view(op.getKey())).shape[headDim],
          .headSize = query.shape.back(),
          .elementBytes = plan::getElementBytes(query.element)};
}

void launch(FlashMaskOp op, Lowering &l, Group group) {
  Arguments reads = getCommonReads(op, l, group);
  l.launch("flash_mask", reads,
           {{"out", group.ofQueries(l.view(op.getResult()))},
            {"lse", group.ofStatistics(l.view(op.getLogSumExp()))},
            {"workspace", l.temporary(l.f32(),
                                      forwardWorkspace(l.getTarget(),
                                                       getShape(op, l, group)),
                                      plan::BufferKind::Workspace)}},
           getScalars(op));
}

void launch(FlashMaskGradOp op, Lowering &l, Group group) {
  Arguments reads = getCommonReads(op, l, group);
  reads.append({{"out", group.ofQueries(l.view(op.getOutput()))},
                {"lse", group.ofStatistics(l.view(op.getLogSumExp()))},
                {"dout", group.ofQueries(l.view(op.getGradient()))}});
  l.launch("flash_mask_grad", reads,
           {{"dq", group.ofQueries(l.view(op.getQueryGrad()))},
            {"dk", group.ofKeys(l.view(op.getKeyGrad()))},
            {"dv", group.ofKeys(l.view(op.getValueGrad()))},
            {"workspace", l.temporary(l.f32(),
                                      backwardWorkspace(l.getTarget(),
                                                        getShape(op, l, group)),
                                      plan::BufferKind::Workspace)}},
           getScalars(op));
}

template <typename OpType>
void lowerAttention(OpType op, Lowering &l) {
  HeadGroups groups(op, l);
  std::optional<AllToAll> incoming, outgoing;
  if (groups.incoming)
    incoming.emplace(groups.incoming, l).startAll(headDim, groups.count);
  for (Value result : op->getResults())
    l.allocate(result);
  if (groups.outgoing)
    outgoing.emplace(groups.outgoing, l);
  for (int64_t index = 0; index < groups.count; ++index) {
    if (incoming)
      incoming->finish(index);
    launch(op, l, {groups, index});
    if (outgoing)
      outgoing->start(headDim, index, groups.count);
  }
  if (outgoing)
    outgoing->finishAll();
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
  rules.add(lowerAttention<FlashMaskOp>);
  rules.add(lowerAttention<FlashMaskGradOp>);
  rules.add(lowerGatherHeads);
  rules.add(lowerScatterHeads);
}

} // namespace spcc::lowering
