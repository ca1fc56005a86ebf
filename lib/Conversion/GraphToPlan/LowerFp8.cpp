// Linear layers in FP8. A GEMM needs the summed dimension contiguous in both
// operands, so the backward pass transposes codes.

#include "Linear.h"
#include "spcc/Dialect/Graph/IR/Fp8.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

struct Fp8Matrix {
  View codes, scales;
};

void roundRows(Lowering &l, const View &from, const Fp8Matrix &to) {
  auto asRows = [](const View &matrix) { return matrix.flatten(1, 1); };
  l.launchMaps(asRows(from),
               {asRows(to.codes), asRows(to.scales.flatten(1, 1))},
               scaleForFp8);
}

Fp8Matrix allocateFp8(Lowering &l, ArrayRef<int64_t> shape, int64_t scales) {
  return {l.temporary(Float8E4M3FNType::get(l.f32().getContext()), shape),
          l.temporary(l.f32(), scales)};
}

Fp8Matrix roundWeights(Lowering &l, ValueRange weights, Value input) {
  View matrix = joinWeights(l, weights, input);
  Fp8Matrix rounded = allocateFp8(l, matrix.shape, matrix.shape[0]);
  roundRows(l, matrix, rounded);
  return rounded;
}

/// The tiles of an MLP share what its first one builds.
Fp8Matrix deriveOnce(Lowering &l, Operation *op,
                     function_ref<Fp8Matrix()> build) {
  ArrayRef<View> views = l.deriveAll(op->getResult(0), [&] {
    Fp8Matrix built = build();
    return SmallVector<View, 2>{built.codes, built.scales};
  });
  return {views[0], views[1]};
}

Fp8Matrix findActivations(Lowering &l, ValueRange codes, Value scales) {
  // cuBLASLt needs 16 bytes' alignment, which a tile of the scales may lack.
  View own = l.view(scales).flat();
  if (own.offset % 4 != 0 || own.step % 4 != 0) {
    View part = std::exchange(own, l.temporary(l.f32(), own.shape));
    l.copy(part, own);
  }
  return {l.makeDense(joinFeatures(l, codes)), own};
}

/// `call` has the arguments that are particular to the operand.
Fp8Matrix transpose(Lowering &l, const Fp8Matrix &from, int64_t scaleCount,
                    kernels::Fp8Transpose<View> call = {}) {
  auto rows = static_cast<int64_t>(
      llvm::alignTo(from.codes.shape[0], kernels::fp8Multiple));
  Fp8Matrix to = allocateFp8(l, {from.codes.shape[1], rows}, scaleCount);
  call.from = from.codes;
  call.scales = from.scales;
  call.to = to.codes;
  call.toScales = to.scales;
  l.launch(call);
  return to;
}

plan::LaunchOp multiply(Lowering &l, const Fp8Matrix &a, const Fp8Matrix &b,
                        kernels::Fp8Matmul<View> call) {
  call.a = a.codes;
  call.aScales = a.scales;
  call.b = b.codes;
  call.bScales = b.scales;
  if (int64_t words = kernels::fp8MatmulWorkspace(
          l.getTarget(), a.codes.shape[0], b.codes.shape[0], a.codes.shape[1]))
    call.workspace = l.temporary(l.f32(), words, plan::BufferKind::Workspace);
  return l.launch(call);
}

LogicalResult placeToFp8(ToFp8Op op, Lowering &l) {
  l.requestSideBySide(op.getInputs());
  l.requestSideBySide(op.getCodes());
  return success();
}

void lowerToFp8(ToFp8Op op, Lowering &l) {
  for (Value codes : op.getCodes())
    l.allocate(codes);
  roundRows(
      l, joinFeatures(l, op.getInputs()),
      {joinFeatures(l, op.getCodes()), l.allocate(op.getScales()).flat()});
}

void lowerFp8Linear(Fp8LinearOp op, Lowering &l) {
  Fp8Matrix weights = deriveOnce(
      l, op, [&] { return roundWeights(l, op.getWeights(), op.getInput()); });
  for (Value output : op.getOutputs())
    l.allocate(output);
  multiply(l, findActivations(l, op.getInput(), op.getScales()), weights,
           {.c = joinFeatures(l, op.getOutputs()), .fastAccumulation = true});
}

void lowerFp8InputGrad(Fp8InputGradOp op, Lowering &l) {
  Fp8Matrix weights = deriveOnce(l, op, [&] {
    Fp8Matrix rounded = roundWeights(l, op.getWeights(), op);
    return transpose(l, rounded, /*scaleCount=*/rounded.codes.shape[1]);
  });
  multiply(l, findActivations(l, op.getGradients(), op.getScales()), weights,
           {.c = l.allocate(op).tokens()});
}

void lowerFp8WeightGrad(Fp8WeightGradOp op, Lowering &l) {
  Fp8Matrix x = findActivations(l, op.getInput(), op.getInputScales());
  Fp8Matrix dy = findActivations(l, op.getGradients(), op.getGradientScales());
  Fp8Matrix right = transpose(l, x, /*scaleCount=*/1, {.partner = dy.scales});
  Fp8Matrix left = transpose(l, dy, /*scaleCount=*/1,
                             {.partner = x.scales, .roundsUp = true});
  forEachWeightSum(
      l, op.getOutputs(), op.getInput(), [&](const View &sum, int64_t start) {
        multiply(l, {left.codes.slice(0, start, sum.shape[0]), left.scales},
                 right, {.c = sum, .accumulate = true})
            .setDeferrable(true);
      });
}

} // namespace

void addFp8Rules(LoweringRules &rules) {
  rules.addPreparation(placeToFp8);
  rules.add(lowerToFp8);
  rules.addPreparation(placeOutputs<Fp8LinearOp>);
  rules.add(lowerFp8Linear);
  rules.addPreparation(placeGradients<Fp8InputGradOp>);
  rules.add(lowerFp8InputGrad);
  rules.addPreparation(placeGradients<Fp8WeightGradOp>);
  rules.add(lowerFp8WeightGrad);
}

} // namespace spcc::lowering
