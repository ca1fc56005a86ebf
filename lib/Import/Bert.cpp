#include "Bert.h"

#include "Readers.h"

#include <cmath>

using mlir::Value;

namespace spcc::import {

Bert::Bert(Config &config, ModelBuilder &model, BertStyle style)
    : config(config), model(model), style(std::move(style)),
      vocab(readVocabulary(config, this->style.vocab)),
      embed{"embed", config.count("hidden_size", 768)},
      mlp{"mlp", config.count("intermediate_size", 3072)},
      heads{"heads", config.count("num_attention_heads", 12, maxHeads)},
      headSize(divideIntoHeads(config, "num_attention_heads", embed, heads)),
      function(readActivation(config, "hidden_act", "gelu")),
      epsilon(config.real("layer_norm_eps", 1e-12)),
      hiddenDropout(readDropout(config, "hidden_dropout_prob", 0.1)),
      attentionDropout(
          readDropout(config, "attention_probs_dropout_prob", 0.1)) {
  config.choice("position_embedding_type", "absolute", {"absolute"});
  for (const char *key : {"is_decoder", "add_cross_attention"})
    if (config.flag(key, false))
      throw config.refuse(key, "BERT is supported as an encoder alone");
}

Value Bert::dense(const llvm::Twine &name, Value x) {
  return model.linear(name, x, embed, embed, /*hasBias=*/true);
}

Value Bert::norm(const llvm::Twine &name, Value x) {
  return model.layerNorm(name, x, epsilon);
}

Value Bert::activate(Value x) { return model.activate(function, x); }

Value Bert::dropForClassifier(Value x) {
  return model.dropout(
      x, readDropout(config, "classifier_dropout", hiddenDropout));
}

Value Bert::embedPositions(const std::string &name) {
  Dim positions{"positions", config.count("max_position_embeddings", 512)};
  Value rows = model.matrix(name, positions, embed);
  if (!style.countsPastPadding)
    return model.embed(rows, graph::InputRole::Positions);
  std::optional<int64_t> pad =
      config.optionalInteger("pad_token_id?", style.padToken);
  if (!pad || *pad < 0 || *pad + 1 >= positions.extent)
    throw config.refuse(
        "pad_token_id?",
        fmt::format("positions start after it, so it must be from 0 "
                    "to max_position_embeddings - 2, which is {}",
                    positions.extent - 2));
  return model.embedPositions(rows, *pad);
}

Value Bert::embedTokens() {
  using enum graph::InputRole;
  const std::string name = style.prefix + ".embeddings";
  model.enter(name);
  table = model.matrix(name + ".word_embeddings", vocab, embed,
                       {.alias = isTied ? head + ".decoder" : "",
                        .isAliasFirst = style.isHeadFirst});
  Value x = model.embed(table, Tokens,
                        readPaddingIndex(config, vocab, style.padToken));
  Dim types{"types", config.count("type_vocab_size", 2)};
  x = model.add(x, model.embed(model.matrix(name + ".token_type_embeddings",
                                            types, embed),
                               TokenTypes));
  x = model.add(x, embedPositions(name + ".position_embeddings"));
  return model.dropout(norm(name + ".LayerNorm", x), hiddenDropout);
}

Value Bert::output(const std::string &name, Value x, Value y,
                   llvm::ArrayRef<Dim> in) {
  y = model.linear(name + ".output.dense", y, embed, in, /*hasBias=*/true);
  return norm(name + ".output.LayerNorm",
              model.add(x, model.dropout(y, hiddenDropout)));
}

Value Bert::layer(const std::string &name, Value x) {
  model.enter(name + ".attention");
  auto project = [&](const char *part) {
    return model.linear(name + ".attention.self." + part, x, {heads, headSize},
                        embed, /*hasBias=*/true);
  };
  Value query = project("query"), key = project("key"),
        value = project("value");
  Value mixed = model.attention(
      query, key, value, 1 / std::sqrt(headSize.extent), attentionDropout);
  x = output(name + ".attention", x, mixed, {heads, headSize});
  model.enter(name + ".intermediate");
  Value y = model.linear(name + ".intermediate.dense", x, mlp, embed,
                         /*hasBias=*/true);
  return output(name, x, activate(y), mlp);
}

Value Bert::encode(llvm::StringRef vocabularyHead) {
  head = vocabularyHead;
  isTied = !head.empty() && config.flag("tie_word_embeddings", true);
  Value x = embedTokens();
  int64_t layers = config.count("num_hidden_layers", 12, maxLayers);
  for (int64_t index = 0; index < layers; ++index)
    x = layer(fmt::format("{}.encoder.layer.{}", style.prefix, index), x);
  model.isHead = true;
  model.enter(head.empty() ? "classifier" : head);
  return x;
}

graph::LinearCrossEntropyOp Bert::predictTokens(Value x) {
  const std::string decoder = head + ".decoder";
  if (isTied)
    return model.crossEntropy(x, table,
                              model.bias(head, vocab, {.alias = decoder}));
  // Untied, transformers keeps this bias too, and never uses it.
  model.bias(head, vocab);
  Value weight = model.matrix(decoder, vocab, embed);
  return model.crossEntropy(x, weight, model.bias(decoder, vocab));
}

static BertStyle getBertStyle() {
  return {.prefix = "bert", .vocab = 30522, .padToken = 0};
}

graph::LinearCrossEntropyOp buildMaskedBert(Config &config,
                                            ModelBuilder &model) {
  Bert bert(config, model, getBertStyle());
  Value x = bert.encode("cls.predictions");
  x = bert.activate(bert.dense("cls.predictions.transform.dense", x));
  return bert.predictTokens(
      bert.norm("cls.predictions.transform.LayerNorm", x));
}

graph::LinearCrossEntropyOp buildBertClassifier(Config &config,
                                                ModelBuilder &model) {
  Bert bert(config, model, getBertStyle());
  Value x = bert.dense("bert.pooler.dense", bert.encode());
  x = bert.dropForClassifier(model.activate(graph::Function::Tanh, x));
  return predictClass(config, model, "classifier", x);
}

} // namespace spcc::import
