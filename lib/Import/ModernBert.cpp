// ModernBERT: an encoder with norms before its blocks, RoPE and a gated MLP.
// Most of its layers see only a window on both sides of a token.

#include "Families.h"
#include "Readers.h"
#include "Rope.h"

#include <cmath>

using mlir::Value;

namespace spcc::import {
namespace {

struct ModernBert {
  ModernBert(Config &config, ModelBuilder &model)
      : config(config), model(model), vocab(readVocabulary(config, 50368)),
        embed{"embed", config.count("hidden_size", 768)},
        mlp{"mlp", config.count("intermediate_size", 1152)},
        heads{"heads", config.count("num_attention_heads", 12, maxHeads)},
        headSize(divideIntoHeads(config, "num_attention_heads", embed, heads)),
        layers(config.count("num_hidden_layers", 22, maxLayers)),
        outward{.spread = 1 / std::sqrt(2 * layers)} {}

  Value norm(const llvm::Twine &name, Value x) {
    return model.layerNorm(name, x, config.real("norm_eps", 1e-5),
                           config.flag("norm_bias", false));
  }

  Value rotaryTable(const char *layerType, const char *thetaKey, double theta) {
    return model.rotaryTable(readRope(config, headSize.extent,
                                      {.positions = 8192,
                                       .theta = theta,
                                       .thetaKey = thetaKey,
                                       .layerType = layerType}));
  }

  std::vector<int64_t> readLayerWindows() {
    int64_t side = config.count("sliding_window",
                                config.count("local_attention", 128) / 2);
    int64_t period = config.count("global_attn_every_n_layers", 3);
    // Our window counts the token itself.
    return readWindows(config, layers, side + 1,
                       [&](int64_t layer) { return layer % period != 0; });
  }

  Value attention(const std::string &name, Value x, Value rotary,
                  int64_t window) {
    bool hasBias = config.flag("attention_bias", false);
    double dropout = readDropout(config, "attention_dropout", 0);
    auto project = [&](int64_t part) {
      return model.linear(name + ".Wqkv", x, {heads, headSize}, embed, hasBias,
                          {.part = part, .parts = 3});
    };
    Value query = model.rope(project(0), rotary);
    Value key = model.rope(project(1), rotary);
    x = model.attention(query, key, project(2), 1 / std::sqrt(headSize.extent),
                        dropout, window);
    x = model.linear(name + ".Wo", x, embed, {heads, headSize}, hasBias,
                     outward);
    return model.dropout(x, dropout);
  }

  Value feedForward(const std::string &name, Value x) {
    bool hasBias = config.flag("mlp_bias", false);
    auto project = [&](int64_t part) {
      return model.linear(name + ".Wi", x, mlp, embed, hasBias,
                          {.part = part, .parts = 2});
    };
    Value gate = project(0), up = project(1);
    x = model.gatedUnit(readActivation(config, "hidden_activation", "gelu"),
                        gate, up);
    x = model.dropout(x, readDropout(config, "mlp_dropout", 0));
    return model.linear(name + ".Wo", x, embed, mlp, hasBias, outward);
  }

  /// `alias` is the name of a layer that is tied to the embedding.
  Value encode(llvm::StringRef alias) {
    model.enter("model.rotary_emb");
    Value local = rotaryTable("sliding_attention", "local_rope_theta", 10000);
    Value global = rotaryTable("full_attention", "global_rope_theta", 160000);
    model.enter("model.embeddings");
    table = model.matrix("model.embeddings.tok_embeddings", vocab, embed,
                         {.alias = alias});
    Value x = model.embed(table, graph::InputRole::Tokens,
                          readPaddingIndex(config, vocab, 50283));
    x = model.dropout(norm("model.embeddings.norm", x),
                      readDropout(config, "embedding_dropout", 0));

    for (auto [index, window] : llvm::enumerate(readLayerWindows())) {
      std::string layer = fmt::format("model.layers.{}", index);
      model.enter(layer + ".attn");
      Value normed = index == 0 ? x : norm(layer + ".attn_norm", x);
      x = model.add(x, attention(layer + ".attn", normed,
                                 window ? local : global, window));
      model.enter(layer + ".mlp");
      x = model.add(x,
                    feedForward(layer + ".mlp", norm(layer + ".mlp_norm", x)));
    }
    model.enter("head");
    return norm("model.final_norm", x);
  }

  /// Gives each token its document's mean. That is attention whose scores are
  /// all equal, which already keeps documents apart on any mesh.
  Value average(Value x) {
    Value values = model.regroup(x, {heads.extent, headSize.extent});
    Value zeros = model.scale(values, 0);
    return model.regroup(
        model.attention(zeros, zeros, values, /*scale=*/1, /*dropout=*/0),
        {embed.extent});
  }

  /// The start of both tasks' heads.
  Value transform(Value x) {
    model.isHead = true;
    x = model.linear("head.dense", x, embed, embed,
                     config.flag("classifier_bias", false), outward);
    return norm(
        "head.norm",
        model.activate(readActivation(config, "classifier_activation", "gelu"),
                       x));
  }

  Config &config;
  ModelBuilder &model;
  Dim vocab, embed, mlp, heads, headSize;
  int64_t layers;
  /// Random weights that lead to the residual stream shrink with the depth.
  Storage outward;
  Value table;
};

} // namespace

graph::LinearCrossEntropyOp buildMaskedModernBert(Config &config,
                                                  ModelBuilder &model) {
  ModernBert bert(config, model);
  bool isTied = config.flag("tie_word_embeddings", true);
  Value x = bert.transform(bert.encode(isTied ? "decoder" : ""));
  Value weight =
      isTied ? bert.table
             : model.matrix("decoder", bert.vocab, bert.embed, bert.outward);
  return model.crossEntropy(x, weight,
                            config.flag("decoder_bias", true)
                                ? model.bias("decoder", bert.vocab)
                                : Value());
}

graph::LinearCrossEntropyOp buildModernBertClassifier(Config &config,
                                                      ModelBuilder &model) {
  ModernBert bert(config, model);
  Value x = bert.encode("");
  if (config.choice("classifier_pooling", "cls", {"cls", "mean"}) == "mean")
    x = bert.average(x);
  x = model.dropout(bert.transform(x),
                    readDropout(config, "classifier_dropout", 0));
  return predictClass(config, model, "classifier", x);
}

} // namespace spcc::import
