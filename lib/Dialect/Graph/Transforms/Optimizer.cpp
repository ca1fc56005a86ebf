#include "Optimizer.h"

#include "Sharder.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace spcc::graph {
namespace {

OpBuilder addProgram(ModuleOp module, StringRef name) {
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  auto program = ProgramOp::create(
      builder, NameLoc::get(builder.getStringAttr(name)), name);
  return OpBuilder::atBlockEnd(&program.getRegion().emplaceBlock());
}

FlatSymbolRefAttr refer(VariableOp variable) {
  return FlatSymbolRefAttr::get(variable.getSymNameAttr());
}

void clear(OpBuilder &builder, VariableOp variable) {
  ClearOp::create(builder, variable.getLoc(), refer(variable));
}

/// An output named for a variable, such as "gradient/model.norm.weight". For a
/// bucket, the name is just the prefix, and each member gets an output.
void outputState(OpBuilder &builder, VariableOp variable, Value value,
                 ArrayAttr members) {
  StringRef name = variable.getSymName();
  OutputOp::create(builder, variable.getLoc(),
                   members ? name.take_front(name.find('/') + 1) : name, value,
                   members);
}

Value read(OpBuilder &builder, VariableOp variable) {
  return ReadOp::create(builder, variable.getLoc(), variable.getType(),
                        variable.getSymName());
}

void assign(OpBuilder &builder, VariableOp from, VariableOp to) {
  Location loc = from.getLoc();
  Value value = read(builder, from);
  if (Sharding::of(value) != Sharding::of(to.getType())) {
    if (Type element = to.getType().getElementType(); !element.isF32())
      value =
          RoundOp::create(builder, loc, from.getType().clone(element), value);
    value = ReshardOp::create(builder, loc, to.getType(), value);
  }
  AssignOp::create(builder, loc, value, refer(to));
}

/// The finished sum in an accumulator.
Value takeTotal(OpBuilder &builder, Sharder &sharder, VariableOp variable,
                const Sharding &sharding) {
  Value sum = ReadOp::create(builder, variable.getLoc(), variable.getType(),
                             variable.getSymName(), /*consume=*/true);
  return sharder.reshard(sum, sharding);
}

/// A sharded gradient's squares are a partial sum and a replicated one's are
/// not, so each element counts once on any mesh.
Value buildNorm(OpBuilder &builder, Sharder &sharder, Location loc,
                ArrayRef<Value> gradients) {
  llvm::MapVector<Attribute, SmallVector<Value>> alike;
  for (Value gradient : gradients)
    alike[tensorType(gradient).getEncoding()].push_back(gradient);
  auto scalar = RankedTensorType::get({}, builder.getF32Type());
  SmallVector<Value> sums;
  for (auto &[sharding, group] : alike) {
    auto sum = SumSquaresOp::create(builder, loc, scalar, group);
    sharder.shard(sum);
    sums.push_back(sum);
  }
  return SqrtOp::create(builder, loc, scalar,
                        sharder.sum(builder, loc, sums, Sharding()));
}

void buildUpdate(ModuleOp module, MutableArrayRef<ParameterState> states,
                 ArrayRef<Total> totals) {
  OpBuilder builder = addProgram(module, sprun::programs::update);
  Location loc = builder.getBlock()->getParentOp()->getLoc();
  Sharder sharder(getMesh(module));
  Value loss;
  for (const Total &total : totals) {
    Value sum = takeTotal(builder, sharder, total.sum, Sharding());
    OutputOp::create(builder, loc, total.name, sum, /*members=*/nullptr);
    if (total.name == lossOutputName)
      loss = sum;
  }

  SmallVector<Value> gradients;
  for (ParameterState &state : states) {
    gradients.push_back(takeTotal(builder, sharder, state.gradient,
                                  Sharding::of(state.master.getType())));
    outputState(builder, state.gradient, gradients.back(),
                state.master.getMembersAttr());
  }
  Value norm = buildNorm(builder, sharder, loc, gradients);
  OutputOp::create(builder, loc, sprun::outputs::gradNorm, norm,
                   /*members=*/nullptr);

  Value settings = InputOp::create(
      builder, loc,
      RankedTensorType::get({optimizerSettings}, builder.getF32Type()),
      InputRole::Optimizer, /*window=*/nullptr, /*pad_token=*/nullptr);
  for (auto [state, gradient] : llvm::zip_equal(states, gradients)) {
    bool isGathered =
        Sharding::of(state.weight.getType()) != Sharding::of(gradient);
    AdamWOp::create(
        builder, state.master.getLoc(), /*weights=*/Type(), gradient, norm,
        settings, loss, refer(state.master), refer(state.firstMoment),
        refer(state.secondMoment),
        state.weight == state.master || isGathered ? nullptr
                                                   : refer(state.weight),
        state.master.getCheckpointAttr().isMatrix() ? builder.getUnitAttr()
                                                    : nullptr);
    if (isGathered)
      assign(builder, state.master, state.weight);
  }
}

} // namespace

ParameterState declareState(OpBuilder &builder, ParameterOp parameter,
                            ArrayRef<Axis> partial) {
  CheckpointAttr checkpoint = parameter.getCheckpoint();
  auto declare = [&](StringRef prefix, VariableKind kind, RankedTensorType type,
                     StringAttr group = {}) {
    return VariableOp::create(
        builder, NameLoc::get(checkpoint.getName()),
        (prefix + "/" + checkpoint.getKey().getValue()).str(), kind, type,
        CheckpointAttr(), group, /*frozen=*/false, /*members=*/nullptr);
  };
  RankedTensorType type = parameter.getType();
  Sharding stored = Sharding::of(type), summed = stored;
  if (AxesAttr axes = parameter.getStateAttr())
    llvm::append_range(stored.dims.back(), axes.getValue());
  RankedTensorType f32Type = stored.applyTo(type.clone(builder.getF32Type()));
  if (parameter.getScatters())
    summed = stored;
  summed.addPartial(partial);
  for (const Axes &axes : summed.dims)
    summed.removePartial(axes);

  ParameterState state;
  state.weight = declare(sprun::states::weight, VariableKind::Weight, type,
                         parameter.getGroupAttr());
  state.master = type == f32Type
                     ? state.weight
                     : declare("master", VariableKind::Master, f32Type);
  state.master.setCheckpointAttr(checkpoint);
  state.master.setMembersAttr(parameter.getMembersAttr());
  state.gradient = declare(sprun::states::gradient, VariableKind::Gradient,
                           summed.applyTo(f32Type), parameter.getGroupAttr());
  state.firstMoment =
      declare(sprun::states::firstMoment, VariableKind::Moment, f32Type);
  state.secondMoment =
      declare(sprun::states::secondMoment, VariableKind::Moment, f32Type);
  return state;
}

void buildOptimizerPrograms(ModuleOp module,
                            MutableArrayRef<ParameterState> states,
                            ArrayRef<Total> totals) {
  OpBuilder load = addProgram(module, sprun::programs::loadWeights);
  OpBuilder reset = addProgram(module, sprun::programs::resetOptimizer);
  OpBuilder begin = addProgram(module, sprun::programs::beginStep);
  for (const Total &total : totals)
    clear(begin, total.sum);
  for (ParameterState &state : states) {
    if (state.weight != state.master)
      assign(load, state.master, state.weight);
    for (VariableOp moment : {state.firstMoment, state.secondMoment}) {
      clear(reset, moment);
      // The output tells the runtime where the moment is, for checkpoints.
      outputState(reset, moment, read(reset, moment),
                  state.master.getMembersAttr());
    }
    clear(begin, state.gradient);
  }
  buildUpdate(module, states, totals);
}

void buildFreezeProgram(
    ModuleOp module,
    ArrayRef<std::pair<VariableOp, VariableOp>> mastersAndCopies) {
  OpBuilder builder = addProgram(module, sprun::programs::freezeWeights);
  for (auto [master, copy] : mastersAndCopies)
    assign(builder, master, copy);
}

} // namespace spcc::graph
