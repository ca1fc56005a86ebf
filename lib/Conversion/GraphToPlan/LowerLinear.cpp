// Linear layers and their gradients, in the activations' precision.

#include "Linear.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

/// A weight, or its gradient, as [out, in] for a layer that reads `input`.
View weightMatrix(const View &weight, Value input) {
  return weight.matrix(weight.shape.size() + tokenDims -
                       tensorType(input).getRank());
}

/// The rows of a micro-batch that a GEMM over `activation` has, if the runtime
/// may skip the empty ones. A tile counts as one row.
std::optional<int64_t> countSkippableRows(Lowering &l, Value activation) {
  int64_t rows = l.localShape(activation)[rowDim];
  if (rows == 1 || !l.mayZeroEmptyRows || isInterleaved(activation))
    return std::nullopt;
  return rows;
}

void lowerLinear(LinearOp op, Lowering &l) {
  View weights = joinWeights(l, op.getWeights(), op.getInput());
  for (Value output : op.getOutputs())
    l.allocate(output);
  l.launch<kernels::Matmul>({.a = l.view(op.getInput()).tokens(),
                             .b = weights.transposed(),
                             .c = joinFeatures(l, op.getOutputs()),
                             .rowsInM = countSkippableRows(l, op.getInput())});
}

void lowerLinearInputGrad(LinearInputGradOp op, Lowering &l) {
  l.launch<kernels::Matmul>({.a = joinFeatures(l, op.getGradients()),
                             .b = joinWeights(l, op.getWeights(), op),
                             .c = l.allocate(op).tokens(),
                             .rowsInM = countSkippableRows(l, op)});
}

void lowerLinearWeightGrad(LinearWeightGradOp op, Lowering &l) {
  View gradients = joinFeatures(l, op.getGradients()).transposed();
  forEachWeightSum(l, op.getOutputs(), op.getInput(),
                   [&](const View &sum, int64_t start) {
                     l.launch<kernels::Matmul>(
                          {.a = gradients.slice(0, start, sum.shape[0]),
                           .b = l.view(op.getInput()).tokens(),
                           .c = sum,
                           .accumulate = true,
                           .rowsInK = countSkippableRows(l, op.getInput())})
                         .setDeferrable(true);
                   });
}

} // namespace

View joinWeights(Lowering &l, ValueRange weights, Value input) {
  auto asMatrix = [&](Value weight) {
    return weightMatrix(l.view(weight), input);
  };
  return l.join(llvm::map_to_vector<4>(weights, asMatrix), 0);
}

View joinFeatures(Lowering &l, ValueRange values) {
  auto asMatrix = [&](Value value) { return l.view(value).tokens(); };
  return l.join(llvm::map_to_vector<4>(values, asMatrix), 1);
}

void forEachWeightSum(Lowering &l, ValueRange sums, Value input,
                      function_ref<void(const View &, int64_t)> add) {
  SmallVector<View, 4> runs;
  for (Value output : sums) {
    View sum = weightMatrix(l.accumulator(output), input);
    if (!runs.empty() && runs.back().isFollowedBy(sum, 0))
      runs.back().shape[0] += sum.shape[0];
    else
      runs.push_back(sum);
  }
  int64_t start = 0;
  for (const View &run : runs)
    add(run, std::exchange(start, start + run.shape[0]));
}

void addLinearRules(LoweringRules &rules) {
  rules.addPreparation(placeOutputs<LinearOp>);
  rules.add(lowerLinear);
  rules.addPreparation(placeGradients<LinearInputGradOp>);
  rules.add(lowerLinearInputGrad);
  rules.add(lowerLinearWeightGrad);
}

} // namespace spcc::lowering
