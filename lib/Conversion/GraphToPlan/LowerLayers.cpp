// The ops that treat each token alone, other than GEMMs, and their gradients.

#include "Lowering.h"
#include "schema/Dropout.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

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
