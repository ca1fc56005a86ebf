// Each op's sharding rule; ShardingRule.h explains the notation. Throughout,
// b is the rows of the batch, s the sequence, h heads and v the vocabulary.

#include "spcc/Dialect/Graph/IR/GraphOps.h"

#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using namespace spcc::graph;

/// The first `count` of `letters`, each in the class of extents `extent`.
static std::string factors(StringRef letters, int64_t count,
                           size_t extent = 0) {
  std::string term;
  for (char letter : letters.take_front(std::max<int64_t>(count, 0)))
    term += letter + (extent ? llvm::utostr(extent) : "");
  return term;
}

static int64_t rankOf(Value value) { return tensorType(value).getRank(); }

/// The factors of an activation's features.
static std::string features(Value value, StringRef letters = "ij") {
  return factors(letters, rankOf(value) - tokenDims);
}

/// An activation whose last dimension is needed whole.
static std::string normalised(Value value) {
  return rankOf(value) == 4 ? "bshE" : "bsE";
}

/// The term of an optional operand, or of its gradient.
static std::string termIf(Value present, const std::string &term) {
  return present ? "," + term : "";
}

namespace {
/// The terms that a linear op and its two gradients have in common.
struct LinearTerms {
  LinearTerms(Value input, ValueRange outputs) : in(features(input)) {
    out = outputs.empty() ? "o" : features(outputs.front(), "op");
    for (size_t index = 0; index < std::max<size_t>(outputs.size(), 1);
         ++index) {
      std::string own = factors(out, static_cast<int64_t>(out.size()), index);
      outputTerms.push_back("bs" + own);
      weightTerms.push_back(own + in);
    }
  }

  std::string input() const { return "bs" + in; }
  std::string outputs(const std::string &suffix = "") const {
    return llvm::join(outputTerms, suffix + ",") + suffix;
  }
  std::string weights(const std::string &suffix = "") const {
    return llvm::join(weightTerms, suffix + ",") + suffix;
  }

  std::string in, out;
  SmallVector<std::string> outputTerms, weightTerms;
};
} // namespace

ShardingRule LinearOp::getShardingRule() {
  LinearTerms terms(getInput(), getOutputs());
  return terms.input() + "," + terms.weights() + "->" +
         terms.outputs("+" + terms.in);
}

ShardingRule LinearInputGradOp::getShardingRule() {
  LinearTerms terms(getResult(), getGradients());
  return terms.outputs() + "," + terms.weights() + "->" + terms.input() + "+" +
         terms.out;
}

ShardingRule LinearWeightGradOp::getShardingRule() {
  LinearTerms terms(getInput(), getGradients());
  return terms.input() + "," + terms.outputs() + "->" + terms.weights("+bs");
}

/// The scales of an activation, which are split as its first feature is.
static std::string scalesOf(const std::string &features) {
  return "bs" + factors(features, 1, /*extent=*/99);
}

ShardingRule ToFp8Op::getShardingRule() {
  if (getInputs().empty())
    return "bsi->bsi,bsi";
  LinearTerms terms(getInputs().front(), getInputs());
  return terms.outputs() + "->" + terms.outputs() + "," + scalesOf(terms.out);
}

ShardingRule Fp8LinearOp::getShardingRule() {
  LinearTerms terms(getInput(), getOutputs());
  return terms.input() + "," + scalesOf(terms.in) + "," + terms.weights() +
         "->" + terms.outputs("+" + terms.in);
}

ShardingRule Fp8InputGradOp::getShardingRule() {
  LinearTerms terms(getResult(), getGradients());
  return terms.outputs() + "," + scalesOf(terms.out) + "," + terms.weights() +
         "->" + terms.input() + "+" + terms.out;
}

ShardingRule Fp8WeightGradOp::getShardingRule() {
  LinearTerms terms(getInput(), getGradients());
  return terms.input() + "," + scalesOf(terms.in) + "," + terms.outputs() +
         "," + scalesOf(terms.out) + "->" + terms.weights("+bs");
}

ShardingRule EmbeddingOp::getShardingRule() { return "vE,bs->bsE+v"; }

ShardingRule EmbeddingGradOp::getShardingRule() { return "bsE,bs->vE+bs"; }

ShardingRule AddOp::getShardingRule() {
  std::string all = factors("bsij", rankOf(getLhs()));
  ShardingRule rule(all + "," + all + "->" + all);
  rule.isSum = true;
  return rule;
}

ShardingRule AddBiasOp::getShardingRule() {
  std::string bias = features(getInput());
  return "bs" + bias + "," + bias + "->bs" + bias;
}

ShardingRule BiasGradOp::getShardingRule() {
  std::string bias = features(getGradient());
  return "bs" + bias + "->" + bias + "+bs";
}

ShardingRule RmsNormOp::getShardingRule() {
  std::string x = normalised(getInput());
  return x + ",E->" + x;
}

ShardingRule LayerNormOp::getShardingRule() { return "bsE,E,E->bsE"; }

ShardingRule AddNormOp::getShardingRule() {
  std::string x = normalised(getLhs());
  return x + "," + x + ",E" + termIf(getBias(), "E") + "->" + x + "," + x;
}

ShardingRule NormGradOp::getShardingRule() {
  std::string x = normalised(getInput());
  return x + ",E," + x + termIf(getResidual(), x) + "->" + x + ",E+bsh";
}

static std::string elementwise(Operation *op) {
  std::string x = "bs" + features(op->getResult(0));
  return llvm::join(SmallVector<std::string>(op->getNumOperands(), x), ",") +
         "->" + x;
}

ShardingRule ActivationOp::getShardingRule() { return elementwise(*this); }

ShardingRule ActivationGradOp::getShardingRule() { return elementwise(*this); }

ShardingRule ScaleOp::getShardingRule() {
  if (rankOf(getInput()) > 0)
    return elementwise(*this);
  ShardingRule rule("->");
  rule.isSum = true;
  return rule;
}

// The mask depends on a feature's index, so a rank's features are one run.
ShardingRule DropoutOp::getShardingRule() {
  std::string x = "bs" + features(getInput(), "iJ");
  return x + ",bs->" + x;
}

ShardingRule RotaryTableOp::getShardingRule() {
  return "bs" + termIf(getIsLong(), "bs") + "->bsD";
}

ShardingRule RopeOp::getShardingRule() { return "bshD,bsT->bshD"; }

ShardingRule SwiGluOp::getShardingRule() { return "bsm,bsm->bsm"; }

ShardingRule SwiGluGradOp::getShardingRule() { return "bsm,bsm,bsm->bsm,bsm"; }

template <typename OpType>
static std::string attentionExtras(OpType op) {
  return termIf(op.getNoise(), "bS") + termIf(op.getSinks(), "K");
}

ShardingRule AttentionOp::getShardingRule() {
  return "bShD,bSh1D,bSh1V,bMS" + attentionExtras(*this) + "->bShV";
}

ShardingRule FlashMaskOp::getShardingRule() {
  return "bShD,bSh1D,bSh1V,bMS" + attentionExtras(*this) + "->bShV,bhS";
}

ShardingRule FlashMaskGradOp::getShardingRule() {
  return "bShD,bSh1D,bSh1V,bMS,bShV,bhS,bShV" + attentionExtras(*this) +
         "->bShD,bSh1D,bSh1V" + termIf(getSinks(), "K+bh");
}

static ShardingRule headTableRule(uint64_t groups) {
  ShardingRule rule("bshD->bsh1D");
  rule.groups['h'] = static_cast<int64_t>(groups);
  return rule;
}

ShardingRule GatherHeadsOp::getShardingRule() {
  return headTableRule(getGroups());
}

ShardingRule ScatterHeadsOp::getShardingRule() {
  return headTableRule(getGroups());
}

ShardingRule LinearScoreOp::getShardingRule() { return "bsE,OE,bs->bN+s"; }

ShardingRule LinearScoreGradOp::getShardingRule() {
  return "bsE,OE,bs,bN->bsE,OE+bs";
}

ShardingRule RankingLossOp::getShardingRule() {
  return "bN,bKN" + termIf(getReference(), "bN") + "->+b,+b,+b,bN" +
         (getPairRewards().empty() ? "" : ",+b,+b");
}

ShardingRule RankingLossGradOp::getShardingRule() {
  return "bN,bKN" + termIf(getReference(), "bN") + "->bN";
}

ShardingRule SumSquaresOp::getShardingRule() {
  SmallVector<std::string> terms;
  for (auto [index, input] : llvm::enumerate(getInputs()))
    terms.push_back(factors("abcd", rankOf(input), index));
  return llvm::join(terms, ",") + "->+abcd";
}

ShardingRule RoundOp::getShardingRule() {
  std::string all = factors("abcd", rankOf(getInput()));
  return all + "->" + all;
}

ShardingRule SqrtOp::getShardingRule() { return "->"; }

ShardingRule AdamWOp::getShardingRule() {
  std::string all = factors("abcd", rankOf(getGradient()));
  return all + ",,K" + termIf(getLoss(), "") + (getWeights() ? "->" + all : "");
}
