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
        parameter(op.getCheckpointAttr(), view, op.getType(), op.getFrozen());
      all.offset += sizeOf(op);
    }
  }
}

void Lowering::alias(Value value, const View &view) {
  shared.insert(value);
  bind(value, view);
}

View Lowering::bind(Value value, const View &view) {
  return views[value] = view;
}

View Lowering::allocate(Value result) {
  if (!reserved.contains(result) && neighbours.contains(result))
    allocateSideBySide(neighbours.at(result));
  if (auto found = reserved.find(result); found != reserved.end())
    return bind(result, found->second);
  return bind(result, temporary(graph::tensorType(result).getElementType(),
                                localShape(result)));
}

View Lowering::allocateOver(Value result, Value operand) {
  if (!operand.hasOneUse() || shared.contains(operand) ||
      neighbours.contains(result))
    return allocate(result);
  return bind(result, view(operand));
}

View Lowering::allocateSideBySide(ValueRange values) {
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
  if (result.hasOneUse())
    if (auto user = dyn_cast<graph::AccumulateOp>(*result.user_begin()))
      return variable(user.getVariable());
  View zeros = allocate(result);
  zero(zeros);
  return zeros;
}

View Lowering::derive(Value value, function_ref<View()> build) {
  View &view = derived[value];
  if (!view.buffer)
    view = build();
  return view;
}

} // namespace spcc::lowering
