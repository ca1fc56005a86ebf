// The ops that run other ops in parts: by tiles of tokens, or by groups of
// heads.

#include "AllToAll.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

/// For an operand or a result. A linear layer's weight may have an activation's
/// rank, so the op's rule decides where there is one.
bool hasTokens(Operation &op, Value value) {
  auto ruled = dyn_cast<ShardingRuleOpInterface>(op);
  if (!ruled)
    return isPerToken(value.getType());
  ShardingRule rule = ruled.getShardingRule();
  if (value.getDefiningOp() == &op)
    return rule.results[cast<OpResult>(value).getResultNumber()].isPerToken();
  return rule.operands[llvm::find(op.getOperands(), value) - op.operand_begin()]
      .isPerToken();
}

/// The values with an entry for each token that a graph.tiles uses or makes.
struct TiledValues {
  TiledValues(TilesOp tiles, Lowering &l) {
    for (Operation &op : tiles.getBody()->without_terminator()) {
      for (Value operand : op.getOperands())
        if (hasTokens(op, operand) && operand.getParentBlock() != op.getBlock())
          sliced.insert({operand, l.view(operand)});
      // An op's results may share a buffer, so they are all whole or all not.
      bool isUsedOutside = op.isUsedOutsideOfBlock(op.getBlock());
      for (Value result : op.getResults()) {
        if (hasTokens(op, result) && isUsedOutside)
          sliced.insert({result, l.allocate(result)});
        else if (hasTokens(op, result))
          inner.push_back(result);
      }
    }
  }

  /// Those that exist whole, with their views. A tile works on a slice of each.
  llvm::MapVector<Value, View> sliced;
  /// Those that exist for one tile at a time.
  SmallVector<Value> inner;
};

/// A tile has the shape of one short row.
void lowerTile(TilesOp op, Lowering &l, const TiledValues &values, Tile tile) {
  for (const auto &[value, whole] : values.sliced)
    l.pin(value, tile.of(whole.flatten(0, tokenDims)).flatten(0, 0));
  for (Value value : values.inner) {
    Shape shape = l.localShape(value);
    shape[rowDim] = 1;
    shape[sequenceDim] = tile.size;
    l.reset(value, shape);
  }
  for (Operation &inner : op.getBody()->without_terminator())
    l.lower(&inner);
}

void lowerTiles(TilesOp op, Lowering &l) {
  TiledValues values(op, l);
  if (values.sliced.empty())
    return;
  int64_t tokens =
      countLocalTokens(values.sliced.front().first.getType(), l.getMesh());
  int64_t size = std::min(op.getTokensAttr().getInt(), tokens);
  auto emit = [&](Tile tile) { lowerTile(op, l, values, tile); };
  // The first tile stands alone, since it also clears any new accumulator.
  l.forEachTile(0, size, size, emit);
  l.forEachTile(size, tokens, size, emit);
  for (const auto &[value, whole] : values.sliced)
    l.pin(value, whole);
}

void lowerHeadGroups(HeadGroupsOp op, Lowering &l) {
  int64_t count = op.getCountAttr().getInt();
  std::optional<AllToAll> incoming, outgoing;
  if (op.getIncoming())
    incoming.emplace(op.getIncoming(), l).startAll(headDim, count);
  // The groups add a parameter's gradient to its accumulator.
  for (Value result : op.getMixer()->getResults())
    if (isPerToken(result.getType()))
      l.pin(result, l.allocate(result));
  if (op.getOutgoing())
    outgoing.emplace(op.getOutgoing(), l);
  for (int64_t index = 0; index < count; ++index) {
    if (incoming)
      incoming->finish(index);
    l.headGroup = {index, count};
    l.lower(op.getMixer());
    if (outgoing)
      outgoing->start(headDim, index, count);
  }
  l.headGroup = {};
  if (outgoing)
    outgoing->finishAll();
}

} // namespace

void addRegionRules(LoweringRules &rules) {
  rules.add(lowerTiles);
  rules.add(lowerHeadGroups);
}

} // namespace spcc::lowering
