// Llama's decoder. Most other decoders differ from it in a few pieces, so each
// of those families is a subclass that overrides just them.

#ifndef SPCC_LIB_IMPORT_LLAMA_H
#define SPCC_LIB_IMPORT_LLAMA_H

#include "Families.h"
#include "Readers.h"
#include "Rope.h"

namespace spcc::import {

/// What a missing key means in a family. Where a size is not given, it follows
/// from the others.
struct LlamaDefaults {
  int64_t vocab = 32000, embed = 4096, mlp = 11008, layers = 32, heads = 32;
  std::optional<int64_t> kvHeads, headSize, paddingIndex;
  double epsilon = 1e-6;
  bool isTied = false;
  const char *epsilonKey = "rms_norm_eps", *finalNorm = "model.norm";
  RopeStyle rope = {.positions = 2048};
  /// For a family whose sliding layers have a RoPE of their own.
  std::optional<RopeStyle> slidingRope;
};

class Llama {
public:
  using Value = mlir::Value;

  /// Reads the sizes. There are no biases and no windows, unless a subclass
  /// sets them.
  Llama(Config &config, ModelBuilder &model, LlamaDefaults familyDefaults);
  virtual ~Llama() = default;

  virtual Decoder build();

protected:
  struct Layer {
    int64_t index;
    /// Such as "model.layers.3".
    std::string name;
  };

  struct Qkv {
    Value query, key, value;
  };

  // The pieces of the model. A `name` is a module's path in transformers.

  virtual Value embedTokens(Value table);
  /// Takes the residual stream through attention and the MLP.
  virtual Value buildLayer(const Layer &layer, Value x);
  /// Adds the output of attention or of the MLP to the residual stream.
  virtual Value addBranch(Value x, Value branch);
  virtual Value norm(const std::string &name, Value x);

  virtual Value attention(const Layer &layer, Value x);
  virtual Qkv projectHeads(const std::string &name, Value x);
  /// Applied to Q and to K before RoPE. Llama leaves them as they are.
  virtual Value normHeads(const std::string &name, Value x);
  /// Applies RoPE to Q and K.
  virtual Qkv encodePositions(const Layer &layer, Qkv qkv);
  /// The size of the heads that one of the family's RoPEs is for.
  virtual int64_t ropeHeadSize(const RopeStyle &) { return headSize.extent; }
  /// Null for none.
  virtual Value findSinks(const std::string &name);
  virtual Value projectOutput(const std::string &name, Value x);

  virtual Value feedForward(const Layer &layer, Value x);
  /// Returns the gate and the values that it multiplies.
  virtual std::pair<Value, Value> projectUp(const std::string &name, Value x);
  virtual Value gate(Value gate, Value up);

  Value rotaryTableOf(const Layer &layer) const;

  /// An RMS norm whose scale is 1 + its weight.
  Value normWithOffset(const std::string &name, Value x);
  /// An MLP with `gate` as its unit and no biases. `parts` names its gate, up
  /// and down projections.
  Value gatedMlp(const std::string &name, Value x, Dim width,
                 std::array<const char *, 3> parts = {"gate_proj", "up_proj",
                                                      "down_proj"});

  /// Sets the biases of all four projections from attention_bias.
  void readAttentionBias();

  Config &config;
  ModelBuilder &model;
  const LlamaDefaults defaults;
  const Dim vocab, embed, mlp, heads, kvHeads, headSize;
  const int64_t layers;
  const double epsilon, attentionDropout;

  // A subclass's constructor may change these.

  /// Each layer's sliding window, or 0.
  std::vector<int64_t> windows;
  bool hasQkvBias = false, hasOutputBias = false, hasMlpBias = false;
  /// Attention's scores are scaled, and then capped unless that is 0.
  double scoreScale, scoreCap = 0;

private:
  Value fullRotaryTable, slidingRotaryTable;
};

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_LLAMA_H
