// A layer's experts and their gradients, a tile of tokens at a time.
//
//   own tokens ─gather─▶ tile ─sort─▶ rows ─MLPs─▶ rows ─combine─▶ tile
//   ─scatter─▶ own tokens
//
// The rows have room for every choice that could fall on the rank's experts. So
// all sizes are static, and only the device knows how many rows are in use.

#include "ExpertAdapter.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"

using namespace mlir;
using namespace spcc::graph;

namespace spcc::lowering {
namespace {

/// The tokens of all ranks in a tile, and the order of their choices.
struct ExpertTile {
  /// The rank's own tokens in it.
  Tile own;
  View input, choices, weights;
  /// Of the result; null in the forward pass.
  View gradient;
  View offsets, slots, places;
  /// The rows that even routing fills.
  int64_t expectedRows = 0;
};

/// What the experts compute from a tile's sorted rows.
struct ExpertRows {
  View input, gateUp, hidden;
};

View gateOf(const View &gateUp) { return gateUp.part(1, 0, 2); }
View upOf(const View &gateUp) { return gateUp.part(1, 1, 2); }

/// [experts, 2, mlp...] as [experts, 2 × mlp...].
View joinGateAndUp(const View &view) {
  return view ? view.flatten(1, 3) : view;
}

/// Turns each expert's matrix.
View transposeEach(const View &matrices) {
  return matrices.moveToFront(2).moveToFront(1);
}

/// A linear layer for each expert.
struct ExpertLinear {
  /// [experts, out, in] and [experts, out].
  View matrices, bias;
  std::optional<ExpertAdapter> adapter;
  /// Null where nothing reads them.
  View matricesGrad, biasGrad;
};

class ExpertLayer {
public:
  template <typename OpType>
  ExpertLayer(OpType op, Lowering &l, Value gradient)
      : l(l), axes(Sharding::of(op.getGateUp()).dims[0]),
        ranks(l.getMesh().getSize(axes)), input(l.view(op.getInput()).tokens()),
        choices(l.view(op.getChoices()).tokens()),
        weights(l.makeDense(l.view(op.getWeights())).tokens()),
        gradient(gradient ? l.view(gradient).tokens() : View()),
        gateUp{joinGateAndUp(l.view(op.getGateUp()))},
        down{l.view(op.getDown())}, limit(optionalScalar(op.getLimitAttr())),
        alpha(optionalScalar(op.getAlphaAttr())),
        geglu(op.getGeglu() ? std::optional(true) : std::nullopt) {
    for (size_t first = 0; first < op.getAdapters().size(); first += 2)
      findAdapted(op, first).adapter.emplace(
          l, op.getAdapters()[first], op.getAdapters()[first + 1],
          findUpDims(op, first), op.getAdapterScaleAttr().getValueAsDouble());
    if (op.getBiases().empty())
      return;
    gateUp.bias = joinGateAndUp(l.view(op.getBiases()[0]));
    down.bias = shareBias(l.view(op.getBiases()[1]),
                          Sharding::of(op.getDown()).dims.back());
  }

  void lowerForward(const View &result) {
    forEachTile([&](const ExpertTile &tile) {
      ExpertRows rows = activate(tile);
      combine(tile, project(tile, rows.hidden, down), tile.weights, result);
    });
  }

  /// A gradient that nothing reads is not computed.
  void lowerBackward(ExpertsGradOp op) {
    auto allocateIfUsed = [&](Value result) {
      return result.use_empty() ? View() : l.allocate(result).tokens();
    };
    View inputGrad = allocateIfUsed(op.getInputGrad());
    View weightsGrad = allocateIfUsed(op.getWeightsGrad());
    beginGradients(op);
    forEachTile([&](const ExpertTile &tile) {
      ExpertRows rows = activate(tile);
      if (weightsGrad)
        differentiateWeights(tile, rows.hidden, weightsGrad);
      View outputGrad = dispatch(tile, tile.gradient, tile.weights);
      View hiddenGrad = differentiate(tile, outputGrad, rows.hidden, down,
                                      /*needsInputGrad=*/true);
      View unitGrad = allocateRows(tile, gateUp.matrices.shape[1]);
      l.launch<kernels::GroupedGluGrad>({.gate = gateOf(rows.gateUp),
                                         .up = upOf(rows.gateUp),
                                         .dy = hiddenGrad,
                                         .offsets = tile.offsets,
                                         .dgate = gateOf(unitGrad),
                                         .dup = upOf(unitGrad),
                                         .limit = limit,
                                         .alpha = alpha,
                                         .expectedRows = tile.expectedRows,
                                         .geglu = geglu});
      if (View rowsGrad = differentiate(tile, unitGrad, rows.input, gateUp,
                                        static_cast<bool>(inputGrad)))
        combine(tile, rowsGrad, /*factors=*/{}, inputGrad);
    });
    for (ExpertLinear *linear : {&gateUp, &down})
      if (linear->adapter)
        linear->adapter->finishGradients();
  }

private:
  int64_t countOwnExperts() const { return down.matrices.shape[0]; }

  // In these two, `first` is the index of an A among the op's adapters.

  template <typename OpType>
  static StringRef findUpDims(OpType op, size_t first) {
    return cast<StringAttr>(op.getAdapterDimsAttr()[first + 1]).getValue();
  }
  template <typename OpType>
  ExpertLinear &findAdapted(OpType op, size_t first) {
    return findUpDims(op, first).contains('P') ? gateUp : down;
  }

  void beginGradients(ExpertsGradOp op) {
    auto begin = [&](ExpertLinear &linear, Value matrices, size_t index) {
      if (!op.getBiases().empty())
        linear.biasGrad = l.accumulatorIfUsed(op.getExtraGrads()[index]);
      // A bias is summed by its matrix's kernel.
      linear.matricesGrad = linear.biasGrad ? l.accumulator(matrices)
                                            : l.accumulatorIfUsed(matrices);
    };
    begin(gateUp, op.getGateUpGrad(), 0);
    begin(down, op.getDownGrad(), 1);
    gateUp.matricesGrad = joinGateAndUp(gateUp.matricesGrad);
    gateUp.biasGrad = joinGateAndUp(gateUp.biasGrad);
    ValueRange results = op.getExtraGrads().take_back(op.getAdapters().size());
    for (size_t first = 0; first < results.size(); first += 2)
      if (std::optional<ExpertAdapter> &adapter =
              findAdapted(op, first).adapter)
        adapter->beginGradients(results[first], results[first + 1]);
  }

  /// The ranks that split the MLP each add a share of the last bias.
  View shareBias(const View &bias, const Axes &splitting) {
    int64_t parts = l.getMesh().getSize(splitting);
    if (parts == 1)
      return bias;
    View share = l.temporary(l.f32(), bias.shape);
    l.launchMap(
        {bias.flatten(1, 1), share.flatten(1, 1)},
        [&](ArrayRef<Scalar> x) { return x[0] / static_cast<double>(parts); });
    return share;
  }

  /// Tiles are as equal as they can be, since a short one wastes the GEMMs.
  void forEachTile(function_ref<void(const ExpertTile &)> emit) {
    int64_t tokens = input.shape[0];
    int64_t most = std::max<int64_t>(l.getOptions().expertTile / ranks, 1);
    int64_t count = llvm::divideCeilSigned(tokens, most);
    auto gatherTile = [&](int64_t index) {
      int64_t start = tokens * index / count;
      Tile own{start, tokens * (index + 1) / count - start, /*repeats=*/false};
      return ExpertTile{own, gather(own, input), gather(own, choices),
                        gather(own, weights), gather(own, gradient)};
    };
    std::optional<ExpertTile> next;
    for (int64_t index = 0; index < count; ++index) {
      ExpertTile tile = next ? *next : gatherTile(index);
      if (l.getOptions().gathersAhead && index + 1 < count)
        next = gatherTile(index + 1);
      sort(tile);
      emit(tile);
    }
  }

  /// A matrix with a row for each token of a tile, for each of the rank's own.
  View allocateTile(const View &own) {
    return l.temporary(own.element, {ranks * own.shape[0], own.shape[1]},
                       plan::BufferKind::Experts);
  }

  View gather(Tile own, const View &all) {
    if (!all || ranks == 1)
      return all ? own.of(all) : all;
    View gathered = allocateTile(own.of(all));
    l.collective(plan::CollectiveKind::AllGather, axes,
                 l.makeDense(own.of(all)), gathered);
    return gathered;
  }

  /// `write` gives this rank's terms for all of a tile's tokens. Each rank's
  /// `result` gets the sums for its own.
  void scatter(const ExpertTile &tile, const View &result,
               function_ref<void(const View &)> write) {
    View own = tile.own.of(result);
    View sums = own.isDense() ? own : l.temporary(own.element, own.shape);
    View terms = ranks == 1 ? sums : allocateTile(own);
    write(terms);
    if (ranks > 1)
      l.collective(plan::CollectiveKind::ReduceScatter, axes, terms, sums);
    if (!own.isDense())
      l.copy(sums, own);
  }

  void sort(ExpertTile &tile) {
    int64_t tokens = tile.choices.shape[0], k = choices.shape[1],
            experts = countOwnExperts();
    auto indices = [&](ArrayRef<int64_t> shape) {
      return l.temporary(l.i32(), shape, plan::BufferKind::Experts);
    };
    SmallVector<int32_t> ranges;
    for (int64_t rank = 0; rank < ranks; ++rank)
      ranges.append({static_cast<int32_t>(rank * experts),
                     static_cast<int32_t>(experts)});
    tile.offsets = indices(experts + 1);
    tile.slots = indices(tokens * std::min(k, experts));
    tile.places = indices({tokens, k});
    tile.expectedRows = tokens * k / ranks;
    l.launch<kernels::SortByExpert>(
        {.choices = tile.choices,
         .range = ranks == 1 ? View() : l.constantByRank(ranges, axes),
         .offsets = tile.offsets,
         .slots = tile.slots,
         .places = tile.places});
  }

  View allocateRows(const ExpertTile &tile, int64_t width) {
    return l.temporary(input.element, {tile.slots.size(), width},
                       plan::BufferKind::Experts);
  }

  View dispatch(const ExpertTile &tile, const View &tokens,
                const View &factors = {}) {
    View rows = allocateRows(tile, tokens.shape[1]);
    l.launch<kernels::Dispatch>({.x = tokens,
                                 .slots = tile.slots,
                                 .offsets = tile.offsets,
                                 .weights = factors,
                                 .y = rows,
                                 .k = choices.shape[1],
                                 .expectedRows = tile.expectedRows});
    return rows;
  }

  View multiply(const ExpertTile &tile, const View &rows, const View &matrices,
                const View &bias = {}) {
    View product = allocateRows(tile, matrices.shape[2]);
    l.launch<kernels::GroupedMatmul>({.a = rows,
                                      .b = matrices,
                                      .offsets = tile.offsets,
                                      .bias = bias,
                                      .c = product,
                                      .expectedRows = tile.expectedRows});
    return product;
  }

  void addProduct(const ExpertTile &tile, const View &rows,
                  const View &matrices, const View &sum) {
    l.launch<kernels::GroupedMatmul>({.a = rows,
                                      .b = matrices,
                                      .offsets = tile.offsets,
                                      .c = sum,
                                      .accumulate = true,
                                      .expectedRows = tile.expectedRows});
  }

  View project(const ExpertTile &tile, const View &rows,
               const ExpertLinear &linear) {
    View result =
        multiply(tile, rows, transposeEach(linear.matrices), linear.bias);
    if (const auto &adapter = linear.adapter)
      addProduct(tile, multiply(tile, rows, transposeEach(adapter->down)),
                 adapter->up, result);
    return result;
  }

  /// Adds to the gradients of the parameters. Returns that of `rows`, if it is
  /// needed.
  View differentiate(const ExpertTile &tile, const View &resultGrad,
                     const View &rows, const ExpertLinear &linear,
                     bool needsInputGrad) {
    addWeightGrad(tile, resultGrad, rows, linear.matricesGrad, linear.biasGrad);
    View rowsGrad =
        needsInputGrad ? multiply(tile, resultGrad, linear.matrices) : View();
    if (const auto &adapter = linear.adapter) {
      View low = multiply(tile, rows, transposeEach(adapter->down));
      View lowGrad = multiply(tile, resultGrad, transposeEach(adapter->up));
      addWeightGrad(tile, low, resultGrad, adapter->upGrad);
      addWeightGrad(tile, lowGrad, rows, adapter->downGrad);
      if (rowsGrad)
        addProduct(tile, lowGrad, adapter->down, rowsGrad);
    }
    return rowsGrad;
  }

  ExpertRows activate(const ExpertTile &tile) {
    ExpertRows rows{.input = dispatch(tile, tile.input)};
    rows.gateUp = project(tile, rows.input, gateUp);
    rows.hidden = allocateRows(tile, down.matrices.shape[2]);
    l.launch<kernels::GroupedGlu>({.gate = gateOf(rows.gateUp),
                                   .up = upOf(rows.gateUp),
                                   .offsets = tile.offsets,
                                   .y = rows.hidden,
                                   .limit = limit,
                                   .alpha = alpha,
                                   .expectedRows = tile.expectedRows,
                                   .geglu = geglu});
    return rows;
  }

  void combine(const ExpertTile &tile, const View &rows, const View &factors,
               const View &result) {
    scatter(tile, result, [&](const View &terms) {
      l.launch<kernels::Combine>({.y = rows,
                                  .places = tile.places,
                                  .weights = factors,
                                  .out = terms,
                                  .expectedRows = tile.expectedRows});
    });
  }

  void differentiateWeights(const ExpertTile &tile, const View &hidden,
                            const View &result) {
    View output = project(tile, hidden, down);
    scatter(tile, result, [&](const View &terms) {
      l.launch<kernels::CombineGrad>({.y = output,
                                      .dout = tile.gradient,
                                      .places = tile.places,
                                      .dweights = terms,
                                      .expectedRows = tile.expectedRows});
    });
  }

  void addWeightGrad(const ExpertTile &tile, const View &outputGrad,
                     const View &rows, const View &sum,
                     const View &biasSum = {}) {
    if (sum)
      l.launch<kernels::GroupedWeightGrad>({.a = outputGrad,
                                            .b = rows,
                                            .offsets = tile.offsets,
                                            .c = sum,
                                            .bias = biasSum,
                                            .expectedRows = tile.expectedRows});
  }

  Lowering &l;
  /// Those that split the experts, and the ranks along them.
  Axes axes;
  int64_t ranks;
  /// For the rank's own tokens.
  View input, choices, weights, gradient;
  ExpertLinear gateUp, down;
  std::optional<double> limit, alpha;
  std::optional<bool> geglu;
};

LogicalResult checkExpertTiles(ExpertsOp op, Lowering &l) {
  MeshAttr mesh = l.getMesh();
  int64_t ranks = mesh.getSize(Sharding::of(op.getGateUp()).dims[0]);
  int64_t least = ranks * llvm::divideCeilSigned(
                              countLocalTokens(op.getInput().getType(), mesh),
                              plan::maxTiles);
  if (std::max(l.getOptions().expertTile, ranks) < least)
    return emitError(op.getLoc())
           << "the experts would have over " << plan::maxTiles
           << " tiles. Give an --expert-tile of " << least << " or more.";
  return success();
}

void lowerExperts(ExpertsOp op, Lowering &l) {
  ExpertLayer(op, l, /*gradient=*/{}).lowerForward(l.allocate(op).tokens());
}

void lowerExpertsGrad(ExpertsGradOp op, Lowering &l) {
  ExpertLayer(op, l, op.getGradient()).lowerBackward(op);
}

} // namespace

void addExpertRules(LoweringRules &rules) {
  rules.addPreparation(checkExpertTiles);
  rules.add(lowerExperts);
  rules.add(lowerExpertsGrad);
}

} // namespace spcc::lowering
