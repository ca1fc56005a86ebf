#include "Accesses.h"
#include "Views.h"
#include "spcc/Dialect/Plan/Transforms/Passes.h"

#include "llvm/ADT/MapVector.h"

using namespace mlir;

namespace spcc::plan {

#define GEN_PASS_DEF_MERGEUPDATEPASS
#include "spcc/Dialect/Plan/Transforms/Passes.h.inc"

namespace {

using Step = kernels::AdamW<ViewOp>;
using StateField = ViewOp Step::*;
constexpr StateField stateFields[] = {&Step::gradient, &Step::first,
                                      &Step::second, &Step::master,
                                      &Step::rounded};

Type elementOf(ViewOp view) { return view.getLayout().getElementType(); }

int64_t firstElementOf(ViewOp view) {
  return view.getOffsetAttr().getInt() / getElementBytes(elementOf(view));
}

/// The parameters whose gradients share a buffer, as those of one GEMM do.
struct Family {
  /// Only families that agree in this can share a launch.
  auto getTreatment() const {
    Step step = steps.front();
    return std::tuple(!step.decay, !step.rounded,
                      step.master.getBufferOp().getKind());
  }
  bool areVectors() const { return !steps[0].decay && !steps[0].rounded; }
  int64_t countElements() const {
    return ViewOp(steps[0].gradient).getBufferOp().getBytesAttr().getInt() / 4;
  }

  /// Whether it updates a rank's own block of a ZeRO bucket.
  bool isInPlace() const {
    return llvm::any_of(stateFields, [&](StateField field) {
      ViewOp view = steps[0].*field;
      return view && view.getShiftAxes();
    });
  }

  /// Whether it fills each buffer of `fields`, in the order of its gradients.
  bool canMove(ArrayRef<StateField> fields) const {
    llvm::SmallDenseMap<Value, std::pair<int64_t, int64_t>> startsAndBytes;
    for (Step step : steps) {
      for (StateField field : fields) {
        ViewOp view = step.*field;
        if (!view)
          continue;
        int64_t start = firstElementOf(step.gradient) - firstElementOf(view);
        auto &[known, bytes] =
            startsAndBytes.try_emplace(view.getBuffer(), start, 0)
                .first->second;
        bytes += view.getBytes();
        if (!view.getBufferOp().lasts() || known != start)
          return false;
      }
    }
    return llvm::all_of(startsAndBytes, [](auto entry) {
      return entry.first.template getDefiningOp<BufferOp>()
                 .getBytesAttr()
                 .getInt() == entry.second.second;
    });
  }

  SmallVector<LaunchOp, 3> launches;
  SmallVector<Step, 3> steps;
  /// Which of the sums of squares it adds to.
  size_t sum = 0;
  /// Its elements in the joined state, padding included.
  int64_t start = 0, end = 0;
};

/// Their order sets the norm's rounding, so it must not depend on where the
/// optimizer's state is kept.
SmallVector<Family, 0> findFamilies(ProgramOp update) {
  llvm::MapVector<Value, Family> byGradient;
  llvm::MapVector<Value, size_t> sums;
  for (auto op : update.getOps<LaunchOp>()) {
    if (auto squares = matchLaunch<kernels::SumSquares>(op))
      byGradient[squares->x.getBuffer()].sum =
          sums.try_emplace(squares->sum.getBuffer(), sums.size()).first->second;
    if (auto step = matchLaunch<kernels::AdamW>(op)) {
      Family &family = byGradient[step->gradient.getBuffer()];
      family.launches.push_back(op);
      family.steps.push_back(*step);
    }
  }
  SmallVector<Family, 0> families;
  for (auto &[gradient, family] : byGradient)
    if (!family.steps.empty() && !family.isInPlace() &&
        family.canMove(&Step::gradient))
      families.push_back(std::move(family));
  std::ranges::stable_sort(families, {}, [](const Family &family) {
    return std::tuple(family.getTreatment(), family.sum);
  });
  return families;
}

/// Every kernel needs 16 bytes' alignment, and a large GEMM is fastest on whole
/// cache lines.
void layOut(MutableArrayRef<Family> families) {
  Family *previous = nullptr;
  for (Family &family : families) {
    int64_t count = family.countElements();
    if (previous)
      family.start = previous->end =
          llvm::alignTo(previous->end, count < 1 << 16 ? 8 : 64);
    family.end = family.start + llvm::alignTo(count, 8);
    previous = &family;
  }
}

/// Moves one kind of the families' state into one buffer, and returns a view of
/// it all. That is null if they have no such state.
ViewOp joinState(ArrayRef<Family> families, StateField field,
                 OpBuilder &builder) {
  ViewOp model = families.front().steps.front().*field;
  if (!model)
    return {};
  int64_t size = getElementBytes(elementOf(model)), first = families[0].start;
  int64_t bytes = (families.back().end - first) * size;
  BufferOp old = model.getBufferOp();
  auto atTop = OpBuilder::atBlockBegin(old->getBlock());
  auto joined = BufferOp::create(
      atTop, NameLoc::get(atTop.getStringAttr("trained parameters")),
      old.getKind(), bytes, /*offset=*/nullptr);
  for (const Family &family : families) {
    for (Step step : family.steps) {
      BufferOp own = (step.*field).getBufferOp();
      if (own == joined)
        continue;
      // The gradients move last, so they still say where a parameter lies.
      int64_t shift = family.start - first + firstElementOf(step.gradient) -
                      firstElementOf(step.*field);
      for (Operation *user : own->getUsers())
        cast<ViewOp>(user).setOffset(cast<ViewOp>(user).getOffset() +
                                     shift * size);
      own.replaceAllUsesWith(joined.getResult());
      own.erase();
    }
  }
  return createRun(builder, joined, 0, bytes, elementOf(model));
}

/// Joins all the gradients, and returns their buffer. The last families, as
/// many as can move all their state, also share launches of adamw.
Value mergeSteps(ArrayRef<Family> everyFamily, ProgramOp update) {
  ArrayRef<Family> families = everyFamily.take_back(
      llvm::find_if_not(llvm::reverse(everyFamily),
                        [](auto &own) { return own.canMove(stateFields); }) -
      everyFamily.rbegin());
  // The norm has waited for every gradient, so any step can go first.
  auto launches = update.getOps<LaunchOp>();
  LaunchOp first = *llvm::find_if(launches, [](LaunchOp op) {
    return matchLaunch<kernels::AdamW>(op).has_value();
  });
  OpBuilder builder(first);
  Step all = *matchLaunch<kernels::AdamW>(first);

  SmallVector<std::pair<Step, std::pair<int64_t, int64_t>>, 2> merged;
  for (ArrayRef<Family> rest = families; !rest.empty();) {
    ArrayRef<Family> alike = rest.take_while([&](const Family &family) {
      return family.getTreatment() == rest.front().getTreatment();
    });
    rest = rest.drop_front(alike.size());
    ViewOp master = joinState(alike, &Step::master, builder);
    if (!alike[0].areVectors() || merged.empty() ||
        merged.back().first.vectors) {
      merged.push_back({all, {alike.front().start, 0}});
      Step &step = merged.back().first;
      step.master = master;
      step.rounded = joinState(alike, &Step::rounded, builder);
      step.decay = alike[0].steps[0].decay;
    } else {
      merged.back().first.vectors = master;
    }
    merged.back().second.second = alike.back().end;
  }

  Value buffer;
  for (StateField field : {&Step::first, &Step::second, &Step::gradient}) {
    ArrayRef<Family> joined = field == &Step::gradient ? everyFamily : families;
    if (joined.empty())
      continue;
    ViewOp whole = joinState(joined, field, builder);
    buffer = whole.getBuffer();
    int64_t start = joined.front().start;
    for (auto &[step, range] : merged)
      step.*field = createRun(builder, buffer, 4 * (range.first - start),
                              4 * (range.second - start), elementOf(whole));
    whole.erase();
  }
  for (auto &[step, range] : merged)
    createLaunch(builder, update.getLoc(), step);
  for (const Family &family : families)
    llvm::for_each(family.launches, eraseWithViews);
  return buffer;
}

/// Merges the launches of a kernel whose `field`s follow each other in the
/// gradients, and whose other operands are the same. `padded` takes the end of
/// a family, in bytes, past its padding.
template <template <typename> class Kernel>
void mergeNeighbours(ProgramOp program, ViewOp Kernel<ViewOp>::*field,
                     Value gradients,
                     const DenseMap<int64_t, int64_t> &padded) {
  struct Piece {
    LaunchOp op;
    Access range;
    size_t place;
    Value sum;
  };
  SmallVector<Piece, 0> pieces;
  for (auto op : program.getOps<LaunchOp>())
    if (auto call = matchLaunch<Kernel>(op);
        call && ((*call).*field).getBuffer() == gradients) {
      Piece &piece = pieces.emplace_back(
          op, Access((*call).*field, /*isWrite=*/false), pieces.size());
      piece.range.end =
          std::max(piece.range.end, padded.lookup(piece.range.end));
      if constexpr (requires { call->sum; })
        piece.sum = call->sum.getBuffer();
    }
  std::ranges::sort(pieces, {},
                    [](const Piece &own) { return own.range.first; });

  for (ArrayRef<Piece> rest = pieces; !rest.empty();) {
    const Piece *last = std::ranges::adjacent_find(rest, [](auto &a, auto &b) {
      return a.range.end != b.range.first || a.sum != b.sum;
    });
    ArrayRef<Piece> run = rest.take_front(last - rest.begin() + 1);
    rest = rest.drop_front(run.size());
    // The latest has waited for the most collectives.
    LaunchOp latest = std::ranges::max(run, {}, &Piece::place).op;
    OpBuilder builder(latest);
    Kernel<ViewOp> call = *matchLaunch<Kernel>(latest);
    call.*field = createRun(builder, gradients, run.front().range.first,
                            run.back().range.end, builder.getF32Type(),
                            (call.*field).getLayout().getRank());
    createLaunch(builder, program.getLoc(), call);
    for (const Piece &piece : run)
      eraseWithViews(piece.op);
  }
}

struct MergeUpdate : impl::MergeUpdatePassBase<MergeUpdate> {
  void runOnOperation() override {
    using namespace sprun::programs;
    ModuleOp module = getOperation();
    ProgramOp program = findProgram(module, update);
    SmallVector<Family, 0> families;
    if (program)
      families = findFamilies(program);
    if (families.size() < 2)
      return markAllAnalysesPreserved();
    layOut(families);
    DenseMap<int64_t, int64_t> padded;
    for (const Family &family : families)
      if (int64_t end = family.start + family.countElements(); end < family.end)
        padded[4 * end] = 4 * family.end;

    Value gradients = mergeSteps(families, program);
    mergeNeighbours<kernels::SumSquares>(
        program, &kernels::SumSquares<ViewOp>::x, gradients, padded);
    if (ProgramOp begin = findProgram(module, beginStep))
      mergeNeighbours<kernels::Zero>(begin, &kernels::Zero<ViewOp>::to,
                                     gradients, padded);
    // The norm reads the padding, and nothing else writes it.
    if (ProgramOp reset = findProgram(module, resetOptimizer);
        reset && !padded.empty()) {
      auto builder = OpBuilder::atBlockBegin(reset.getBody());
      createLaunch(builder, reset.getLoc(),
                   kernels::Zero<ViewOp>{
                       createRun(builder, gradients, 0, 4 * families.back().end,
                                 builder.getF32Type(), /*rank=*/2)});
    }
  }
};

} // namespace
} // namespace spcc::plan
