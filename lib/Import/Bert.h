// The encoder that BERT and RoBERTa share. The graph's attention is the same as
// a decoder's: the mask makes it bidirectional.

#ifndef SPCC_LIB_IMPORT_BERT_H
#define SPCC_LIB_IMPORT_BERT_H

#include "Families.h"

namespace spcc::import {

struct BertStyle {
  /// The base model's name in a checkpoint.
  std::string prefix;
  /// Its defaults.
  int64_t vocab, padToken;
  /// Whether positions start after the pad token's id.
  bool countsPastPadding = false;
  /// Whether transformers' class makes its head before its base model.
  bool isHeadFirst = false;
};

class Bert {
public:
  using Value = mlir::Value;

  Bert(Config &config, ModelBuilder &model, BertStyle style);

  /// The last hidden state. `vocabularyHead` is the module that `predictTokens`
  /// is to build, if there is one.
  Value encode(llvm::StringRef vocabularyHead = "");
  /// These two keep the hidden size.
  Value dense(const llvm::Twine &name, Value x);
  Value norm(const llvm::Twine &name, Value x);
  Value activate(Value x);
  Value dropForClassifier(Value x);
  graph::LinearCrossEntropyOp predictTokens(Value x);

private:
  Value embedTokens();
  Value embedPositions(const std::string &name);
  /// Projects `y` to the hidden size, adds the residual `x`, and normalizes.
  Value output(const std::string &name, Value x, Value y,
               llvm::ArrayRef<Dim> in);
  Value layer(const std::string &name, Value x);

  Config &config;
  ModelBuilder &model;
  BertStyle style;
  Dim vocab, embed, mlp, heads, headSize;
  graph::Function function;
  double epsilon, hiddenDropout, attentionDropout;
  std::string head;
  bool isTied = false;
  Value table;
};

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_BERT_H
