#include "Targets.h"

using namespace mlir;

namespace spcc::lowering {

static View gatherRows(Lowering &l, const View &from, const View &indices) {
  View rows = l.temporary(from.element, {indices.size(), from.shape[1]});
  l.launch("gather", {{"from", rowsOf(from)}, {"indices", indices}},
           {{"to", rowsOf(rows)}});
  return rows;
}

void forEachTargetTile(Lowering &l, Value targets, Value hidden,
                       function_ref<void(const TargetTile &)> body) {
  auto list = [&](StringRef name, Type element) {
    return l.input(name, graph::tensorType(targets).clone(element)).flat();
  };
  TargetTile all{
      list("target_positions", l.i32()), list("target_labels", l.i32()),
      list("target_weights", l.f32()), list("target_slots", l.i32())};
  for (int64_t start = 0; start < all.size(); start += l.getLossTile()) {
    int64_t count = std::min(l.getLossTile(), all.size() - start);
    l.setMinTargets(start + 1);
    View positions = all.positions.slice(0, start, count);
    body({positions, all.labels.slice(0, start, count),
          all.weights.slice(0, start, count), all.slots.slice(0, start, count),
          gatherRows(l, l.view(hidden).tokens(), positions)});
  }
  l.setMinTargets(0);
}

void addRows(Lowering &l, const View &from, const View &indices,
             const View &to) {
  l.launch("scatter_add", {{"from", rowsOf(from)}, {"indices", indices}},
           {{"to", rowsOf(to)}}, {{"skip", -1}});
}

View gatherSlots(Lowering &l, const View &slots, const TargetTile &tile) {
  return gatherRows(l, slots.tokens(), tile.slots);
}

} // namespace spcc::lowering
