#include "ModelBuilder.h"

#include "llvm/ADT/SetVector.h"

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

Dim lastDim(Value value) {
  return {"embed", tensorType(value).getShape().back()};
}

Type withWidth(Value value, int64_t width) {
  SmallVector<int64_t> shape(tensorType(value).getShape());
  shape.back() = width;
  return tensorType(value).clone(shape);
}

} // namespace

ModelBuilder::ModelBuilder(ProgramOp program, double deviation)
    : builder(OpBuilder::atBlockEnd(program.getBody())), loc(program.getLoc()),
      deviation(deviation) {}

std::string ModelBuilder::nest(const Twine &name) const {
  std::string own = name.str();
  StringRef rest = own;
  return nesting && rest.consume_front("model.")
             ? (nesting->prefix + rest).str()
             : own;
}

std::optional<std::string> ModelBuilder::nestOtherwise(StringRef name) const {
  if (!nesting || nesting->otherPrefix.empty() || !name.consume_front("model."))
    return std::nullopt;
  return (nesting->otherPrefix + name).str();
}

ArrayAttr ModelBuilder::listAliases(const Twine &name, StringRef suffix,
                                    const Storage &storage) {
  llvm::SmallSetVector<Attribute, 4> names;
  for (const std::string &layer : {name.str(), storage.alias.str()}) {
    if (layer.empty())
      continue;
    names.insert(builder.getStringAttr(nest(layer) + suffix));
    if (nesting && nesting->olderPrefix)
      names.insert(
          builder.getStringAttr(*nesting->olderPrefix + layer + suffix));
    if (std::optional<std::string> other = nestOtherwise(layer))
      names.insert(builder.getStringAttr(*other + suffix));
  }
  auto others = llvm::to_vector(llvm::drop_begin(names));
  // Its own name after the others says that the first is the model's.
  if (storage.isAliasFirst && !storage.alias.empty())
    others.push_back(names.front());
  return others.empty() ? nullptr : builder.getArrayAttr(others);
}

void ModelBuilder::enter(const Twine &scope) {
  loc = NameLoc::get(
      builder.getStringAttr((isFrozen ? "reference." : "") + nest(scope)));
}

Type ModelBuilder::activation(ArrayRef<int64_t> features) {
  SmallVector<int64_t> shape = {any, any};
  llvm::append_range(shape, features);
  return RankedTensorType::get(shape, builder.getF32Type());
}

FloatAttr ModelBuilder::attributeUnless(double assumed, double value) {
  return value == assumed ? nullptr : builder.getF64FloatAttr(value);
}

Value ModelBuilder::input(InputRole role, ArrayRef<int64_t> shape, Type element,
                          int64_t window) {
  Value &value = inputs[{role, window}];
  if (!value)
    value = InputOp::create(
        builder, loc, RankedTensorType::get(shape, element), role,
        window ? builder.getI64IntegerAttr(window) : nullptr,
        /*pad_token=*/nullptr);
  return value;
}

Value ModelBuilder::ids(InputRole role) {
  return input(role, {any, any}, builder.getI32Type());
}

Value ModelBuilder::parameter(const Twine &name, StringRef suffix,
                              ArrayRef<Dim> out, ArrayRef<Dim> in,
                              const Storage &storage, double mean) {
  SmallVector<Dim> dims(out);
  llvm::append_range(dims, in);
  bool isMatrix = !in.empty(), isTransposed = isMatrix && storage.isTransposed;
  SmallVector<int64_t> shape = {sizeOf(out) / storage.span * storage.parts};
  if (isMatrix)
    shape.insert(isTransposed ? shape.begin() : shape.end(), sizeOf(in));
  return declare({.name = builder.getStringAttr(nest(name) + suffix),
                  .shape = shape,
                  .mean = isMatrix ? nullptr : builder.getF64FloatAttr(mean),
                  .deviation = isMatrix ? builder.getF64FloatAttr(
                                              deviation * storage.spread)
                                        : nullptr,
                  .aliases = listAliases(name, suffix, storage),
                  .head = isHead,
                  .start = sizeOf(dims) / storage.span * storage.part,
                  .transposed = isTransposed,
                  .router = isMatrix && storage.isRouter},
                 dims);
}

Value ModelBuilder::expertMatrices(const Twine &name, Dim experts,
                                   ArrayRef<Dim> out, ArrayRef<Dim> in,
                                   const ExpertStorage &storage) {
  SmallVector<int64_t> shape = {experts.extent, sizeOf(out)};
  if (!in.empty())
    shape.insert(shape.end() - (storage.isTransposed ? 1 : 0), sizeOf(in));
  auto names = llvm::map_to_vector(storage.byExpert,
                                   [&](const std::string &each) -> Attribute {
                                     return builder.getStringAttr(nest(each));
                                   });
  for (const std::string &each : storage.byExpert)
    if (std::optional<std::string> other = nestOtherwise(each))
      names.push_back(builder.getStringAttr(*other));
  SmallVector<Dim> dims = {experts};
  llvm::append_range(dims, out);
  llvm::append_range(dims, in);
  return declare(
      {.name = builder.getStringAttr(nest(name)),
       .shape = shape,
       .deviation = in.empty() ? nullptr : builder.getF64FloatAttr(deviation),
       .aliases = listAliases(name, "", {.alias = storage.alias}),
       .transposed = storage.isTransposed,
       .expertParts = out.size() > 1 ? out.front().extent : 1,
       .interleaved = storage.isInterleaved,
       .byExpert = names.empty() ? nullptr : builder.getArrayAttr(names)},
      dims);
}

Value ModelBuilder::buffer(const Twine &name, Dim dim, double mean) {
  return declare({.name = builder.getStringAttr(nest(name)),
                  .shape = {dim.extent},
                  .mean = attributeUnless(0, mean),
                  .buffer = true},
                 dim);
}

Value ModelBuilder::declare(const CheckpointFields &stored,
                            ArrayRef<Dim> dims) {
  return ParameterOp::create(
      builder, loc,
      RankedTensorType::get(extentsOf(dims), builder.getF32Type()),
      CheckpointAttr::get(stored),
      builder.getStrArrayAttr(
          llvm::map_to_vector(dims, [](Dim dim) { return dim.axis; })),
      /*group=*/nullptr, isFrozen || stored.buffer, /*members=*/nullptr,
      /*state=*/nullptr);
}

Value ModelBuilder::matrix(const Twine &name, ArrayRef<Dim> out,
                           ArrayRef<Dim> in, const Storage &storage) {
  return parameter(name, ".weight", out, in, storage);
}

Value ModelBuilder::bias(const Twine &name, ArrayRef<Dim> out,
                         const Storage &storage) {
  return parameter(name, ".bias", out, {}, storage);
}

Value ModelBuilder::embed(Value table, InputRole role,
                          std::optional<int64_t> paddingIndex) {
  return EmbeddingOp::create(
      builder, loc, activation(tensorType(table).getDimSize(1)), table,
      ids(role),
      paddingIndex ? builder.getI64IntegerAttr(*paddingIndex) : nullptr);
}

Value ModelBuilder::embedPositions(Value table, int64_t padToken) {
  ids(InputRole::Positions).getDefiningOp<InputOp>().setPadToken(padToken);
  return embed(table, InputRole::Positions, padToken);
}

Value ModelBuilder::linear(const Twine &name, Value input, ArrayRef<Dim> out,
                           ArrayRef<Dim> in, bool hasBias,
                           const Storage &storage) {
  Type type = activation(extentsOf(out));
  Value output = LinearOp::create(builder, loc, type, input,
                                  matrix(name, out, in, storage))
                     ->getResult(0);
  if (!hasBias)
    return output;
  return AddBiasOp::create(builder, loc, type, output,
                           bias(name, out, storage));
}

Value ModelBuilder::normWeight(const Twine &name, Value input, double mean) {
  return parameter(name, ".weight", lastDim(input), {}, {}, mean);
}

Value ModelBuilder::rmsNorm(Value input, Value weight, double epsilon) {
  return RmsNormOp::create(builder, loc, input.getType(), input, weight,
                           APFloat(epsilon));
}

Value ModelBuilder::rmsNorm(const Twine &name, Value input, double epsilon) {
  return rmsNorm(input, normWeight(name, input), epsilon);
}

Value ModelBuilder::layerNorm(const Twine &name, Value input, double epsilon,
                              bool hasBias) {
  Value weight = normWeight(name, input);
  // A bias of zeros lets the same kernels serve, fused with the residual sum.
  Value shift = hasBias ? bias(name, lastDim(input))
                        : map([](Scalar w) { return 0 * w; }, weight);
  return LayerNormOp::create(builder, loc, input.getType(), input, weight,
                             shift, APFloat(epsilon));
}

Value ModelBuilder::activate(Function function, Value input) {
  return ActivationOp::create(builder, loc, input.getType(), function, input);
}

Value ModelBuilder::mapAll(ArrayRef<Value> operands, ScalarFunction body) {
  SmallVector<int64_t> features;
  for (Value operand : operands) {
    ArrayRef<int64_t> own = getFeatures(operand.getType());
    while (features.size() < own.size())
      features.insert(features.begin(), 1);
    for (auto [extent, other] :
         llvm::zip(llvm::reverse(features), llvm::reverse(own)))
      extent = std::max(extent, other);
  }
  if (features.empty())
    features = {1};
  Type type = llvm::any_of(ValueRange(operands).getTypes(), isPerToken)
                  ? activation(features)
                  : RankedTensorType::get(features, builder.getF32Type());
  return MapOp::create(builder, loc, type, operands, body);
}

Value ModelBuilder::sum(Value input) {
  return SumOp::create(builder, loc, withWidth(input, 1), input);
}

Value ModelBuilder::max(Value input) {
  return MaxOp::create(builder, loc, withWidth(input, 1), input);
}

SmallVector<Value> ModelBuilder::split(Value input, ArrayRef<int64_t> widths) {
  auto types = llvm::map_to_vector(
      widths, [&](int64_t width) { return withWidth(input, width); });
  return SplitOp::create(builder, loc, types, input).getParts();
}

Value ModelBuilder::concat(ArrayRef<Value> parts) {
  int64_t width = 0;
  for (Value part : parts)
    width += lastDim(part).extent;
  return ConcatOp::create(builder, loc, withWidth(parts.front(), width), parts);
}

Value ModelBuilder::regroup(Value input, ArrayRef<int64_t> features) {
  return RegroupOp::create(builder, loc, activation(features), input);
}

Value ModelBuilder::repeatHead(Value input, int64_t count) {
  return MapOp::create(builder, loc, activation({count, lastDim(input).extent}),
                       input, [](ArrayRef<Scalar> x) { return x.front(); });
}

Value ModelBuilder::dropout(Value input, double probability) {
  if (!hasDropout || probability == 0)
    return input;
  return DropoutOp::create(builder, loc, input.getType(), input,
                           ids(InputRole::Noise), APFloat(probability));
}

Value ModelBuilder::add(Value lhs, Value rhs) {
  return AddOp::create(builder, loc, lhs.getType(), lhs, rhs);
}

Value ModelBuilder::scale(Value input, double factor, bool roundsFactor) {
  if (factor == 1)
    return input;
  return ScaleOp::create(builder, loc, input.getType(), input, APFloat(factor),
                         roundsFactor);
}

Value ModelBuilder::swiGlu(Value gate, Value up) {
  return SwiGluOp::create(builder, loc, gate.getType(), gate, up);
}

Value ModelBuilder::gatedUnit(Function function, Value gate, Value up) {
  if (function == Function::Silu)
    return swiGlu(gate, up);
  auto body = [&](Scalar g, Scalar u) {
    switch (function) {
    case Function::Gelu:
      return gelu(g) * u;
    case Function::GeluTanh:
      return geluTanh(g) * u;
    case Function::Relu:
      return select(g > 0, g, 0) * u;
    default:
      return tanh(g) * u;
    }
  };
  return map(body, gate, up);
}

Value ModelBuilder::positions() { return ids(InputRole::Positions); }

Value ModelBuilder::rotaryTable(const Rope &rope) {
  Value places = positions(), isLong;
  DenseF32ArrayAttr longFrequencies;
  if (rope.shortLength > 0) {
    isLong = input(InputRole::IsLong, {any, any}, builder.getI32Type(),
                   rope.shortLength);
    longFrequencies = builder.getDenseF32ArrayAttr(rope.longFrequencies);
  }
  return RotaryTableOp::create(
      builder, loc, activation(2 * std::ssize(rope.frequencies)), places,
      isLong, rope.frequencies, longFrequencies, attributeUnless(1, rope.gain));
}

Value ModelBuilder::rope(Value input, Value table, bool isInterleaved) {
  return RopeOp::create(builder, loc, input.getType(), input, table,
                        /*inverse=*/false, isInterleaved);
}

Value ModelBuilder::attention(Value query, Value key, Value value, double scale,
                              double dropout, int64_t window, double softCap,
                              Value sinks) {
  Value mask = input(InputRole::Mask, {any, maskPlanes, any},
                     builder.getI32Type(), window);
  bool drops = hasDropout && dropout > 0;
  SmallVector<Value> extras;
  if (drops)
    extras.push_back(ids(InputRole::Noise));
  if (sinks)
    extras.push_back(sinks);
  return AttentionOp::create(builder, loc,
                             withWidth(query, lastDim(value).extent), query,
                             key, value, mask, extras, APFloat(scale),
                             drops ? builder.getF64FloatAttr(dropout) : nullptr,
                             attributeUnless(0, softCap));
}

Value ModelBuilder::targets() {
  return input(InputRole::Targets, {any, any}, builder.getType<TargetsType>());
}

LinearCrossEntropyOp ModelBuilder::crossEntropy(Value hidden, Value weight,
                                                Value bias, double softCap) {
  Type scalar = RankedTensorType::get({}, builder.getF32Type());
  return LinearCrossEntropyOp::create(
      builder, loc, scalar, activation({}), TypeRange(scalar), hidden, weight,
      targets(), bias, attributeUnless(0, softCap));
}

Value ModelBuilder::score(Value hidden, Value weight) {
  return LinearScoreOp::create(builder, loc, activation({}), hidden, weight,
                               targets());
}

RankingLossOp ModelBuilder::rankingLoss(Value scores, Value reference) {
  Value rankings = input(InputRole::Rankings, {any, rankingPlanes, any},
                         builder.getF32Type());
  Type scalar = RankedTensorType::get({}, builder.getF32Type());
  return RankingLossOp::create(builder, loc, scalar, scalar, scalar,
                               activation({}), TypeRange{scalar, scalar},
                               scores, rankings, reference);
}

void ModelBuilder::output(StringRef name, Value value) {
  OutputOp::create(builder, loc, name, value, /*members=*/nullptr);
}

} // namespace spcc::import
