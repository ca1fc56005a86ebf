// The ops that treat each token alone, and their gradients.

#include "Lowering.h"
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

/// The rows of a micro-batch that a GEMM over `activation` has, if the runtime
/// may skip the empty ones. A tile counts as one row.
std::optional<int64_t> countSkippableRows(Lowering &l, Value activation) {
  int64_t rows = l.localShape(activation)[rowDim];
  if (rows == 1 || !l.mayZeroEmptyRows || isInterleaved(activation))
    return std::nullopt;
  return rows;
}

LogicalResult placeLinear(LinearOp op, Lowering &l) {
  l.requestSideBySide(op.getOutputs());
  return success();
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

LogicalResult placeLinearInputGrad(LinearInputGradOp op, Lowering &l) {
  l.requestSideBySide(op.getGradients());
  return success();
}

void lowerLinearInputGrad(LinearInputGradOp op, Lowering &l) {
  l.launch<kernels::Matmul>({.a = joinFeatures(l, op.getGradients()),
                             .b = joinWeights(l, op.getWeights(), op),
                             .c = l.allocate(op).tokens(),
                             .rowsInM = countSkippableRows(l, op)});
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
    plan::LaunchOp matmul = l.launch<kernels::Matmul>(
        {.a = gradients.slice(0, start, run.shape[0]),
         .b = l.view(op.getInput()).tokens(),
         .c = run,
         .accumulate = true,
         .rowsInK = countSkippableRows(l, op.getInput())});
    matmul.setDeferrable(true);
    start += run.shape[0];
  }
}

void lowerAdd(AddOp op, Lowering &l) {
  size_t split = std::min(tokenDims, tensorType(op).getRank());
  l.launch<kernels::Add>(
      {.a = l.view(op.getLhs()).matrix(split),
       .b = l.view(op.getRhs()).matrix(split),
       .sum = l.allocateOver(op, op.getRhs()).matrix(split)});
}

void lowerAddBias(AddBiasOp op, Lowering &l) {
  l.launch<kernels::AddBias>({.x = l.view(op.getInput()).tokens(),
                              .bias = l.view(op.getBias()).flat(),
                              .y = l.allocateOver(op, op.getInput()).tokens()});
}

void lowerBiasGrad(BiasGradOp op, Lowering &l) {
  l.launch<kernels::SumRows>({.x = l.view(op.getGradient()).tokens(),
                              .sum = l.accumulator(op).flat()});
}

/// [tokens, vectors, width], for ops on each token's last dimension.
View vectors(const View &view) {
  if (!view)
    return view;
  return view.flatten(tokenDims, view.shape.size() - 1).flatten(0, tokenDims);
}

/// A norm of zeros is NaN if its epsilon is 0 in f32.
template <typename OpType>
LogicalResult noteEpsilon(OpType op, Lowering &l) {
  if (op.getEpsilon().convertToDouble() < std::numeric_limits<float>::min())
    l.mayZeroEmptyRows = false;
  return success();
}

/// With a bias, it is a layer norm. `residual` and `sum` may be null.
template <typename OpType>
void launchNorm(OpType op, Lowering &l, Value input, Value bias,
                Value residual = {}, const View &sum = {}) {
  auto launch = [&](auto call) {
    call.x = vectors(l.view(input));
    call.residual = vectors(l.view(residual));
    call.weight = l.view(op.getWeight());
    call.sum = vectors(sum);
    call.y = vectors(l.allocate(op.getResult()));
    call.epsilon = op.getEpsilon().convertToDouble();
    l.launch(call);
  };
  if (bias)
    launch(kernels::LayerNorm<View>{.bias = l.view(bias)});
  else
    launch(kernels::RmsNorm<View>{});
}

void lowerRmsNorm(RmsNormOp op, Lowering &l) {
  launchNorm(op, l, op.getInput(), /*bias=*/{});
}

void lowerLayerNorm(LayerNormOp op, Lowering &l) {
  launchNorm(op, l, op.getInput(), op.getBias());
}

void lowerAddNorm(AddNormOp op, Lowering &l) {
  launchNorm(op, l, op.getLhs(), op.getBias(), op.getRhs(),
             l.allocateOver(op.getSum(), op.getRhs()));
}

template <template <typename> class Kernel>
void launchNormGrad(NormGradOp op, Lowering &l) {
  l.launch<Kernel>(
      {.x = vectors(l.view(op.getInput())),
       .weight = l.view(op.getWeight()),
       .dy = vectors(l.view(op.getGradient())),
       .residual = vectors(l.view(op.getResidual())),
       .dx = vectors(l.allocateOver(op.getInputGrad(), op.getGradient())),
       .dweight = l.accumulator(op.getWeightGrad()),
       .epsilon = op.getEpsilon().convertToDouble()});
}

void lowerNormGrad(NormGradOp op, Lowering &l) {
  if (op.getCentred())
    launchNormGrad<kernels::LayerNormGrad>(op, l);
  else
    launchNormGrad<kernels::RmsNormGrad>(op, l);
}

sprun::Activation toActivation(Function function) {
  switch (function) {
  case Function::Gelu:
    return sprun::Activation::Gelu;
  case Function::GeluTanh:
    return sprun::Activation::GeluTanh;
  case Function::Relu:
    return sprun::Activation::Relu;
  case Function::Silu:
    return sprun::Activation::Silu;
  case Function::Tanh:
    return sprun::Activation::Tanh;
  }
  llvm_unreachable("unknown activation function");
}

void lowerActivation(ActivationOp op, Lowering &l) {
  l.launch<kernels::Activation>(
      {.x = l.view(op.getInput()).tokens(),
       .y = l.allocateOver(op, op.getInput()).tokens(),
       .function = toActivation(op.getFunction())});
}

void lowerActivationGrad(ActivationGradOp op, Lowering &l) {
  l.launch<kernels::ActivationGrad>(
      {.x = l.view(op.getInput()).tokens(),
       .dy = l.view(op.getGradient()).tokens(),
       .dx = l.allocateOver(op, op.getGradient()).tokens(),
       .function = toActivation(op.getFunction())});
}

void lowerScale(ScaleOp op, Lowering &l) {
  if (tensorType(op).getRank() == 0)
    return l.scale(l.view(op.getInput()), l.allocate(op),
                   op.getFactor().convertToDouble());
  l.launch<kernels::Scale>({.x = l.view(op.getInput()).tokens(),
                            .y = l.allocateOver(op, op.getInput()).tokens(),
                            .factor = op.getFactor().convertToDouble()});
}

void lowerDropout(DropoutOp op, Lowering &l) {
  auto salt = static_cast<int32_t>(sprun::scramble(op.getSalt()));
  View x = l.view(op.getInput()).tokens(), firstFeature;
  if (Axes axes = Sharding::of(op).dims[tokenDims]; !axes.empty()) {
    SmallVector<int32_t> starts;
    for (int64_t rank = 0; rank < l.getMesh().getSize(axes); ++rank)
      starts.push_back(static_cast<int32_t>(rank * x.shape[1]));
    firstFeature = l.constantByRank(starts, axes);
  }
  l.launch<kernels::Dropout>({.x = x,
                              .noise = l.view(op.getNoise()).flat(),
                              .salts = l.constant(ArrayRef(salt)),
                              .firstFeature = firstFeature,
                              .y = l.allocateOver(op, op.getInput()).tokens(),
                              .dropout = op.getDropout().convertToDouble()});
}

void lowerRotaryTable(RotaryTableOp op, Lowering &l) {
  kernels::RotaryTable<View> call{.positions = l.view(op.getPositions()).flat(),
                                  .frequencies =
                                      l.constant(op.getFrequenciesAttr()),
                                  .table = l.allocate(op).tokens(),
                                  .gain = optionalScalar(op.getGainAttr())};
  if (op.getIsLong()) {
    call.isLong = l.view(op.getIsLong()).flat();
    call.longFrequencies = l.constant(op.getLongFrequenciesAttr());
  }
  l.launch(call);
}

void lowerRope(RopeOp op, Lowering &l) {
  View from = vectors(l.view(op.getInput()));
  // Parts of heads have gaps between them, so each is then a group of its own.
  size_t unit = from.slice(0, 0, 1).isDense() ? 1 : 2;
  l.launch<kernels::Rope>(
      {.x = from.flatten(unit, unit),
       .table = l.view(op.getTable()).tokens(),
       .y = vectors(l.allocateOver(op, op.getInput())).flatten(unit, unit),
       .inverse = op.getInverse(),
       .interleaved =
           op.getInterleaved() ? std::optional(true) : std::nullopt});
}

void lowerSwiGlu(SwiGluOp op, Lowering &l) {
  l.launch<kernels::SwiGlu>({.gate = l.view(op.getGate()).tokens(),
                             .up = l.view(op.getUp()).tokens(),
                             .y = l.allocate(op).tokens()});
}

void lowerSwiGluGrad(SwiGluGradOp op, Lowering &l) {
  l.launch<kernels::SwiGluGrad>({.gate = l.view(op.getGate()).tokens(),
                                 .up = l.view(op.getUp()).tokens(),
                                 .dy = l.view(op.getGradient()).tokens(),
                                 .dgate = l.allocate(op.getGateGrad()).tokens(),
                                 .dup = l.allocate(op.getUpGrad()).tokens()});
}

} // namespace

void addLayerRules(LoweringRules &rules) {
  rules.addPreparation(placeLinear);
  rules.add(lowerLinear);
  rules.addPreparation(placeLinearInputGrad);
  rules.add(lowerLinearInputGrad);
  rules.add(lowerLinearWeightGrad);
  rules.add(lowerAdd);
  rules.add(lowerAddBias);
  rules.add(lowerBiasGrad);
  rules.addPreparation(noteEpsilon<RmsNormOp>);
  rules.add(lowerRmsNorm);
  rules.addPreparation(noteEpsilon<LayerNormOp>);
  rules.add(lowerLayerNorm);
  rules.addPreparation(noteEpsilon<AddNormOp>);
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
