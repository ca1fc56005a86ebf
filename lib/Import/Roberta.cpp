// RoBERTa is BERT with positions that start after the pad token's id, and with
// heads of its own. XLM-RoBERTa computes the same.

#include "Bert.h"

using mlir::Value;

namespace spcc::import {

static BertStyle readRobertaStyle(Config &config) {
  bool isXlm = config.choice("model_type", std::nullopt,
                             {"roberta", "xlm-roberta"}) != "roberta";
  return {.prefix = "roberta",
          .vocab = isXlm ? 30522 : 50265,
          .padToken = 1,
          .countsPastPadding = true,
          .isHeadFirst = isXlm};
}

graph::LinearCrossEntropyOp buildMaskedRoberta(Config &config,
                                               ModelBuilder &model) {
  Bert bert(config, model, readRobertaStyle(config));
  Value x = bert.dense("lm_head.dense", bert.encode("lm_head"));
  // This is GELU whatever hidden_act says.
  x = model.activate(graph::Function::Gelu, x);
  return bert.predictTokens(bert.norm("lm_head.layer_norm", x));
}

graph::LinearCrossEntropyOp buildRobertaClassifier(Config &config,
                                                   ModelBuilder &model) {
  Bert bert(config, model, readRobertaStyle(config));
  Value x =
      bert.dense("classifier.dense", bert.dropForClassifier(bert.encode()));
  x = bert.dropForClassifier(model.activate(graph::Function::Tanh, x));
  return predictClass(config, model, "classifier.out_proj", x);
}

} // namespace spcc::import
