// The layers that model families are put together from.

#ifndef SPCC_LIB_IMPORT_MODELBUILDER_H
#define SPCC_LIB_IMPORT_MODELBUILDER_H

#include "spcc/Dialect/Graph/IR/GraphOps.h"

namespace spcc::import {

/// A dimension of a parameter, and the logical axis that policies know it by.
struct Dim {
  llvm::StringRef axis;
  int64_t extent;
};

/// How a checkpoint holds a layer's weight and bias.
struct Storage {
  /// The layer that is tied to this one, or its name in older checkpoints.
  llvm::StringRef alias;
  /// Whether named_parameters() comes to that layer first, and so uses its
  /// name.
  bool isAliasFirst = false;
  bool isTransposed = false;
  /// The stored layer's outputs fall into `parts` equal parts. This layer has
  /// `span` of them, from `part` on.
  int64_t part = 0, span = 1, parts = 1;
  /// The deviation of random weights, as a multiple of the model's.
  double spread = 1;
  bool isRouter = false;
};

/// How a checkpoint holds a tensor of experts; see graph::CheckpointAttr.
struct ExpertStorage {
  std::string alias;
  std::vector<std::string> byExpert;
  bool isTransposed = false, isInterleaved = false;
};

/// Where a larger model keeps the family's modules.
struct Nesting {
  /// Takes the place of "model." at the start of a name.
  llvm::StringRef prefix;
  /// Older checkpoints have the family's own names, after this.
  std::optional<llvm::StringRef> olderPrefix;
  /// Unless empty, checkpoints may also have this in place of "model.".
  llvm::StringRef otherPrefix;
};

struct Rope {
  /// The angle per position of each pair of elements. They cover the start of
  /// a head, or all of it.
  std::vector<float> frequencies;
  /// LongRoPE's, for documents with more than `shortLength` tokens.
  std::vector<float> longFrequencies;
  int64_t shortLength = 0;
  /// Multiplies the cosines and the sines.
  double gain = 1;
};

/// The parameters of a layer's experts, as graph.experts takes them.
struct Experts {
  mlir::Value gateUp, down;
  /// Both or neither.
  mlir::Value gateUpBias, downBias;
  /// With a limit of 0, the unit is SwiGLU.
  double limit = 0, alpha = 0;
  /// Whether it is GeGLU instead.
  bool isGeglu = false;
};

/// A `name` is a module's path in transformers, such as "model.norm".
class ModelBuilder {
public:
  using Value = mlir::Value;

  /// Matrices start as normal with this deviation.
  ModelBuilder(graph::ProgramOp program, double deviation);

  /// Names what follows in messages, reports and profiles.
  void enter(const llvm::Twine &scope);

  /// An [out, in] matrix whose sides may each have several dimensions.
  Value matrix(const llvm::Twine &name, llvm::ArrayRef<Dim> out,
               llvm::ArrayRef<Dim> in, const Storage &storage = {});
  Value bias(const llvm::Twine &name, llvm::ArrayRef<Dim> out,
             const Storage &storage = {});

  // In these five, `name` is the tensor's own.

  /// An [out, in] matrix for each expert. If `out` has two dimensions, the
  /// first is the parts.
  Value expertMatrices(const llvm::Twine &name, Dim experts,
                       llvm::ArrayRef<Dim> out, llvm::ArrayRef<Dim> in,
                       const ExpertStorage &storage);
  Value expertBiases(const llvm::Twine &name, Dim experts,
                     llvm::ArrayRef<Dim> out,
                     const ExpertStorage &storage = {}) {
    return expertMatrices(name, experts, out, {}, storage);
  }
  /// Each element starts as `mean`.
  Value vector(const llvm::Twine &name, Dim dim, double mean = 0) {
    return parameter(name, "", dim, {}, {}, mean);
  }
  /// A number for each head, as [heads, 1], which starts as `mean`.
  Value headScalars(const llvm::Twine &name, Dim heads, double mean) {
    return parameter(name, "", {heads, {"one", 1}}, {}, {}, mean);
  }
  /// A vector that is loaded and exported, but never trained.
  Value buffer(const llvm::Twine &name, Dim dim, double mean = 0);

  Value embed(Value table, graph::InputRole role,
              std::optional<int64_t> paddingIndex = {});
  /// RoBERTa's: positions start after `padToken`, and skip that token.
  Value embedPositions(Value table, int64_t padToken);
  Value linear(const llvm::Twine &name, Value input, llvm::ArrayRef<Dim> out,
               llvm::ArrayRef<Dim> in, bool hasBias,
               const Storage &storage = {});
  /// A weight for the last dimension of `input`, which starts as `mean`.
  Value normWeight(const llvm::Twine &name, Value input, double mean = 1);
  Value rmsNorm(Value input, Value weight, double epsilon);
  Value rmsNorm(const llvm::Twine &name, Value input, double epsilon);
  Value layerNorm(const llvm::Twine &name, Value input, double epsilon,
                  bool hasBias = true);
  Value add(Value lhs, Value rhs);
  /// With `roundsFactor`, the factor has only the compute precision.
  Value scale(Value input, double factor, bool roundsFactor = false);
  Value activate(graph::Function function, Value input);
  Value swiGlu(Value gate, Value up);
  /// function(gate) * up.
  Value gatedUnit(graph::Function function, Value gate, Value up);
  /// `body` takes a graph::Scalar for each operand, and returns one. The
  /// operands' features broadcast as in NumPy.
  template <typename Body, typename... Operands>
  Value map(Body body, Operands... operands) {
    return mapAll({operands...}, [&](llvm::ArrayRef<graph::Scalar> scalars) {
      return [&]<size_t... Index>(std::index_sequence<Index...>) {
        return graph::Scalar(body(scalars[Index]...));
      }(std::index_sequence_for<Operands...>());
    });
  }
  /// These four work on the last dimension. A reduction leaves it an extent
  /// of 1.
  Value sum(Value input);
  Value max(Value input);
  llvm::SmallVector<Value> split(Value input, llvm::ArrayRef<int64_t> widths);
  Value concat(llvm::ArrayRef<Value> parts);
  Value regroup(Value input, llvm::ArrayRef<int64_t> features);
  /// Gives each of `count` heads a copy of the input's one.
  Value repeatHead(Value input, int64_t count);
  Value dropout(Value input, double probability);
  /// Each token's place in its document, as an operand of a map.
  Value positions();
  Value rotaryTable(const Rope &rope);
  Value rope(Value input, Value table, bool isInterleaved = false);
  /// A `window` or a `softCap` of 0 is none.
  Value attention(Value query, Value key, Value value, double scale,
                  double dropout, int64_t window = 0, double softCap = 0,
                  Value sinks = {});

  /// A part of a depthwise convolution's weight, for channels that fall into
  /// `heads` of `size`. The storage's parts are channels.
  Value filters(const llvm::Twine &name, int64_t heads, int64_t size,
                int64_t taps, const Storage &storage = {});
  Value shortConv(Value input, Value filters);
  /// Each of the first three comes with its filters.
  Value deltaRule(std::pair<Value, Value> query, std::pair<Value, Value> key,
                  std::pair<Value, Value> value, Value decay, Value strength);

  Value topK(Value scores, int64_t k, int64_t groups = 1,
             int64_t topGroups = 1);
  Value take(Value values, Value choices);
  Value experts(Value input, Value choices, Value weights,
                const Experts &experts);
  /// Notes a router, in case `outputRouterLoss` follows.
  void routerLoss(Value probabilities, Value choices);
  /// False if no router was noted.
  bool outputRouterLoss(double factor);

  graph::LinearCrossEntropyOp crossEntropy(Value hidden, Value weight,
                                           Value bias = {}, double softCap = 0);
  /// `temperatures` and `ids` may be null.
  graph::LinearLogProbsOp logProbs(Value hidden, Value weight, double softCap,
                                   Value temperatures, Value ids);
  /// What the records have under `key`: `width` numbers for each target.
  graph::FieldOp field(llvm::StringRef key, int64_t width = 1);
  Value idField(llvm::StringRef key, int64_t width);
  Value setting(llvm::StringRef key, double fallback);
  Value stopGradient(Value input);
  Value targetMean(Value input);
  Value slotSum(Value input);
  /// Scores the targets' tokens.
  Value score(Value hidden, Value weight);
  graph::RankingLossOp rankingLoss(Value scores, Value reference);
  void output(llvm::StringRef name, Value value);

  /// Whether what follows is the frozen reference.
  bool isFrozen = false;
  /// Whether what follows is a task's head, which the weights may lack.
  bool isHead = false;
  bool hasDropout = true;
  std::optional<Nesting> nesting;

private:
  /// Built once, at its first use.
  Value input(graph::InputRole role, llvm::ArrayRef<int64_t> shape,
              mlir::Type element, int64_t window = 0);
  Value ids(graph::InputRole role);
  Value targets();
  Value mapAll(llvm::ArrayRef<Value> operands, graph::ScalarFunction body);
  /// A vector if `in` is empty, and it then starts as `mean`.
  Value parameter(const llvm::Twine &name, llvm::StringRef suffix,
                  llvm::ArrayRef<Dim> out, llvm::ArrayRef<Dim> in,
                  const Storage &storage, double mean = 0);
  Value declare(const graph::CheckpointFields &stored,
                llvm::ArrayRef<Dim> dims);
  std::string nest(const llvm::Twine &name) const;
  /// The name under the nesting's other prefix, if it has one.
  std::optional<std::string> nestOtherwise(llvm::StringRef name) const;
  /// A tensor's other names, or null if it has none.
  mlir::ArrayAttr listAliases(const llvm::Twine &name, llvm::StringRef suffix,
                              const Storage &storage);
  /// Null if the value is the one that an op assumes without it.
  mlir::FloatAttr attributeUnless(double assumed, double value);
  mlir::Type activation(llvm::ArrayRef<int64_t> features);

  mlir::OpBuilder builder;
  mlir::Location loc;
  double deviation;
  llvm::SmallDenseMap<std::pair<graph::InputRole, int64_t>, Value> inputs;
  llvm::SmallVector<Value> routerProbabilities, routerChoices;
};

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_MODELBUILDER_H
