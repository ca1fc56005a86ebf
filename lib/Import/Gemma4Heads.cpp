#include "Gemma4Heads.h"

#include "support/Json.h"

namespace spcc::import {
namespace {

HeadShape readHeadShape(Config &config, const Key &sizeKey, const Key &countKey,
                        HeadShape fallback, int64_t queryHeads) {
  HeadShape shape{config.count(sizeKey, fallback.size, maxHeadSize),
                  config.count(countKey, fallback.kvHeads)};
  if (shape.size % 2 != 0)
    throw config.refuse(sizeKey, "RoPE needs an even head size");
  if (queryHeads % shape.kvHeads != 0)
    throw config.refuse(
        countKey,
        fmt::format("it must divide num_attention_heads, {}", queryHeads));
  return shape;
}

std::vector<HeadShape> readEachLayer(Config &config, const sprun::Json &entries,
                                     int64_t queryHeads, HeadShape usual,
                                     size_t layers) {
  std::vector<HeadShape> shapes(layers, usual);
  for (const auto &[number, entry] : entries.items()) {
    size_t layer = 0;
    if (llvm::StringRef(number).getAsInteger(10, layer) || layer >= layers ||
        !entry.is_object())
      throw config.refuse(
          "per_layer_config",
          fmt::format("it must have an object for a layer's number, below {}",
                      layers));
    std::string path = "per_layer_config." + number;
    if (entry.size() !=
        entry.count("head_dim") + entry.count("num_key_value_heads"))
      throw config.refuse(
          {path}, "only head_dim and num_key_value_heads may differ by layer");
    shapes[layer] =
        readHeadShape(config, {path + ".head_dim"},
                      {path + ".num_key_value_heads"}, usual, queryHeads);
  }
  return shapes;
}

} // namespace

HeadsByLayerType readGemma4Heads(Config &config, int64_t queryHeads,
                                 HeadShape usual,
                                 llvm::ArrayRef<int64_t> windows,
                                 bool keysAreValues) {
  // The weights' config may have the other spelling. Their shapes are checked.
  auto scope = config.readAs(Matters::Never);
  constexpr const char *key = "per_layer_config";
  config.checkObject(key);
  const sprun::Json *entries = config.peek("per_layer_config?");
  if (!entries)
    return {usual, readHeadShape(config, "global_head_dim",
                                 keysAreValues ? "num_global_key_value_heads"
                                               : "num_key_value_heads",
                                 {512, usual.kvHeads}, queryHeads)};

  std::optional<HeadShape> sliding, full;
  for (auto [shape, window] : llvm::zip_equal(
           readEachLayer(config, *entries, queryHeads, usual, windows.size()),
           windows)) {
    std::optional<HeadShape> &ofType = window > 0 ? sliding : full;
    if (ofType && ofType != shape)
      throw config.refuse(key,
                          "all layers of one type must have the same heads");
    ofType = shape;
  }
  return {sliding.value_or(usual), full.value_or(usual)};
}

} // namespace spcc::import
