// Puts the programs together. Backward.cpp builds the backward pass, and
// Optimizer.cpp the variables and the programs that change them.

#include "Backward.h"
#include "Optimizer.h"
#include "Rewrites.h"
#include "spcc/Dialect/Graph/IR/Regions.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_DIFFERENTIATEPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

void accumulate(Value term, VariableOp variable, Sharder &sharder) {
  term = sharder.reshard(term, Sharding::of(variable.getType()));
  OpBuilder builder(term.getContext());
  builder.setInsertionPointAfterValue(term);
  AccumulateOp::create(builder, term.getLoc(), term, variable.getSymName());
}

void readParametersFromVariables(ProgramOp program,
                                 MutableArrayRef<VariableOp> weights) {
  auto parameters = listOps<ParameterOp>(program);
  for (auto [parameter, variable] : llvm::zip_equal(parameters, weights)) {
    OpBuilder builder(parameter);
    Value weight = ReadOp::create(builder, parameter.getLoc(),
                                  parameter.getType(), variable.getSymName());
    parameter.replaceAllUsesWith(weight);
    parameter.erase();
  }
}

void finishEvaluation(ProgramOp program, Sharder &sharder) {
  program.setSymName(sprun::programs::evaluate);
  program.walk([](DropoutOpInterface op) { op.turnOffDropout(); });
  program.walk([&](OutputOp output) {
    Value value = output.getValue();
    output.getValueMutable().set(
        sharder.reshard(value, Sharding::of(value).withoutPartial()));
  });
}

/// Erases the program's outputs, and returns the scalar ones.
llvm::MapVector<StringAttr, Value> takeScalars(ProgramOp program) {
  llvm::MapVector<StringAttr, Value> scalars;
  program.walk([&](OutputOp output) {
    if (tensorType(output.getValue()).getRank() == 0)
      scalars[output.getNameAttr()] = output.getValue();
    output.erase();
  });
  return scalars;
}

/// Declares the variables of frozen parameters, which are null in `weights`.
/// One that has the name of a trained parameter is a copy of that, as DPO's
/// reference is. Any other is loaded from the checkpoint.
LogicalResult declareFrozen(OpBuilder &builder, ProgramOp program,
                            MutableArrayRef<ParameterState> states,
                            MutableArrayRef<VariableOp> weights) {
  DenseMap<StringAttr, ParameterState> trained;
  for (ParameterState &state : states)
    trained[state.master.getCheckpointAttr().getKey()] = state;
  DenseMap<StringAttr, VariableOp> declared;
  SmallVector<std::pair<VariableOp, VariableOp>> copies;
  auto rename = [&](StringAttr text) {
    return text ? builder.getStringAttr("frozen/" + text.getValue()) : text;
  };
  for (auto [parameter, weight] :
       llvm::zip_equal(listOps<ParameterOp>(program), weights)) {
    if (weight)
      continue;
    CheckpointAttr checkpoint = parameter.getCheckpoint();
    ParameterState twin = trained.lookup(checkpoint.getKey());
    VariableOp &variable = declared[checkpoint.getKey()];
    if (VariableOp other = variable ? variable : twin.weight;
        other && other.getType() != parameter.getType())
      return parameter.emitOpError("must have the type and axes of the other "
                                   "parameter of its name");
    if (!variable) {
      variable = VariableOp::create(
          builder, NameLoc::get(checkpoint.getName()),
          rename(checkpoint.getKey()).getValue(), VariableKind::Weight,
          parameter.getType(), twin.master ? nullptr : checkpoint,
          rename(parameter.getGroupAttr()), /*frozen=*/!twin.master,
          twin.master ? nullptr : parameter.getMembersAttr());
      if (twin.master)
        copies.emplace_back(twin.master, variable);
    }
    weight = variable;
  }
  if (!copies.empty())
    buildFreezeProgram(program->getParentOfType<ModuleOp>(), copies);
  return success();
}

/// Adds to `sums` the counts of the trained model's choices, for each size of a
/// layer. DPO's reference has no gradient ops, and so is left out.
void countChoices(ProgramOp program, Sharder &sharder,
                  llvm::MapVector<StringAttr, Value> &sums) {
  llvm::MapVector<int64_t, SmallVector<ExpertsGradOp>> layersBySize;
  auto gradients = listOps<ExpertsGradOp>(program);
  for (ExpertsGradOp op : llvm::reverse(gradients))
    layersBySize[tensorType(op.getDown()).getDimSize(0)].push_back(op);
  auto builder = OpBuilder::atBlockEnd(program.getBody());
  for (auto &[experts, layers] : layersBySize) {
    int64_t own =
        getLocalShape(layers.front().getDown().getType(), getMesh(program))[0];
    auto count = CountByLayerOp::create(
        builder, NameLoc::get(builder.getStringAttr("expert_counts")),
        RankedTensorType::get({std::ssize(layers), experts / own, own},
                              builder.getF32Type()),
        llvm::map_to_vector(
            layers, [](ExpertsGradOp op) -> Value { return op.getChoices(); }));
    sharder.shard(count);
    sums[builder.getStringAttr(sprun::outputs::expertCounts + Twine(experts))] =
        count;
  }
}

LogicalResult differentiate(ModuleOp module, ProgramOp forward) {
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  auto training = cast<ProgramOp>(builder.clone(*forward));
  training.setSymName(sprun::programs::microBatch);
  OpenRegions openForward(forward), openTraining(training);
  llvm::MapVector<StringAttr, Value> scalars = takeScalars(training);
  Value &loss = scalars[builder.getStringAttr(lossOutputName)];
  if (!loss)
    return emitError(forward.getLoc(),
                     "@forward must have a scalar output named \"loss\"");

  Sharder sharder(getMesh(module));
  Backward backward(training, loss, sharder);
  if (failed(backward.build()))
    return failure();
  for (auto &[name, value] : scalars)
    value = backward.getScalar(value);

  builder.setInsertionPoint(forward);
  SmallVector<ParameterState> states;
  SmallVector<VariableOp> weights;
  for (auto parameter : listOps<ParameterOp>(training)) {
    weights.emplace_back();
    if (parameter.getFrozen())
      continue;
    SmallVector<Value> terms = backward.getTerms(parameter);
    states.push_back(declareState(builder, parameter, getCommonPartial(terms)));
    weights.back() = states.back().weight;
    for (Value term : terms)
      accumulate(term, states.back().gradient, sharder);
  }
  if (states.empty())
    return emitError(forward.getLoc(), "@forward has no parameter to train");
  if (backward.isEmpty())
    return emitError(loss.getLoc(), "the loss depends on no parameter, so "
                                    "nothing gets a gradient");
  if (failed(declareFrozen(builder, training, states, weights)))
    return failure();
  countChoices(training, sharder, scalars);
  SmallVector<Total> totals;
  for (auto [name, value] : scalars) {
    std::string symbol = (name == lossOutputName ? "" : "total/") + name.str();
    totals.push_back(
        {name, VariableOp::create(builder, value.getLoc(), symbol,
                                  VariableKind::Gradient, tensorType(value),
                                  CheckpointAttr(), StringAttr(),
                                  /*frozen=*/false, ArrayAttr())});
    accumulate(value, totals.back().sum, sharder);
  }
  buildOptimizerPrograms(module, states, totals);

  finishEvaluation(forward, sharder);
  for (ProgramOp program : {forward, training}) {
    readParametersFromVariables(program, weights);
    eraseDeadOps(program);
  }
  return success();
}

struct Differentiate : impl::DifferentiatePassBase<Differentiate> {
  void runOnOperation() override {
    ProgramOp forward = getForwardProgram(getOperation());
    if (forward && failed(differentiate(getOperation(), forward)))
      signalPassFailure();
  }
};

} // namespace
} // namespace spcc::graph
