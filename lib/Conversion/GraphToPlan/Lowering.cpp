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

Lowering::Lowering(ModuleOp module, const LoweringRules &rules,
                   sprun::Target target, BufferizePassOptions options)
    : Emitter(module, target), rules(rules), options(std::move(options)) {
  declareVariables(module);
}

LogicalResult Lowering::prepare(graph::ProgramOp program) {
  WalkResult result = program.getBody()->walk([&](Operation *op) -> WalkResult {
    if (isa<graph::FusedOp, graph::MapOp>(op->getParentOp()))
      return success();
    TypeID type = op->getName().getTypeID();
    if (!rules.rules.contains(type) && !isa<graph::YieldOp>(op))
      return op->emitOpError("has no kernel; an earlier stage must remove it");
    auto found = rules.preparations.find(type);
    return found == rules.preparations.end() ? success()
                                             : found->second(op, *this);
  });
  return failure(result.wasInterrupted());
}

void Lowering::lowerProgram(graph::ProgramOp program) {
  setLocation(program.getLoc());
  beginProgram(program.getSymNameAttr());
  for (Operation &op : *program.getBody())
    lower(&op);
}

void Lowering::lower(Operation *op) {
  setLocation(op->getLoc());
  rules.rules.at(op->getName().getTypeID())(op, *this);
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
    View all = first.getOnHost()
                   ? persistentOnHost(total)
                   : persistent(first.getType().getElementType(), total,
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
  if (auto found = shapes.find(value); found != shapes.end())
    return found->second;
  return Shape(graph::getLocalShape(value.getType(), getMesh()));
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
  if (std::optional<View> assigned = findVariableFor(result))
    return *assigned;
  if (!reserved.contains(result) && neighbours.contains(result))
    reserveSideBySide(neighbours.at(result));
  if (auto found = reserved.find(result); found != reserved.end())
    return bind(result, found->second);
  return bind(result, temporary(graph::tensorType(result).getElementType(),
                                localShape(result)));
}

View Lowering::allocateOver(Value result, Value operand) {
  if (!mayOverwrite(operand) || neighbours.contains(result) ||
      reserved.contains(result))
    return allocate(result);
  return bind(result, view(operand));
}

void Lowering::pin(Value value, const View &view) {
  views[value] = reserved[value] = view;
  shapes[value] = view.shape;
}

void Lowering::reset(Value value, const Shape &shape) {
  views.erase(value);
  reserved.erase(value);
  shapes[value] = shape;
}

void Lowering::reserveSideBySide(ValueRange values) {
  auto featuresOf = [&](Value value) {
    return Shape(ArrayRef(localShape(value)).drop_front(graph::tokenDims));
  };
  Shape shape = localShape(values.front());
  shape.truncate(graph::tokenDims);
  shape.push_back(0);
  for (Value value : values)
    shape.back() += ShapedType::getNumElements(featuresOf(value));
  View next =
      temporary(graph::tensorType(values.front()).getElementType(), shape);
  for (Value value : values) {
    Shape features = featuresOf(value);
    reserved[value] = next.unflatten(graph::tokenDims, features);
    next.offset += ShapedType::getNumElements(features);
  }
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

View Lowering::derive(Value value, function_ref<View()> build) {
  return deriveAll(value, [&] { return SmallVector<View, 2>{build()}; })[0];
}

ArrayRef<View> Lowering::deriveAll(Value value,
                                   function_ref<SmallVector<View, 2>()> build) {
  if (!derived.contains(value))
    derived.try_emplace(value, build());
  return derived.at(value);
}

} // namespace spcc::lowering
