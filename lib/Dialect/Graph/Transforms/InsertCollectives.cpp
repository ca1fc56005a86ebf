#include "spcc/Dialect/Graph/IR/GraphOps.h"
#include "spcc/Dialect/Graph/Transforms/Passes.h"

#include "mlir/Transforms/WalkPatternRewriteDriver.h"

using namespace mlir;

namespace spcc::graph {

#define GEN_PASS_DEF_INSERTCOLLECTIVESPASS
#include "spcc/Dialect/Graph/Transforms/Passes.h.inc"

namespace {

class Route {
public:
  Route(ReshardOp op, OpBuilder &builder)
      : builder(builder), loc(op.getLoc()), value(op.getInput()),
        now(Sharding::of(value)), goal(Sharding::of(op.getResult())) {}

  Value build() {
    while (now != goal)
      if (!addAxis() && !reduce())
        gather();
    return value;
  }

private:
  template <typename OpType, typename... Dims>
  void emit(ArrayRef<Axis> axes, Dims... dims) {
    value = OpType::create(builder, loc, now.applyTo(value.getType()), value,
                           AxesAttr::get(builder.getContext(), axes), dims...)
                ->getResult(0);
  }

  /// Whether `dim` has axes that must come off it.
  bool hasExcess(size_t dim) const {
    return !startsWith(goal.dims[dim], now.dims[dim]);
  }

  /// Puts the next wanted axis on some dimension, if one step can.
  bool addAxis() {
    for (size_t to = 0; to < now.dims.size(); ++to) {
      if (hasExcess(to) || now.dims[to] == goal.dims[to])
        continue;
      Axis axis = goal.dims[to][now.dims[to].size()];
      const auto *holder = llvm::find_if(now.dims, [&](const Axes &axes) {
        return llvm::is_contained(axes, axis);
      });
      size_t from = holder - now.dims.begin();
      if (from < now.dims.size()) {
        // The axes that are faster than this one must move with it.
        Axes axes(llvm::find(*holder, axis), holder->end());
        if (!startsWith(ArrayRef(goal.dims[to]).drop_front(now.dims[to].size()),
                        axes))
          continue;
        now.dims[from].pop_back_n(axes.size());
        now.dims[to].append(axes);
        emit<AllToAllOp>(axes, from, to);
        return true;
      }
      now.dims[to].push_back(axis);
      if (now.isPartial(axis)) {
        Axes axes(
            ArrayRef(goal.dims[to])
                .drop_front(now.dims[to].size() - 1)
                .take_while([&](Axis next) { return now.isPartial(next); }));
        now.dims[to].append(axes.begin() + 1, axes.end());
        now.removePartial(axes);
        emit<ReduceScatterOp>(axes, to);
      } else {
        emit<SliceOp>(axis, to);
      }
      return true;
    }
    return false;
  }

  /// Sums over the partial axes that are wanted nowhere.
  bool reduce() {
    Sharding unwanted = now;
    unwanted.removePartial(goal.partial);
    for (const Axes &axes : goal.dims)
      unwanted.removePartial(axes);
    if (unwanted.partial.empty())
      return false;
    now.removePartial(unwanted.partial);
    emit<AllReduceOp>(unwanted.partial);
    return true;
  }

  /// When nothing else applies, some dimension has an axis too many.
  void gather() {
    size_t from = 0;
    while (!hasExcess(from))
      ++from;
    Axes axes = {now.dims[from].pop_back_val()};
    while (hasExcess(from) && !goal.isSplitBy(now.dims[from].back()))
      axes.insert(axes.begin(), now.dims[from].pop_back_val());
    emit<AllGatherOp>(axes, from);
  }

  OpBuilder &builder;
  Location loc;
  Value value;
  Sharding now, goal;
};

LogicalResult expandReshard(ReshardOp op, PatternRewriter &rewriter) {
  rewriter.replaceOp(op, Route(op, rewriter).build());
  return success();
}

struct InsertCollectives : impl::InsertCollectivesPassBase<InsertCollectives> {
  void runOnOperation() override {
    RewritePatternSet patterns(&getContext());
    patterns.add(expandReshard);
    walkAndApplyPatterns(getOperation(), std::move(patterns));
  }
};

} // namespace
} // namespace spcc::graph
