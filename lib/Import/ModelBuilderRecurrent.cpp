// The part of the ModelBuilder that builds recurrent layers.

#include "ModelBuilder.h"

#include <cmath>

using namespace mlir;
using namespace spcc::graph;

namespace spcc::import {

Value ModelBuilder::filters(const Twine &name, int64_t heads, int64_t size,
                            int64_t taps, const Storage &storage) {
  int64_t part = heads * size / storage.span;
  return declare({.name = builder.getStringAttr(nest(name) + ".weight"),
                  .shape = {part * storage.parts, 1, taps},
                  .deviation = builder.getF64FloatAttr(deviation),
                  .aliases = listAliases(name, ".weight", storage),
                  .start = part * storage.part * taps},
                 {{"filters", heads}, {"head_size", size}, {"taps", taps}});
}

Value ModelBuilder::shortConv(Value input, Value filters) {
  return ShortConvOp::create(builder, loc, input.getType(), input,
                             ids(InputRole::Starts), filters,
                             /*filter_heads=*/nullptr);
}

Value ModelBuilder::deltaRule(std::pair<Value, Value> query,
                              std::pair<Value, Value> key,
                              std::pair<Value, Value> value, Value decay,
                              Value strength) {
  double scale = 1 / std::sqrt(tensorType(key.first).getShape().back());
  return DeltaRuleOp::create(
      builder, loc, value.first.getType(), query.first, key.first, value.first,
      decay, strength, ids(InputRole::Starts), query.second, key.second,
      value.second, APFloat(scale), /*key_heads=*/nullptr,
      /*key_filter_heads=*/nullptr, /*value_filter_heads=*/nullptr);
}

} // namespace spcc::import
