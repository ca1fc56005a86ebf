#include "Targets.h"

using namespace mlir;

namespace spcc::lowering {

View gatherRows(Lowering &l, const View &from, const View &indices) {
  View rows = l.temporary(from.element, {indices.size(), from.shape[1]});
  l.launch<kernels::Gather>(
      {.from = rowsOf(from), .indices = indices, .to = rowsOf(rows)});
  return rows;
}

TargetTile listTargets(Lowering &l, Value targets) {
  auto list = [&](StringRef name, Type element) {
    return l.input(name, graph::tensorType(targets).clone(element)).flat();
  };
  using namespace sprun::inputs;
  return {list(targetPositions, l.i32()), list(targetLabels, l.i32()),
          list(targetWeights, l.f32()), list(targetSlots, l.i32())};
}

void forEachTargetTile(Lowering &l, Value targets, Value hidden,
                       function_ref<void(const TargetTile &)> body) {
  TargetTile all = listTargets(l, targets);
  l.forEachTile(0, all.size(), l.getOptions().lossTile, [&](Tile tile) {
    l.setMinTargets(tile.start + 1);
    View positions = tile.of(all.positions);
    body({positions, tile.of(all.labels), tile.of(all.weights),
          tile.of(all.slots), gatherRows(l, l.view(hidden).tokens(), positions),
          tile});
  });
  l.setMinTargets(0);
}

void addRows(Lowering &l, const View &from, const View &indices,
             const View &to) {
  l.launch<kernels::ScatterAdd>(
      {.from = rowsOf(from), .indices = indices, .to = rowsOf(to), .skip = -1});
}

View gatherSlots(Lowering &l, const View &slots, const TargetTile &tile) {
  return gatherRows(l, slots.tokens(), tile.slots);
}

} // namespace spcc::lowering
