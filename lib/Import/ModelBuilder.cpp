#include "ModelBuilder.h"

#include <cmath>

using namespace mlir;
using namespace spcc::graph;

namespace spcc::import {
namespace {

/// Rows and sequence are left to each job.
constexpr int64_t any = ShapedType::kDynamic;

SmallVector<int64_t> extentsOf(ArrayRef<Dim> dims) {
  return llvm::map_to_vector(dims, [](Dim dim) { return dim.extent; });
}

int64_t sizeOf(ArrayRef<Dim> dims) {
  return ShapedType::getNumElements(extentsOf(dims));
}

} // namespace

ModelBuilder::ModelBuilder(ProgramOp program, double deviation)
    : builder(OpBuilder::atBlockEnd(program.getBody())), loc(program.getLoc()),
      deviation(deviation) {}

void ModelBuilder::enter(const Twine &scope) {
  loc = NameLoc::get(
      builder.getStringAttr((isFrozen ? "reference." : "") + scope));
}

Type ModelBuilder::activation(ArrayRef<int64_t> features) {
  SmallVector<int64_t> shape = {any, any};
  llvm::append_range(shape, features);
  return RankedTensorType::get(shape, builder.getF32Type());
}

Value ModelBuilder::input(InputRole role, ArrayRef<int64_t> shape,
                          Type element) {
  Value &value = inputs[role];
  if (!value)
    value = InputOp::create(builder, loc, RankedTensorType::get(shape, element),
                            role);
  return value;
}

Value ModelBuilder::parameter(CheckpointAttr checkpoint, ArrayRef<Dim> dims) {
  return ParameterOp::create(
      builder, loc,
      RankedTensorType::get(extentsOf(dims), builder.getF32Type()), checkpoint,
      builder.getStrArrayAttr(
          llvm::map_to_vector(dims, [](Dim dim) { return dim.axis; })),
      /*group=*/nullptr, isFrozen);
}

Value ModelBuilder::matrix(const Twine &name, ArrayRef<Dim> out,
                           ArrayRef<Dim> in, StringRef alias) {
  SmallVector<Dim> dims(out);
  llvm::append_range(dims, in);
  ArrayAttr aliases;
  if (!alias.empty())
    aliases = builder.getArrayAttr(builder.getStringAttr(alias + ".weight"));
  return parameter(
      CheckpointAttr::get(
          builder.getContext(), builder.getStringAttr(name + ".weight"),
          {sizeOf(out), sizeOf(in)}, /*mean=*/nullptr,
          builder.getF64FloatAttr(deviation), aliases, /*head=*/false),
      dims);
}

Value ModelBuilder::vector(const Twine &name, ArrayRef<Dim> dims,
                           double start) {
  return parameter(
      CheckpointAttr::get(builder.getContext(), builder.getStringAttr(name),
                          sizeOf(dims), builder.getF64FloatAttr(start),
                          /*deviation=*/nullptr, nullptr, /*head=*/false),
      dims);
}

Value ModelBuilder::embed(Value table, std::optional<int64_t> paddingIndex) {
  Value tokens = input(InputRole::Tokens, {any, any}, builder.getI32Type());
  return EmbeddingOp::create(
      builder, loc, activation(tensorType(table).getDimSize(1)), table, tokens,
      paddingIndex ? builder.getI64IntegerAttr(*paddingIndex) : nullptr);
}

Value ModelBuilder::linear(const Twine &name, Value input, ArrayRef<Dim> out,
                           ArrayRef<Dim> in, bool hasBias) {
  Type type = activation(extentsOf(out));
  Value output =
      LinearOp::create(builder, loc, type, input, matrix(name, out, in))
          ->getResult(0);
  if (!hasBias)
    return output;
  return AddBiasOp::create(builder, loc, type, output,
                           vector(name + ".bias", out, 0));
}

Value ModelBuilder::rmsNorm(const Twine &name, Value input, double epsilon) {
  Value weight = vector(name + ".weight",
                        Dim{"embed", tensorType(input).getShape().back()}, 1);
  return RmsNormOp::create(builder, loc, input.getType(), input, weight,
                           APFloat(epsilon));
}

Value ModelBuilder::add(Value lhs, Value rhs) {
  return AddOp::create(builder, loc, lhs.getType(), lhs, rhs);
}

Value ModelBuilder::swiGlu(Value gate, Value up) {
  return SwiGluOp::create(builder, loc, gate.getType(), gate, up);
}

Value ModelBuilder::rotaryTable(ArrayRef<float> frequencies) {
  Value positions =
      input(InputRole::Positions, {any, any}, builder.getI32Type());
  return RotaryTableOp::create(builder, loc,
                               activation(2 * std::ssize(frequencies)),
                               positions, frequencies);
}

Value ModelBuilder::rope(Value input, Value table) {
  return RopeOp::create(builder, loc, input.getType(), input, table);
}

Value ModelBuilder::attention(Value query, Value key, Value value) {
  Value mask =
      input(InputRole::Mask, {any, maskPlanes, any}, builder.getI32Type());
  double scale = 1 / std::sqrt(tensorType(query).getShape().back());
  return AttentionOp::create(builder, loc, query.getType(), query, key, value,
                             mask, APFloat(scale));
}

Value ModelBuilder::targets() {
  return input(InputRole::Targets, {any, any}, builder.getType<TargetsType>());
}

LinearCrossEntropyOp ModelBuilder::crossEntropy(Value hidden, Value weight) {
  return LinearCrossEntropyOp::create(
      builder, loc, RankedTensorType::get({}, builder.getF32Type()),
      activation({}), hidden, weight, targets());
}

Value ModelBuilder::score(const Twine &name, Value hidden, Dim embed) {
  Value weight =
      parameter(CheckpointAttr::get(builder.getContext(),
                                    builder.getStringAttr(name + ".weight"),
                                    {1, embed.extent}, /*mean=*/nullptr,
                                    builder.getF64FloatAttr(deviation), nullptr,
                                    /*head=*/true),
                {{"scores", 1}, embed});
  return LinearScoreOp::create(builder, loc, activation({}), hidden, weight,
                               targets());
}

RankingLossOp ModelBuilder::rankingLoss(Value scores, Value reference) {
  Value rankings = input(InputRole::Rankings, {any, rankingPlanes, any},
                         builder.getF32Type());
  Type scalar = RankedTensorType::get({}, builder.getF32Type());
  return RankingLossOp::create(builder, loc, scalar, scalar, scalar,
                               activation({}), scores, rankings, reference);
}

void ModelBuilder::output(StringRef name, Value value) {
  OutputOp::create(builder, loc, name, value);
}

} // namespace spcc::import
