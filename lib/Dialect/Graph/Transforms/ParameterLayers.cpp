#include "spcc/Dialect/Graph/Transforms/ParameterLayers.h"

#include "spcc/Dialect/Graph/IR/Regions.h"

using namespace mlir;

namespace spcc::graph {

ParameterLayers::ParameterLayers(ProgramOp program) {
  auto parameters = listOps<ParameterOp>(program);
  DenseSet<StringAttr> frozen;
  for (ParameterOp op : parameters)
    (op.getFrozen() ? frozen : trained).insert(op.getCheckpoint().getKey());

  // A layer and its twin in DPO's reference read the same frozen keys.
  DenseMap<ArrayAttr, int64_t> byFrozenKeys;
  for (ArrayRef<ParameterOp> rest = parameters; !rest.empty();) {
    ArrayRef<ParameterOp> layer = rest.take_while([&](ParameterOp op) {
      return op->getParentOp() == rest.front()->getParentOp();
    });
    rest = rest.drop_front(layer.size());
    SmallVector<Attribute> frozenKeys;
    SmallVector<StringAttr> newKeys;
    for (ParameterOp op : layer) {
      StringAttr key = op.getCheckpoint().getKey();
      if (frozen.contains(key))
        frozenKeys.push_back(key);
      if (!byKey.contains(key))
        newKeys.push_back(key);
    }
    if (newKeys.empty())
      continue;
    int64_t number = total;
    if (!frozenKeys.empty())
      number = byFrozenKeys
                   .try_emplace(
                       ArrayAttr::get(program.getContext(), frozenKeys), total)
                   .first->second;
    total = std::max(total, number + 1);
    for (StringAttr key : newKeys)
      byKey[key] = number;
  }
}

} // namespace spcc::graph
