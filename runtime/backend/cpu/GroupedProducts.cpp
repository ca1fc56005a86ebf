// GEMMs over the experts' runs of rows.
//
// Their sizes change with every launch, and oneDNN generates code for each
// size, so these are our own. Threads take blocks of all experts' results from
// one queue. A sum is the same whichever block it falls in.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/GroupedProducts.cpp"
#include <hwy/foreach_target.h>

#include "backend/Routing.h"
#include "backend/cpu/Panels-inl.h"
#include "backend/cpu/Product-inl.h"

#include <atomic>

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

/// The sums in registers.
constexpr int64_t tileRows = laneCount == 16 ? 8 : 4, tileVectors = 3;
constexpr int64_t tileColumns = tileVectors * laneCount;
/// A block's left factor and a slab of its right one stay in L2, at this depth.
constexpr int64_t maxWords = 256, maxRows = 384, maxColumns = 1152;
constexpr int64_t leftFloats = maxRows * panelLength(maxWords);
constexpr int64_t slabFloats = 192 * panelLength(maxWords);
constexpr int64_t scratchFloats =
    leftFloats + slabFloats + maxRows * maxColumns;

/// result = left × right + `earlier`, which may be null. The rows of `earlier`
/// may all be the same one, as a bias is.
template <typename Result>
struct Sums {
  Matrix<const float> earlier;
  Matrix<Result> result;

  HWY_INLINE Sums from(int64_t row, int64_t column) const {
    return {earlier.data ? earlier.from(row, column) : earlier,
            result.from(row, column)};
  }
};

template <typename Word, int64_t Rows, int64_t Vectors, typename Result>
HWY_NOINLINE void multiplyTile(const float *left, const float *right,
                               int64_t words, Sums<Result> to, int64_t rows,
                               int64_t columns, Lookahead &shared) {
  Lookahead lookahead = shared;
  Vec sums[Rows][Vectors];
  HWY_UNROLL(8) for (int64_t row = 0; row < Rows; ++row) {
    HWY_UNROLL(3) for (int64_t part = 0; part < Vectors; ++part) {
      sums[row][part] = splat(0);
    }
  }
  for (int64_t word = 0; word < words; ++word) {
    lookahead.fetchNext();
    Vec across[Vectors];
    HWY_UNROLL(3) for (int64_t part = 0; part < Vectors; ++part) {
      across[part] =
          hn::Load(f32s, right + word * tileColumns + part * laneCount);
    }
    HWY_UNROLL(8) for (int64_t row = 0; row < Rows; ++row) {
      Vec down = splat(left[word * laneCount + row]);
      HWY_UNROLL(3) for (int64_t part = 0; part < Vectors; ++part) {
        sums[row][part] =
            multiplyAdd<Word>(down, across[part], sums[row][part]);
      }
    }
  }
  shared = lookahead;
  HWY_UNROLL(8) for (int64_t row = 0; row < Rows; ++row) {
    HWY_UNROLL(3) for (int64_t part = 0; part < Vectors; ++part) {
      if (row >= rows)
        continue;
      // Only the last vector can be short.
      Lanes at{part * laneCount,
               part + 1 < Vectors ? (part + 1) * laneCount : columns};
      Vec sum = sums[row][part];
      store(to.earlier.data ? sum + load(to.earlier[row], at) : sum,
            to.result[row], at);
    }
  }
}

template <typename Word, typename Result>
auto chooseTile(int64_t rows, int64_t columns) {
  auto withRows = [&]<int64_t Rows>() {
    return columns > 2 * laneCount ? multiplyTile<Word, Rows, 3, Result>
           : columns > laneCount   ? multiplyTile<Word, Rows, 2, Result>
                                   : multiplyTile<Word, Rows, 1, Result>;
  };
  return rows > 4 ? withRows.template operator()<tileRows>()
                  : withRows.template operator()<4>();
}

/// Meanwhile it fetches the next rows of the result, and then the next factors.
template <typename Word, typename Result>
void multiplySlab(const float *left, const float *right, int64_t words,
                  Sums<Result> to, int64_t rows, int64_t columns,
                  std::array<Lookahead, 2> factors) {
  int64_t length = panelLength(words);
  for (int64_t row = 0; row < rows; row += tileRows) {
    Lookahead below(Lines<Result>{to.result[row + tileRows],
                                  std::min(tileRows, rows - row - tileRows),
                                  columns, to.result.stride, 1});
    int64_t lane = row % laneCount;
    for (int64_t column = 0; column < columns; column += tileColumns)
      chooseTile<Word, Result>(rows - row, columns - column)(
          left + (row - lane) * length + lane, right + column * length, words,
          to.from(row, column), rows - row, columns - column,
          below.isDone() ? factors[factors[0].isDone()] : below);
  }
}

/// The size of equal parts of `total`, each a multiple of `unit`, and at most
/// `limit`, which is one too.
int64_t evenPart(int64_t total, int64_t limit, int64_t unit) {
  return roundUp(hwy::DivCeil(total, hwy::DivCeil(total, limit)), unit);
}

/// The factors of one thread's block, and the steps in which it packs them.
template <typename T>
struct Factors {
  Factors(Lines<T> left, Lines<T> right) : left(left), right(right) {
    int64_t words = evenPart(left.words(), maxWords, laneCount);
    int64_t panels = slabFloats / panelLength(words) / tileColumns;
    depth = words * perWord<Operand<T>>;
    width = evenPart(right.count, panels * tileColumns, tileColumns);
  }

  Lines<T> leftAt(int64_t k) const {
    return left.part(0, left.count, k, depth);
  }
  Lines<T> rightAt(int64_t k, int64_t column) const {
    return right.part(column, width, k, depth);
  }
  std::array<Lookahead, 2> fetchStart(int64_t k) const {
    return {Lookahead(rightAt(k, 0)), Lookahead(leftAt(k))};
  }

  Lines<T> left, right;
  int64_t depth, width;
};

/// `partial` holds the sums between steps of depth. `next` is the thread's next
/// block.
template <typename T, typename Result>
void multiplyFactors(const Factors<T> &own, const Factors<T> &next,
                     Sums<Result> to, Matrix<float> partial, float *scratch) {
  float *slab = scratch + leftFloats;
  for (int64_t k = 0; k < own.left.depth; k += own.depth) {
    bool isLast = k + own.depth >= own.left.depth;
    packLines<laneCount>(own.leftAt(k), scratch);
    if (k > 0)
      to.earlier = {partial.data, partial.stride};
    for (int64_t column = 0; column < own.right.count; column += own.width) {
      Lines<T> part = own.rightAt(k, column);
      packLines<tileColumns>(part, slab);
      std::array<Lookahead, 2> ahead;
      if (column + own.width < own.right.count)
        ahead[0] = Lookahead(own.rightAt(k, column + own.width));
      else
        ahead = isLast ? next.fetchStart(0) : own.fetchStart(k + own.depth);
      auto multiplyInto = [&](auto sums) {
        multiplySlab<Operand<T>>(scratch, slab, part.words(),
                                 sums.from(0, column), own.left.count,
                                 part.count, ahead);
      };
      if (isLast)
        multiplyInto(to);
      else
        multiplyInto(Sums<float>{to.earlier, partial});
    }
  }
}

struct Block {
  int64_t expert, row, rows, column, columns;
};

/// Cuts the experts' results into blocks. Expert e's has rowsOf(e) rows.
class BlockQueue {
public:
  explicit BlockQueue(int64_t experts) : firstBands(experts + 1) {}

  /// Calls body(block, next, scratch). A thread claims its next block early, to
  /// fetch it meanwhile.
  template <typename RowsOf, typename Body>
  void run(Team &team, const RowsOf &rowsOf, int64_t columns,
           const Body &body) {
    for (size_t expert = 0; expert + 1 < firstBands.size(); ++expert)
      firstBands[expert + 1] =
          firstBands[expert] + hwy::DivCeil(rowsOf(expert), maxRows);
    int64_t bands = firstBands.back();
    if (bands == 0)
      return;
    // With few blocks, a thread that had one less would idle for long.
    int64_t wanted = hwy::DivCeil(int64_t{4} * team.size(), bands);
    int64_t width =
        std::min(evenPart(columns, maxColumns, tileColumns),
                 roundUp(hwy::DivCeil(columns, wanted), tileColumns));
    int64_t across = hwy::DivCeil(columns, width), count = bands * across;
    auto blockAt = [&](int64_t index) {
      int64_t band = index / across, column = index % across * width;
      int64_t expert =
          std::ranges::upper_bound(firstBands, band) - firstBands.begin() - 1;
      int64_t rows = rowsOf(expert), height = evenPart(rows, maxRows, tileRows);
      int64_t row = (band - firstBands[expert]) * height;
      return Block{expert, row, std::min(height, rows - row), column,
                   std::min(width, columns - column)};
    };
    std::atomic<int64_t> unclaimed = team.size();
    team.forEach(team.size(), [&](int64_t thread) {
      for (int64_t index = thread; index < count;) {
        int64_t next = unclaimed++;
        body(blockAt(index), blockAt(next < count ? next : index),
             team.scratch<float>(static_cast<int>(thread)));
        index = next;
      }
    });
  }

private:
  std::vector<int64_t> firstBands;
};

template <typename T>
void groupedProduct(const kernels::GroupedMatmul<Tensor> &call,
                    BlockQueue &queue, Team &team) {
  const Tensor &a = call.a, &b = call.b, &c = call.c;
  ExpertRuns runs(call.offsets, a);
  auto factorsOf = [&](Block block) {
    return Factors<T>({a.at<T>(runs.start(block.expert) + block.row),
                       block.rows, a.shape[1], a.strides[0], 1},
                      {b.at<T>(block.expert, 0, block.column), block.columns,
                       b.shape[1], b.strides[2], b.strides[1]});
  };
  auto multiply = [&](Block block, Block next, float *scratch) HWY_ATTR {
    const float *bias =
        call.bias ? call.bias.at<float>(block.expert, block.column) : nullptr;
    Matrix<float> partial{scratch + leftFloats + slabFloats,
                          roundUp(block.columns, laneCount)};
    Sums<T> to{{bias, 0},
               {c.at<T>(runs.start(block.expert) + block.row, block.column),
                c.strides[0]}};
    if (call.accumulate) {
      for (int64_t row = 0; row < block.rows; ++row)
        for (Lanes at : over(block.columns))
          store(load(to.result[row], at) + (bias ? load(bias, at) : splat(0)),
                partial[row], at);
      to.earlier = {partial.data, partial.stride};
    }
    multiplyFactors(factorsOf(block), factorsOf(next), to, partial, scratch);
  };
  queue.run(
      team, [&](int64_t expert) -> int64_t { return runs.rows(expert); },
      c.shape[1], multiply);
}

template <typename T>
void addRowSums(Lines<T> from, float *sums) {
  for (int64_t row = 0; row < from.depth; ++row)
    for (Lanes at : over(from.count))
      store(load(sums, at) + load(from.data + row * from.depthStride, at), sums,
            at);
}

template <typename T>
void groupedProduct(const kernels::GroupedWeightGrad<Tensor> &call,
                    BlockQueue &queue, Team &team) {
  const Tensor &a = call.a, &b = call.b, &c = call.c;
  ExpertRuns runs(call.offsets, a);
  auto factorsOf = [&](Block block) {
    int64_t start = runs.start(block.expert), depth = runs.rows(block.expert);
    return Factors<T>(
        {a.at<T>(start, block.row), block.rows, depth, 1, a.strides[0]},
        {b.at<T>(start, block.column), block.columns, depth, 1, b.strides[0]});
  };
  auto multiply = [&](Block block, Block next, float *scratch) {
    Factors<T> own = factorsOf(block);
    Matrix<float> sums{c.at<float>(block.expert, block.row, block.column),
                       c.strides[1]};
    multiplyFactors<T, float>(own, factorsOf(next),
                              {{sums.data, sums.stride}, sums}, sums, scratch);
    if (call.bias && block.column == 0)
      addRowSums(own.left, call.bias.at<float>(block.expert, block.row));
  };
  queue.run(
      team, [&](int64_t expert) { return runs.rows(expert) ? c.shape[1] : 0; },
      c.shape[2], multiply);
}

Task taskForGroupedProduct(const kernels::GroupedProductKernel<Tensor> &any,
                           Team &team) {
  team.reserve(scratchFloats * sizeOf(DType::F32));
  auto prepare = [&](const auto &call) -> Task {
    return
        [call, &team, queue = BlockQueue(call.offsets.shape[0] - 1)]() mutable {
          if (call.a.dtype == DType::F32)
            groupedProduct<float>(call, queue, team);
          else
            groupedProduct<BFloat16>(call, queue, team);
        };
  };
  return std::visit(prepare, any);
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForGroupedProduct);
Task prepareKernel(const kernels::GroupedProductKernel<Tensor> &call,
                   Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForGroupedProduct)(call, team);
}
} // namespace sprun::cpu
#endif
