#include "Activations.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

#include "llvm/ADT/StringSet.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_CHECKFORWARDPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

bool belongsInForwardGraph(Operation *op) {
  if (auto parameter = dyn_cast<ParameterOp>(op))
    return !parameter.getMembers() && !parameter.getState() &&
           !parameter.getGroup() && parameter.getCheckpoint().getNf4Span() == 0;
  if (auto output = dyn_cast<OutputOp>(op))
    return !output.getMembers();
  if (auto input = dyn_cast<InputOp>(op))
    return input.getRole() != InputRole::Optimizer &&
           input.getRole() != InputRole::RowWeights &&
           !input.getBidirectional();
  if (auto linear = dyn_cast<LinearOp>(op); linear && linear.getFp8())
    return false;
  if (auto topK = dyn_cast<TopKOp>(op))
    return !topK.getIsToken();
  if (auto experts = dyn_cast<ExpertsOp>(op))
    return !experts.getAdapterDims() && !experts.getAdapterScale();
  if (auto conv = dyn_cast<ShortConvOp>(op))
    return !conv.getFilterHeads();
  if (auto rule = dyn_cast<DeltaRuleOp>(op))
    return !rule.getKeyHeads() && !rule.getKeyFilterHeads() &&
           !rule.getValueFilterHeads();
  if (auto layer = dyn_cast<LinearCrossEntropyOp>(op))
    return !layer.getLogProbs() && !layer.getLikeliest();
  if (auto layer = dyn_cast<LinearLogProbsOp>(op))
    return !layer.getLikeliest();
  return op->hasTrait<UserWritable>();
}

/// A matrix's type may split the checkpoint's columns and rows, but not mix
/// them.
LogicalResult checkParameter(ParameterOp op) {
  CheckpointAttr stored = op.getCheckpoint();
  if (stored.getName() == "__metadata__")
    return op.emitOpError("has a name that safetensors keeps for itself");
  if (stored.getBuffer() && !op.getFrozen())
    return op.emitOpError("is a buffer, and so must be frozen");
  if (stored.getShape().size() != 2)
    return success();
  int64_t columns = stored.getShape()[stored.getTransposed() ? 0 : 1],
          product = 1;
  for (int64_t extent : llvm::reverse(op.getType().getShape()))
    product *= product < columns ? extent : 1;
  if (product != columns)
    return op.emitOpError()
           << "has a type that does not end in the checkpoint's " << columns
           << " columns. Is `transposed = true` missing, or too much?";
  return success();
}

LogicalResult checkOutput(OutputOp op) {
  int64_t rank = tensorType(op.getValue()).getRank();
  bool isBySlot = op.getName() == StringRef(sprun::outputs::slotLosses) ||
                  op.getName() == StringRef(sprun::outputs::rewards);
  if (rank != (isBySlot ? tokenDims : 0))
    return op.emitOpError("must be a scalar, or tensor<?x?xf32> under the name "
                          "slot_losses or rewards");
  return success();
}

LogicalResult checkPrimitive(Operation *op) {
  auto isFixed = [](Type type) {
    return cast<ShapedType>(type).hasStaticShape();
  };
  for (Type type : op->getOperandTypes())
    if (isFixed(type) && isPerToken(type))
      return op->emitOpError(
          "cannot take a parameter of more than two dimensions");
  if (isa<SumOp>(op) && !isFixed(op->getOperandTypes().front()) &&
      !isPerToken(op->getResultTypes().front()))
    return op->emitOpError("cannot sum over tokens, which would mix records");
  return success();
}

/// Expert parallelism splits the parameters for all their users.
LogicalResult checkExperts(ExpertsOp op) {
  for (Value value : op.getParameters())
    if (!value.getDefiningOp<ParameterOp>() ||
        !llvm::all_of(value.getUsers(), llvm::IsaPred<ExpertsOp>))
      return op.emitOpError("must have parameters that only experts use as its "
                            "matrices and biases");
  return success();
}

LogicalResult checkChoices(Operation *op) {
  bool takesChoices = isa<TakeOp, ExpertsOp, RouterLossOp>(op);
  for (Value operand : op->getOperands()) {
    bool isChoices = isa<TopKOp>(operand.getDefiningOp());
    if (isChoices && !takesChoices)
      return op->emitOpError("cannot take a router's choices");
    if (takesChoices && !isChoices &&
        tensorType(operand).getElementType().isInteger())
      return op->emitOpError("must have choices from a graph.top_k");
  }
  return success();
}

/// Under dpo the targets are an answer's tokens, and under reward only its
/// last.
LogicalResult checkRanking(RankingLossOp op, StringRef task) {
  StringRef only = op.getReference()                               ? "dpo"
                   : op.getScores().getDefiningOp<LinearScoreOp>() ? "reward"
                                                                   : "";
  if (only.empty() ? task == "reward" || task == "dpo" : task == only)
    return success();
  return op.emitOpError() << "is for --task "
                          << (only.empty() ? "reward or dpo" : only) << ", not "
                          << task;
}

/// The values of a loss stay f32, which the ops of a model do not take.
LogicalResult checkLossValues(ProgramOp program) {
  DenseSet<Value> ofLoss;
  for (Operation &op : *program.getBody()) {
    bool takesAny = false, takesOthers = false;
    for (OpOperand &use : op.getOpOperands()) {
      RankedTensorType type = tensorType(use.get());
      bool isOfLoss = ofLoss.contains(use.get());
      if (isOfLoss && !isLossOperand(use) && !op.hasTrait<Primitive>())
        return op.emitOpError(
            "cannot take a value of the loss, which is always "
            "f32. Use a graph.map.");
      takesAny |= isOfLoss;
      takesOthers |= !isOfLoss && type.getRank() > tokenDims;
    }
    if (isa<FieldOp, SettingOp, LinearLogProbsOp, SlotValueOp>(op) ||
        (takesAny && !takesOthers))
      for (Value result : op.getResults())
        if (tensorType(result).getRank() > tokenDims)
          ofLoss.insert(result);
  }
  return success();
}

/// The runtime fills one input for each key.
template <typename OpType>
LogicalResult checkKeys(ProgramOp program) {
  llvm::StringMap<OpType> declared;
  for (auto op : program.getOps<OpType>())
    if (OpType first = declared.try_emplace(op.getKey(), op).first->second;
        first.getType() != op.getType() ||
        first.getProperties() != op.getProperties())
      return op.emitOpError()
             << "declares " << op.getKeyAttr() << " again, in another way";
  return success();
}

LogicalResult checkFields(ProgramOp program) {
  llvm::StringSet<> settings;
  for (auto op : program.getOps<SettingOp>())
    if (!op->use_empty())
      settings.insert(op.getKey());
  for (auto op : program.getOps<FieldOp>())
    if (op.getNeededBy() && !settings.contains(*op.getNeededBy()))
      return op.emitOpError() << "is needed by " << op.getNeededByAttr()
                              << ", which is no setting that the graph uses";
  return success(succeeded(checkKeys<FieldOp>(program)) &&
                 succeeded(checkKeys<SettingOp>(program)));
}

LogicalResult checkOp(Operation *op, StringRef task) {
  if (!belongsInForwardGraph(op))
    return op->emitOpError(
        "is the compiler's own, and has no place in a forward graph");
  if (auto epsilon = op->getAttrOfType<FloatAttr>("epsilon");
      epsilon && !(epsilon.getValueAsDouble() >= 0))
    return op->emitOpError("must have an epsilon of at least 0");
  if (auto embedding = dyn_cast<EmbeddingOp>(op);
      embedding &&
      std::cmp_greater_equal(embedding.getPaddingIndex().value_or(0),
                             tensorType(embedding.getTable()).getDimSize(0)))
    return op->emitOpError("has a padding_index outside its table");
  if (auto ranking = dyn_cast<RankingLossOp>(op);
      ranking && failed(checkRanking(ranking, task)))
    return failure();
  if (auto input = dyn_cast<InputOp>(op);
      input && input.getRole() == InputRole::AnswerRanks && task != "reward" &&
      task != "dpo")
    return op->emitOpError()
           << "answer_ranks is for --task reward or dpo, not " << task;
  if (failed(checkChoices(op)))
    return failure();
  if (auto experts = dyn_cast<ExpertsOp>(op))
    return checkExperts(experts);
  if (op->hasTrait<Primitive>())
    return checkPrimitive(op);
  if (auto parameter = dyn_cast<ParameterOp>(op))
    return checkParameter(parameter);
  auto output = dyn_cast<OutputOp>(op);
  return output ? checkOutput(output) : success();
}

LogicalResult checkProgram(ProgramOp program, StringRef task) {
  llvm::StringSet<> present;
  for (Operation &op : *program.getBody()) {
    if (failed(checkOp(&op, task)))
      return failure();
    if (auto input = dyn_cast<InputOp>(op); input && !input->use_empty())
      present.insert("the input " + input.getInputName());
    if (auto output = dyn_cast<OutputOp>(op))
      present.insert(("the output " + output.getName()).str());
  }
  SmallVector<StringRef> needed = {"the input tokens", "the input targets",
                                   "the output loss"};
  if (task == "reward" || task == "dpo")
    needed.append(
        {"the input rankings", "the output accuracy", "the output margin"});
  for (StringRef name : needed)
    if (!present.contains(name))
      return emitError(program.getLoc())
             << "for --task " << task << ", @forward must use " << name;
  return success(succeeded(checkFields(program)) &&
                 succeeded(checkLossValues(program)));
}

struct CheckForward : impl::CheckForwardPassBase<CheckForward> {
  using Base::Base;

  void runOnOperation() override {
    if (ProgramOp program = getForwardProgram(getOperation());
        program && failed(checkProgram(program, task)))
      signalPassFailure();
  }
};

} // namespace
} // namespace spcc::graph
