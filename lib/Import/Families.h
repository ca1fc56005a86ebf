// A family builds a model from a config, with no sharding code and no backward
// pass. A decoder stops at its last hidden state, and a task adds the head. A
// missing key takes the default that transformers has for that family.

#ifndef SPCC_LIB_IMPORT_FAMILIES_H
#define SPCC_LIB_IMPORT_FAMILIES_H

#include "Config.h"
#include "ModelBuilder.h"

namespace spcc::import {

struct Decoder {
  mlir::Value hidden;
  Dim vocab, embed;
  /// The embedding, if the output layer is tied to it.
  mlir::Value tiedTable;
  /// The output layer's logits are scaled, and then capped unless that is 0.
  double logitScale = 1, logitCap = 0;
};

using DecoderBuilder = Decoder(Config &, ModelBuilder &);
/// An encoder's heads are specific to its family, so it builds the loss too.
using EncoderBuilder = graph::LinearCrossEntropyOp(Config &, ModelBuilder &);

struct Family {
  /// The prefix of the family's classes in transformers, such as "Llama".
  llvm::StringRef className;
  DecoderBuilder *decoder = nullptr;
  EncoderBuilder *maskedModel = nullptr, *classifier = nullptr;
  llvm::StringRef languageModelSuffix = "ForCausalLM";
  /// Whether transformers has a class that could load a decoder's reward model.
  bool hasScoringClass = true;
  /// What follows `className` in the name of that class, as in Gemma3Text.
  llvm::StringRef scoringInfix;
  bool hasSoftCaps = false, hasExperts = false;
  bool hasRecurrentLayers = false, hasLatentAttention = false;
  std::optional<Nesting> nesting;
};

DecoderBuilder buildLlama, buildMistral, buildQwen2, buildQwen3, buildGpt2,
    buildGemma2, buildGemma3, buildGranite, buildMinistral3, buildOlmo3,
    buildPhi3, buildSmolLm3, buildGlm4Moe, buildGptOss, buildMixtral,
    buildQwen3Moe;
DecoderBuilder buildLfm2, buildQwen3Next, buildQwen35, buildQwen35Moe;
DecoderBuilder buildDeepSeekV3, buildGemma4, buildGlm4MoeLite;
EncoderBuilder buildMaskedBert, buildBertClassifier, buildMaskedRoberta,
    buildRobertaClassifier, buildMaskedModernBert, buildModernBertClassifier;

/// A classifier's last layer and its loss. A head runs on every token, and the
/// runtime labels only the first token of each document.
graph::LinearCrossEntropyOp predictClass(Config &config, ModelBuilder &model,
                                         llvm::StringRef name, mlir::Value x);

/// Builds the whole forward graph for the options' task.
void buildTask(const Family &family, Config &config, ModelBuilder &model);

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_FAMILIES_H
