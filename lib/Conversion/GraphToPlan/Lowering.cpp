#include "Lowering.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace spcc::lowering {

static plan::BufferKind getBufferKind(graph::VariableKind kind) {
  switch (kind) {
  case graph::VariableKind::Weight:
    return plan::BufferKind::Parameters;
  case graph::VariableKind::Gradient:
    return plan::BufferKind::Gradients;
  case graph::VariableKind::Master:
  case graph::VariableKind::Moment:
    return plan::BufferKind::Optimizer;
  }
  llvm_unreachable("unknown variable kind");
}

Lowering::Lowering(ModuleOp module, sprun::Target target, int64_t lossTile)
    : Emitter(module, target), lossTile(lossTile) {
  declareVariables(module);
}

void Lowering::declareVariables(ModuleOp module) {
  llvm::MapVector<std::pair<Attribute, Attribute>,
                  SmallVector<graph::VariableOp>>
      groups;
  for (auto op : module.getOps<graph::VariableOp>())
    groups[{op.getKindAttr(),
            op.getGroup() ? op.getGroupAttr() : op.getSymNameAttr()}]
        .push_back(op);

  auto sizeOf = [&](graph::VariableOp op) {
    return ShapedType::getNumElements(
        graph::getLocalShape(op.getType(), getMesh()));
  };
  for (auto &[key, members] : groups) {
    int64_t total = 0;
    for (graph::VariableOp op : members)
      total += sizeOf(op);
    graph::VariableOp first = members.front();
    setLocation(first.getLoc());
    View all = persistent(first.getType().getElementType(), total,
                          getBufferKind(first.getKind()));
    for (graph::VariableOp op : members) {
      View view =
          all.unflatten(0, graph::getLocalShape(op.getType(), getMesh()));
      variables[op.getSymName()] = view;
      if (op.getCheckpoint())
        forEachMember(
            op.getType(), op.getMembersAttr(),
            [&](graph::CheckpointAttr member, RankedTensorType type, Cut cut) {
              parameter(member ? member : op.getCheckpointAttr(), view, type,
                        op.getFrozen(), cut);
            });
      all.offset += sizeOf(op);
    }
  }
}

Shape Lowering::localShape(Value value) const {
  Shape shape(graph::getLocalShape(value.getType(), getMesh()));
  if (tile.own.contains(value) || tile.sliced.contains(value)) {
    shape[graph::rowDim] = 1;
    shape[graph::sequenceDim] = tile.count;
  }
  return shape;
}

View Lowering::view(Value value) const {
  const View &whole = views.at(value);
  if (!tile.sliced.contains(value))
    return whole;
  return whole.flatten(0, graph::tokenDims)
      .slice(0, tile.start, tile.count)
      .flatten(0, 0);
}

void Lowering::alias(Value value, const View &view) {
  shared.insert(value);
  bind(value, view);
}

View Lowering::bind(Value value, const View &view) {
  return views[value] = view;
}

std::optional<View> Lowering::findVariableFor(Value value) const {
  auto assign = value.hasOneUse()
                    ? dyn_cast<graph::AssignOp>(*value.user_begin())
                    : nullptr;
  if (!assign || variable(assign.getVariable()).element !=
                     graph::tensorType(value).getElementType())
    return std::nullopt;
  return variable(assign.getVariable());
}

View Lowering::allocate(Value result) {
  if (tile.sliced.contains(result))
    return view(result);
  if (std::optional<View> assigned = findVariableFor(result))
    return *assigned;
  if (!reserved.contains(result) && neighbours.contains(result))
    allocateSideBySide(neighbours.at(result));
  if (auto found = reserved.find(result); found != reserved.end())
    return bind(result, found->second);
  return bind(result, temporary(graph::tensorType(result).getElementType(),
                                localShape(result)));
}

View Lowering::allocateOver(Value result, Value operand) {
  if (!mayOverwrite(operand) || neighbours.contains(result))
    return allocate(result);
  return bind(result, view(operand));
}

View Lowering::allocateSideBySide(ValueRange values) {
  if (tile.sliced.contains(values.front()))
    return view(values.front()).tokens();
  auto featuresOf = [&](Value value) {
    return Shape(ArrayRef(localShape(value)).drop_front(graph::tokenDims));
  };
  Shape shape = localShape(values.front());
  shape.truncate(graph::tokenDims);
  shape.push_back(0);
  for (Value value : values)
    shape.back() += ShapedType::getNumElements(featuresOf(value));
  View all =
      temporary(graph::tensorType(values.front()).getElementType(), shape);
  View next = all;
  for (Value value : values) {
    Shape features = featuresOf(value);
    reserved[value] = next.unflatten(graph::tokenDims, features);
    next.offset += ShapedType::getNumElements(features);
  }
  return all.tokens();
}

void Lowering::requestSideBySide(ValueRange values) {
  if (values.size() > 1 && llvm::none_of(values, [&](Value value) {
        return neighbours.contains(value);
      }))
    for (Value value : values)
      neighbours[value] = values;
}

View Lowering::accumulator(Value result) {
  if (hasView(result))
    return view(result);
  if (result.hasOneUse()) {
    OpOperand &use = *result.use_begin();
    if (auto user = dyn_cast<graph::AccumulateOp>(use.getOwner()))
      return variable(user.getVariable());
    if (auto user = dyn_cast<graph::PackOp>(use.getOwner()))
      return findMember(accumulator(user),
                        user.getOffsets()[use.getOperandNumber()],
                        localShape(result));
  }
  View zeros = allocate(result);
  zero(zeros);
  return zeros;
}

void Lowering::forEachTile(ArrayRef<Operation *> ops, int64_t size,
                           function_ref<void()> lower) {
  DenseSet<Operation *> members(llvm::from_range, ops);
  Tile next;
  int64_t tokens = 0;
  auto sort = [&](Value value, const graph::ShardingRule::Term &term) {
    if (term.dims.empty() || term.dims.front().factor != 'b')
      return;
    Shape shape = localShape(value);
    tokens = shape[graph::rowDim] * shape[graph::sequenceDim];
    bool isOwn = members.contains(value.getDefiningOp()) &&
                 llvm::all_of(value.getUsers(), [&](Operation *user) {
                   return members.contains(user);
                 });
    if (!isOwn && !hasView(value))
      allocate(value);
    (isOwn ? next.own : next.sliced).insert(value);
  };
  for (Operation *op : ops) {
    graph::ShardingRule rule =
        cast<graph::ShardingRuleOpInterface>(op).getShardingRule();
    for (auto [operand, term] :
         llvm::zip_equal(op->getOperands(), rule.operands))
      sort(operand, term);
    for (auto [result, term] : llvm::zip_equal(op->getResults(), rule.results))
      sort(result, term);
  }
  for (tile = std::move(next); tile.start < tokens; tile.start += size) {
    tile.count = std::min(size, tokens - tile.start);
    for (Value value : tile.own)
      reserved.erase(value);
    lower();
  }
  tile = {};
}

int64_t Lowering::countChunks(int64_t things) const {
  int64_t count = chunks;
  while (things % count != 0)
    --count;
  return count;
}

View Lowering::derive(Value value, function_ref<View()> build) {
  View &view = derived[value];
  if (!view.buffer)
    view = build();
  return view;
}

} // namespace spcc::lowering
