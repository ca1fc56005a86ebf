#include "ExpertAdapters.h"

#include <cmath>

using namespace mlir;

namespace spcc::graph {
namespace {

/// Declares a matrix of LoRA for `weight`. Each letter of `dims` is one of
/// `weightDims`, or R for the rank.
Value declareFactor(ParameterOp weight, StringRef weightDims, StringRef dims,
                    int64_t rank, CheckpointFields stored) {
  OpBuilder builder(weight);
  SmallVector<int64_t> shape;
  SmallVector<Attribute> axes;
  for (char letter : dims) {
    size_t dim = weightDims.find(letter);
    shape.push_back(letter == 'R' ? rank : weight.getType().getDimSize(dim));
    axes.push_back(letter == 'R' ? builder.getStringAttr("rank")
                                 : weight.getAxes()[dim]);
  }
  stored.adapts = weight.getCheckpoint().getName();
  return ParameterOp::create(
      builder, weight.getLoc(), weight.getType().clone(shape),
      CheckpointAttr::get(stored), builder.getArrayAttr(axes),
      /*group=*/nullptr, weight.getFrozen(), /*members=*/nullptr,
      /*state=*/nullptr);
}

/// PEFT keeps all experts' A as [experts × rank, in], and their B as
/// [out, rank × experts].
void adaptMatrices(ExpertsOp op, ParameterOp weight, StringRef weightDims,
                   const Twine &module, int64_t rank) {
  Builder builder(op);
  ArrayRef<int64_t> shape = weight.getType().getShape();
  int64_t experts = shape.front(), in = shape.back(),
          out = ShapedType::getNumElements(shape) / experts / in;
  std::string outDims = weightDims.drop_front().drop_back().str();
  if (weight.getCheckpoint().getInterleaved())
    std::ranges::reverse(outDims);
  std::string downDims = "eR" + weightDims.take_back().str(),
              upDims = outDims + "Re";
  Value down =
      declareFactor(weight, weightDims, downDims, rank,
                    {.name = builder.getStringAttr(module + ".lora_A.weight"),
                     .shape = {experts * rank, in},
                     .bound = builder.getF64FloatAttr(1 / std::sqrt(in))});
  Value up =
      declareFactor(weight, weightDims, upDims, rank,
                    {.name = builder.getStringAttr(module + ".lora_B.weight"),
                     .shape = {out, rank * experts}});
  op.getExtrasMutable().append({down, up});
  SmallVector<Attribute> dims;
  if (ArrayAttr earlier = op.getAdapterDimsAttr())
    llvm::append_range(dims, earlier);
  dims.append({builder.getStringAttr(downDims), builder.getStringAttr(upDims)});
  op.setAdapterDimsAttr(builder.getArrayAttr(dims));
}

} // namespace

SmallVector<ParameterOp> listExpertMatrices(ProgramOp program) {
  SmallVector<ParameterOp> matrices;
  for (auto op : program.getOps<ExpertsOp>())
    for (Value value : {op.getGateUp(), op.getDown()})
      if (auto weight = value.getDefiningOp<ParameterOp>();
          weight && !weight.getFrozen())
        matrices.push_back(weight);
  return matrices;
}

LogicalResult adaptExperts(ProgramOp program, const ParameterKeys &chosen,
                           int64_t rank, double scale) {
  for (auto op : program.getOps<ExpertsOp>()) {
    auto findChosen = [&](Value value) {
      auto weight = value.getDefiningOp<ParameterOp>();
      return weight && chosen.contains(weight.getCheckpoint().getKey())
                 ? weight
                 : ParameterOp();
    };
    auto moduleOf = [](ParameterOp weight) {
      return weight.getCheckpoint().getName().getValue().rsplit('.').first;
    };
    ParameterOp gateUp = findChosen(op.getGateUp()),
                down = findChosen(op.getDown());
    for (ParameterOp weight : {gateUp, down})
      if (weight && (!weight->hasOneUse() ||
                     weight.getCheckpoint().getExpertParts() == 0))
        return weight.emitOpError("must have expert_parts and one use, for "
                                  "--lora-parameters");
    // PEFT wraps the module once for each matrix, and gate_up's wrapper is the
    // inner one.
    if (gateUp)
      adaptMatrices(op, gateUp, "ePmH",
                    moduleOf(gateUp) + (down ? ".base_layer" : ""), rank);
    if (down)
      adaptMatrices(op, down, "eHm", moduleOf(down), rank);
    if (gateUp || down)
      op.setAdapterScale(APFloat(scale));
  }
  return success();
}

} // namespace spcc::graph
