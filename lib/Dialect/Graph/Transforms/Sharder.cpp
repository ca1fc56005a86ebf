#include "Sharder.h"

#include "llvm/ADT/DenseSet.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace spcc::graph {

Value Sharder::reshard(Value value, const Sharding &sharding) {
  Type type = sharding.applyTo(value.getType());
  if (type == value.getType())
    return value;
  Value &result = resharded[{value, type}];
  if (!result) {
    OpBuilder builder(value.getContext());
    builder.setInsertionPointAfterValue(value);
    result = ReshardOp::create(builder, value.getLoc(), type, value);
  }
  return result;
}

FactorAxes Sharder::chooseAxes(Operation *op, const ShardingRule &rule) const {
  FactorAxes chosen;
  llvm::SmallDenseSet<Axis, 8> taken;
  llvm::SmallDenseSet<char, 2> fixed;
  // A factor takes over as many of a dimension's axes as are still free.
  auto offer = [&](char factor, ArrayRef<Axis> offered) {
    Axes &axes = chosen[factor];
    if (fixed.contains(factor) || !startsWith(offered, axes))
      return;
    for (Axis axis : offered.drop_front(axes.size())) {
      if (!rule.allows(factor, mesh.getSize(axes) * mesh.getSize(axis)) ||
          (factor != rule.visited && !taken.insert(axis).second))
        return;
      axes.push_back(axis);
    }
  };

  // A rank's targets are a list, which no collective can move.
  for (auto [operand, term] : llvm::zip_equal(op->getOperands(), rule.operands))
    if (isa<TargetsType>(tensorType(operand).getElementType())) {
      Sharding sharding = Sharding::of(operand);
      for (auto [dim, axes] : llvm::zip_equal(term.dims, sharding.dims)) {
        offer(dim.factor, axes);
        fixed.insert(dim.factor);
      }
    }
  // Parameters go next: where two operands want one axis, weights stay put.
  for (bool parameters : {true, false}) {
    for (auto [operand, term] :
         llvm::zip_equal(op->getOperands(), rule.operands)) {
      if (isa<ParameterOp, UnpackOp>(operand.getDefiningOp()) != parameters)
        continue;
      Sharding sharding = Sharding::of(operand);
      for (auto [dim, axes] : llvm::zip_equal(term.dims, sharding.dims))
        offer(dim.factor, axes);
    }
  }
  for (auto [result, term] : llvm::zip_equal(op->getResults(), rule.results)) {
    Sharding sharding = Sharding::of(result);
    for (auto [dim, axes] : llvm::zip_equal(term.dims, sharding.dims))
      if (!chosen.contains(dim.factor))
        offer(dim.factor, axes);
  }
  return chosen;
}

void Sharder::shard(ShardingRuleOpInterface op) {
  ShardingRule rule = op.getShardingRule();
  FactorAxes axes = chooseAxes(op, rule);
  Axes passed = rule.isSum ? getCommonPartial(op->getOperands()) : Axes();
  auto shardingOf = [&](const ShardingRule::Term &term) {
    Sharding sharding = term.getSharding(axes);
    sharding.addPartial(passed);
    return sharding;
  };
  for (auto [use, term] : llvm::zip_equal(op->getOpOperands(), rule.operands))
    use.set(reshard(use.get(), shardingOf(term)));
  for (auto [result, term] : llvm::zip_equal(op->getResults(), rule.results))
    result.setType(shardingOf(term).applyTo(result.getType()));
}

Value Sharder::sum(OpBuilder &builder, Location loc, ArrayRef<Value> terms,
                   const Sharding &sharding) {
  auto addTo = [&](Value &total, Value term) {
    total =
        total ? AddOp::create(builder, loc, term.getType(), total, term) : term;
  };
  llvm::MapVector<Type, Value> alike;
  for (Value term : terms)
    addTo(alike[term.getType()], term);
  Value total;
  for (auto [type, subtotal] : alike)
    addTo(total, reshard(subtotal, sharding));
  return total;
}

} // namespace spcc::graph
