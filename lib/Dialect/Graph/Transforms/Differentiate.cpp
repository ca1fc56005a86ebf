// Replaces @forward with the programs that the runtime calls, and its
// parameters with variables:
//
//   @evaluate      the forward pass
//   @micro_batch   forward and backward; adds to the gradients and the loss
//   @update        finishes those sums, clips, and takes an AdamW step
//
// and three small ones that prepare the variables. No collective exists yet. A
// gradient stays a partial sum in its accumulator, so the ranks add theirs up
// once a step, not once a micro-batch.

#include "Backward.h"
#include "Optimizer.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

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
                                 MutableArrayRef<ParameterState> states) {
  auto parameters = llvm::to_vector(program.getOps<ParameterOp>());
  for (auto [parameter, state] : llvm::zip_equal(parameters, states)) {
    OpBuilder builder(parameter);
    Value weight =
        ReadOp::create(builder, parameter.getLoc(), parameter.getType(),
                       state.weight.getSymName());
    parameter.replaceAllUsesWith(weight);
    parameter.erase();
  }
}

void eraseDeadOps(ProgramOp program) {
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(*program.getBody())))
    if (isOpTriviallyDead(&op))
      op.erase();
}

void finishEvaluation(ProgramOp program, Sharder &sharder) {
  program.setSymName("evaluate");
  program.walk([&](OutputOp output) {
    Value value = output.getValue();
    output.getValueMutable().set(
        sharder.reshard(value, Sharding::of(value).withoutPartial()));
  });
}

/// Erases the program's outputs, and returns the loss.
Value takeLoss(ProgramOp program) {
  Value loss;
  program.walk([&](OutputOp output) {
    if (output.getName() == lossOutputName &&
        tensorType(output.getValue()).getRank() == 0)
      loss = output.getValue();
    output.erase();
  });
  return loss;
}

LogicalResult differentiate(ModuleOp module, ProgramOp forward) {
  auto builder = OpBuilder::atBlockEnd(module.getBody());
  auto training = cast<ProgramOp>(builder.clone(*forward));
  training.setSymName("micro_batch");
  Value loss = takeLoss(training);
  if (!loss)
    return emitError(forward.getLoc(),
                     "@forward must have a scalar output named \"loss\"");

  Sharder sharder(getMesh(module));
  Backward backward(loss, sharder);
  if (failed(backward.build()))
    return failure();
  loss = backward.getLoss();

  builder.setInsertionPoint(forward);
  SmallVector<ParameterState> states;
  for (auto parameter : training.getOps<ParameterOp>()) {
    SmallVector<Value> terms = backward.getTerms(parameter);
    states.push_back(declareState(builder, parameter, getCommonPartial(terms)));
    for (Value term : terms)
      accumulate(term, states.back().gradient, sharder);
  }
  auto lossSum =
      VariableOp::create(builder, loss.getLoc(), "loss", VariableKind::Gradient,
                         tensorType(loss), CheckpointAttr(), StringAttr());
  accumulate(loss, lossSum, sharder);
  buildOptimizerPrograms(module, states, lossSum);

  finishEvaluation(forward, sharder);
  for (ProgramOp program : {forward, training}) {
    readParametersFromVariables(program, states);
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
