// The part of the ModelBuilder that builds mixtures of experts.

#include "ModelBuilder.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::import {

Value ModelBuilder::topK(Value scores, int64_t k, int64_t groups,
                         int64_t topGroups) {
  Type type = cast<ShapedType>(activation(k)).clone(builder.getI32Type());
  return TopKOp::create(builder, loc, type, scores, /*is_token=*/Value(),
                        groups, topGroups);
}

Value ModelBuilder::take(Value values, Value choices) {
  return TakeOp::create(builder, loc,
                        activation(getFeatures(choices.getType())), values,
                        choices);
}

Value ModelBuilder::experts(Value input, Value choices, Value weights,
                            const Experts &experts) {
  SmallVector<Value> biases;
  if (experts.gateUpBias)
    biases = {experts.gateUpBias, experts.downBias};
  FloatAttr limit = attributeUnless(0, experts.limit);
  return ExpertsOp::create(
      builder, loc, input.getType(), input, choices, weights, experts.gateUp,
      experts.down, biases,
      /*adapter_dims=*/nullptr, /*adapter_scale=*/nullptr, limit,
      limit ? builder.getF64FloatAttr(experts.alpha) : nullptr,
      experts.isGeglu);
}

void ModelBuilder::routerLoss(Value probabilities, Value choices) {
  if (isFrozen)
    return;
  routerProbabilities.push_back(probabilities);
  routerChoices.push_back(choices);
}

bool ModelBuilder::outputRouterLoss(double factor) {
  if (routerChoices.empty())
    return false;
  enter(sprun::outputs::routerLoss);
  output(sprun::outputs::routerLoss,
         RouterLossOp::create(
             builder, loc, RankedTensorType::get({}, builder.getF32Type()),
             routerProbabilities, routerChoices, APFloat(factor)));
  return true;
}

} // namespace spcc::import
