#include "ExpertAdapters.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

#include "llvm/ADT/SetOperations.h"

#include <cmath>

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_ADDADAPTERSPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

/// A table that is also looked up would change for both uses when merged.
bool isAdaptable(ParameterOp weight) {
  return weight && !weight.getCheckpoint().getHead() &&
         !weight.getCheckpoint().getRouter() && !weight->use_empty() &&
         llvm::all_of(weight->getUsers(), llvm::IsaPred<LinearOp>);
}

bool isInAttention(ParameterOp weight) {
  return llvm::any_of(
      weight.getAxes().getAsValueRange<StringAttr>(), [](StringRef axis) {
        return axis == "heads" || axis == "kv_heads" || axis == "latent";
      });
}

class Adapters {
public:
  Adapters(int64_t rank, double scale, double dropout)
      : rank(rank), scale(scale), dropout(dropout) {}

  LogicalResult adapt(LinearOp op, ParameterOp weight, Value output) {
    CheckpointAttr stored = weight.getCheckpoint();
    RankedTensorType input = tensorType(op.getInput());
    size_t inDims = input.getRank() - tokenDims;
    int64_t in = ShapedType::getNumElements(input.getShape().take_back(inDims));
    if (stored.getShape().size() != 2 || stored.getStart() % in != 0 ||
        stored.getShape()[stored.getTransposed() ? 0 : 1] != in)
      return weight.emitOpError("must be stored as [out, in] for --lora-rank");

    OpBuilder builder(op->getBlock(), std::next(op->getIterator()));
    Location loc = op.getLoc();
    // The parts of a fused tensor share its A.
    Value &low =
        projections[{stored.getName(), op.getInput(), weight.getFrozen()}];
    if (!low) {
      Type type = input.clone({input.getDimSize(0), input.getDimSize(1), rank});
      low = LinearOp::create(builder, loc, type,
                             drop(builder, op.getInput(), loc),
                             getMatrix(weight, inDims, /*isDown=*/true))
                ->getResult(0);
      low = ScaleOp::create(builder, loc, type, low, APFloat(scale));
    }
    if (op->isBeforeInBlock(low.getDefiningOp()))
      builder.setInsertionPointAfterValue(low);
    Value term = LinearOp::create(builder, loc, output.getType(), low,
                                  getMatrix(weight, inDims, /*isDown=*/false))
                     ->getResult(0);
    auto sum = AddOp::create(builder, loc, output.getType(), output, term);
    output.replaceAllUsesExcept(sum, sum);
    return success();
  }

  bool empty() const { return matrices.empty(); }

private:
  Value drop(OpBuilder &builder, Value input, Location loc) {
    if (dropout == 0)
      return input;
    if (!noise) {
      auto atStart = OpBuilder::atBlockBegin(builder.getBlock());
      noise = InputOp::create(
          atStart, loc,
          RankedTensorType::get(
              tensorType(input).getShape().take_front(tokenDims),
              builder.getI32Type()),
          InputRole::Noise, /*window=*/nullptr, /*pad_token=*/nullptr);
    }
    return DropoutOp::create(builder, loc, input.getType(), input, noise,
                             APFloat(dropout));
  }

  /// A is [rank, in...], and B is [out..., rank].
  Value getMatrix(ParameterOp weight, size_t inDims, bool isDown) {
    CheckpointAttr stored = weight.getCheckpoint();
    Value &matrix = matrices[{isDown ? stored.getName() : stored.getKey(),
                              isDown, weight.getFrozen()}];
    if (matrix)
      return matrix;
    OpBuilder builder(weight);
    auto reshape = [&](auto all, auto middle) {
      auto kept = llvm::to_vector(isDown ? all.take_back(inDims)
                                         : all.drop_back(inDims));
      kept.insert(isDown ? kept.begin() : kept.end(), middle);
      return kept;
    };
    int64_t in = stored.getShape()[stored.getTransposed() ? 0 : 1];
    int64_t out = stored.getShape()[stored.getTransposed() ? 1 : 0];
    StringRef layer = stored.getName().getValue();
    layer.consume_back(".weight");
    auto checkpoint = CheckpointAttr::get(
        {.name = builder.getStringAttr(
             layer + (isDown ? ".lora_A.weight" : ".lora_B.weight")),
         .shape = {isDown ? rank : out, isDown ? in : rank},
         .bound = isDown ? builder.getF64FloatAttr(1 / std::sqrt(in)) : nullptr,
         .start = isDown ? 0 : stored.getStart() / in * rank,
         .adapts = stored.getName()});
    RankedTensorType type = weight.getType();
    return matrix = ParameterOp::create(
               builder, weight.getLoc(),
               type.clone(reshape(type.getShape(), rank)), checkpoint,
               builder.getArrayAttr(reshape(weight.getAxes().getValue(),
                                            builder.getStringAttr("rank"))),
               /*group=*/nullptr, weight.getFrozen(), /*members=*/nullptr,
               /*state=*/nullptr);
  }

  int64_t rank;
  double scale, dropout;
  Value noise;
  DenseMap<std::tuple<StringAttr, int, int>, Value> matrices;
  DenseMap<std::tuple<StringAttr, Value, int>, Value> projections;
};

struct AddAdapters : impl::AddAdaptersPassBase<AddAdapters> {
  using Base::Base;

  /// The parameters that stay trained beside the adapters.
  std::optional<ParameterKeys> chooseTrained(ArrayRef<ParameterOp> parameters,
                                             Location loc) {
    std::optional<ParameterKeys> trained =
        matchModules(llvm::to_vector(trainedModules), parameters, loc);
    for (ParameterOp op : trained ? parameters : ArrayRef<ParameterOp>())
      if ((trainsHead && op.getCheckpoint().getHead()) ||
          (trainsVocabulary &&
           llvm::is_contained(op.getAxes().getAsValueRange<StringAttr>(),
                              "vocab")))
        trained->insert(op.getCheckpoint().getKey());
    // PEFT saves the head whole, also where only its tied table was named.
    getOperation().walk([&](OutputLayerOpInterface loss) {
      auto table = loss.getWeight().getDefiningOp<ParameterOp>();
      auto bias = loss.getBias() ? loss.getBias().getDefiningOp<ParameterOp>()
                                 : nullptr;
      if (trained && table && bias &&
          trained->contains(table.getCheckpoint().getKey()))
        trained->insert(bias.getCheckpoint().getKey());
    });
    return trained;
  }

  std::optional<ParameterKeys> chooseLayers(ProgramOp program,
                                            ArrayRef<ParameterOp> parameters) {
    SmallVector<std::string> patterns(targets.begin(), targets.end());
    // As in PEFT, naming only experts leaves the linear layers alone.
    if (patterns.empty() && !expertTargets.empty())
      return ParameterKeys();
    auto candidates = llvm::filter_to_vector(parameters, isAdaptable);
    bool hasExperts = !program.getOps<ExpertsOp>().empty();
    if (patterns.empty()) {
      patterns = {"all-linear"};
      if (hasExperts)
        llvm::erase_if(candidates, std::not_fn(isInAttention));
    }
    if (candidates.empty()) {
      emitError(program.getLoc(),
                "--lora-rank: there is no linear layer to adapt");
      return std::nullopt;
    }
    return matchTargets(patterns, candidates, hasExperts, program.getLoc());
  }

  LogicalResult addTo(ProgramOp program) {
    Location loc = program.getLoc();
    auto parameters =
        llvm::filter_to_vector(program.getOps<ParameterOp>(),
                               [](ParameterOp op) { return !op.getFrozen(); });
    std::optional<ParameterKeys> trained = chooseTrained(parameters, loc);
    std::optional<ParameterKeys> adapted = chooseLayers(program, parameters);
    std::optional<ParameterKeys> experts = matchParameters(
        llvm::to_vector(expertTargets), listExpertMatrices(program), loc);
    if (!trained || !adapted || !experts)
      return failure();
    if (!experts->empty() && dropout > 0)
      return emitError(loc,
                       "--lora-parameters: as in PEFT, adapters of experts "
                       "need a --lora-dropout of 0");

    auto size = static_cast<double>(rank);
    double scale = alpha / (isRankStabilised ? std::sqrt(size) : size);
    llvm::set_subtract(*experts, *trained);
    if (failed(adaptExperts(program, *experts, rank, scale)))
      return failure();
    Adapters adapters(rank, scale, dropout);
    for (LinearOp op : llvm::to_vector(program.getOps<LinearOp>()))
      for (auto [value, output] :
           llvm::zip_equal(op.getWeights(), op.getOutputs()))
        if (auto weight = value.getDefiningOp<ParameterOp>();
            isAdaptable(weight) &&
            adapted->contains(weight.getCheckpoint().getKey()) &&
            !trained->contains(weight.getCheckpoint().getKey()) &&
            failed(adapters.adapt(op, weight, output)))
          return failure();
    if (adapters.empty() && experts->empty())
      return emitError(loc, "--train-modules leaves no layer to adapt");
    for (ParameterOp parameter : parameters)
      parameter.setFrozen(
          !trained->contains(parameter.getCheckpoint().getKey()));
    return success();
  }

  void runOnOperation() override {
    if (ProgramOp program = getForwardProgram(getOperation());
        rank > 0 && program && failed(addTo(program)))
      signalPassFailure();
  }
};

} // namespace
} // namespace spcc::graph
