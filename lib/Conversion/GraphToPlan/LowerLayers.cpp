// The ops that treat each token alone, and their gradients.

#include "AllToAll.h"
#include "schema/Dropout.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

/// A weight, or its gradient, as [out, in] for a layer that reads `input`.
View weightMatrix(const View &weight, Value input) {
  return weight.matrix(weight.shape.size() + tokenDims -
                       tensorType(input).getRank());
}

View joinWeights(Lowering &l, ValueRange weights, Value input) {
  return l.join(llvm::map_to_vector<4>(weights,
                                       [&](Value weight) {
                                         return weightMatrix(l.view(weight),
                                                             input);
                                       }),
                0);
}

View joinFeatures(Lowering &l, ValueRange values) {
  return l.join(
      llvm::map_to_vector<4>(
          values, [&](Value value) { return l.view(value).tokens(); }),
      1);
}

/// Lets the runtime skip the empty rows of a micro-batch, where the GEMM's
/// dimension `name` holds the tokens of `activation`. A tile counts as one row.
SmallVector<Scalar, 1> markRows(Lowering &l, StringRef name, Value activation) {
  int64_t rows = l.localShape(activation)[rowDim];
  if (rows == 1 || !l.mayZeroEmptyRows || l.interleaved.contains(activation))
    return {};
  return {{name, rows}};
}

void lowerLinear(LinearOp op, Lowering &l) {
  View weights = joinWeights(l, op.getWeights(), op.getInput());
  View outputs = l.allocateSideBySide(op.getOutputs());
  for (Value output : op.getOutputs())
    l.allocate(output);
  l.matmul(l.view(op.getInput()).tokens(), weights.transposed(), outputs,
           /*accumulate=*/false, markRows(l, "rows_in_m", op.getInput()));
}

void placeLinearInputGrad(LinearInputGradOp op, Lowering &l) {
  l.requestSideBySide(op.getGradients());
}

void lowerLinearInputGrad(LinearInputGradOp op, Lowering &l) {
  View gradients = joinFeatures(l, op.getGradients());
  View weights = joinWeights(l, op.getWeights(), op);
  l.matmul(gradients, weights, l.allocate(op).tokens(), /*accumulate=*/false,
           markRows(l, "rows_in_m", op));
}

void lowerLinearWeightGrad(LinearWeightGradOp op, Lowering &l) {
  View gradients = joinFeatures(l, op.getGradients()).transposed();
  // One GEMM for each run of accumulators that follow each other in memory.
  SmallVector<View, 4> runs;
  for (Value output : op.getOutputs()) {
    View sum = weightMatrix(l.accumulator(output), op.getInput());
    if (!runs.empty() && runs.back().isFollowedBy(sum, 0))
      runs.back().shape[0] += sum.shape[0];
    else
      runs.push_back(sum);
  }
  int64_t start = 0;
  for (const View &run : runs) {
    l.matmul(gradients.slice(0, start, run.shape[0]),
             l.view(op.getInput()).tokens(), run, /*accumulate=*/true,
             markRows(l, "rows_in_k", op.getInput()));
    start += run.shape[0];
  }
}

void lowerAdd(AddOp op, Lowering &l) {
  size_t split = std::min(tokenDims, tensorType(op).getRank());
  l.launch("add",
           {{"a", l.view(op.getLhs()).matrix(split)},
            {"b", l.view(op.getRhs()).matrix(split)}},
           {{"sum", l.allocateOver(op, op.getRhs()).matrix(split)}});
}

void lowerAddBias(AddBiasOp op, Lowering &l) {
  l.launch("add_bias",
           {{"x", l.view(op.getInput()).tokens()},
            {"bias", l.view(op.getBias()).flat()}},
           {{"y", l.allocateOver(op, op.getInput()).tokens()}});
}

void lowerBiasGrad(BiasGradOp op, Lowering &l) {
  l.launch("sum_rows", {{"x", l.view(op.getGradient()).tokens()}},
           {{"sum", l.accumulator(op).flat()}});
}

/// [tokens, vectors, width], for ops on each token's last dimension.
View vectors(const View &view) {
  return view.flatten(tokenDims, view.shape.size() - 1).flatten(0, tokenDims);
}

/// With a bias, it is a layer norm.
template <typename OpType>
void launchNorm(OpType op, Lowering &l, Value bias, Arguments reads,
                Arguments writes) {
  reads.emplace_back("weight", l.view(op.getWeight()));
  if (bias)
    reads.emplace_back("bias", l.view(bias));
  writes.emplace_back("y", vectors(l.allocate(op.getResult())));
  l.launch(bias ? "layer_norm" : "rms_norm", reads, writes,
           {{"epsilon", op.getEpsilon().convertToDouble()}});
}

void lowerRmsNorm(RmsNormOp op, Lowering &l) {
  launchNorm(op, l, Value(), {{"x", vectors(l.view(op.getInput()))}}, {});
}

void lowerLayerNorm(LayerNormOp op, Lowering &l) {
  launchNorm(op, l, op.getBias(), {{"x", vectors(l.view(op.getInput()))}}, {});
}

void lowerAddNorm(AddNormOp op, Lowering &l) {
  launchNorm(op, l, op.getBias(),
             {{"x", vectors(l.view(op.getLhs()))},
              {"residual", vectors(l.view(op.getRhs()))}},
             {{"sum", vectors(l.allocateOver(op.getSum(), op.getRhs()))}});
}

void lowerNormGrad(NormGradOp op, Lowering &l) {
  Arguments reads = {{"x", vectors(l.view(op.getInput()))},
                     {"weight", l.view(op.getWeight())},
                     {"dy", vectors(l.view(op.getGradient()))}};
  if (op.getResidual())
    reads.emplace_back("residual", vectors(l.view(op.getResidual())));
  l.launch(
      op.getCentred() ? "layer_norm_grad" : "rms_norm_grad", reads,
      {{"dx", vectors(l.allocateOver(op.getInputGrad(), op.getGradient()))},
       {"dweight", l.accumulator(op.getWeightGrad())}},
      {{"epsilon", op.getEpsilon().convertToDouble()}});
}

void lowerActivation(ActivationOp op, Lowering &l) {
  l.launch("activation", {{"x", l.view(op.getInput()).tokens()}},
           {{"y", l.allocateOver(op, op.getInput()).tokens()}},
           {{"function", llvm::to_underlying(op.getFunction())}});
}

void lowerActivationGrad(ActivationGradOp op, Lowering &l) {
  l.launch("activation_grad",
           {{"x", l.view(op.getInput()).tokens()},
            {"dy", l.view(op.getGradient()).tokens()}},
           {{"dx", l.allocateOver(op, op.getGradient()).tokens()}},
           {{"function", llvm::to_underlying(op.getFunction())}});
}

void lowerScale(ScaleOp op, Lowering &l) {
  l.launch("scale", {{"x", l.view(op.getInput()).tokens()}},
           {{"y", l.allocateOver(op, op.getInput()).tokens()}},
           {{"factor", op.getFactor().convertToDouble()}});
}

void lowerDropout(DropoutOp op, Lowering &l) {
  auto salt = static_cast<int32_t>(sprun::scramble(op.getSalt()));
  l.launch("dropout",
           {{"x", l.view(op.getInput()).tokens()},
            {"noise", l.view(op.getNoise()).flat()},
            {"salts", l.constant(ArrayRef(salt))}},
           {{"y", l.allocateOver(op, op.getInput()).tokens()}},
           {{"dropout", op.getDropout().convertToDouble()}});
}

void lowerRotaryTable(RotaryTableOp op, Lowering &l) {
  l.launch("rotary_table",
           {{"positions", l.view(op.getPositions()).flat()},
            {"frequencies", l.constant(op.getFrequenciesAttr())}},
           {{"table", l.allocate(op).tokens()}});
}

void lowerRope(RopeOp op, Lowering &l) {
  if (isDoneByAllToAll(op, l))
    return;
  l.rope(vectors(l.view(op.getInput())).flatten(1, 1),
         vectors(l.allocateOver(op, op.getInput())).flatten(1, 1),
         l.view(op.getTable()), op.getInverse());
}

void lowerSwiGlu(SwiGluOp op, Lowering &l) {
  l.launch("swiglu",
           {{"gate", l.view(op.getGate()).tokens()},
            {"up", l.view(op.getUp()).tokens()}},
           {{"y", l.allocate(op).tokens()}});
}

void lowerSwiGluGrad(SwiGluGradOp op, Lowering &l) {
  l.launch("swiglu_grad",
           {{"gate", l.view(op.getGate()).tokens()},
            {"up", l.view(op.getUp()).tokens()},
            {"dy", l.view(op.getGradient()).tokens()}},
           {{"dgate", l.allocate(op.getGateGrad()).tokens()},
            {"dup", l.allocate(op.getUpGrad()).tokens()}});
}

} // namespace

void addLayerRules(LoweringRules &rules) {
  rules.add(lowerLinear);
  rules.addPlacement(placeLinearInputGrad);
  rules.add(lowerLinearInputGrad);
  rules.add(lowerLinearWeightGrad);
  rules.add(lowerAdd);
  rules.add(lowerAddBias);
  rules.add(lowerBiasGrad);
  rules.add(lowerRmsNorm);
  rules.add(lowerLayerNorm);
  rules.add(lowerAddNorm);
  rules.add(lowerNormGrad);
  rules.add(lowerActivation);
  rules.add(lowerActivationGrad);
  rules.add(lowerScale);
  rules.add(lowerDropout);
  rules.add(lowerRotaryTable);
  rules.add(lowerRope);
  rules.add(lowerSwiGlu);
  rules.add(lowerSwiGluGrad);
}

} // namespace spcc::lowering
