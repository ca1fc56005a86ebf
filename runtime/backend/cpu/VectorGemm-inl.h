// A block of a GEMM on vector registers. It packs both factors, and fetches the
// next ones while it multiplies. A sum is the same whichever block it falls in.

#if defined(SPRUN_BACKEND_CPU_VECTORGEMM_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_VECTORGEMM_INL_H
#undef SPRUN_BACKEND_CPU_VECTORGEMM_INL_H
#else
#define SPRUN_BACKEND_CPU_VECTORGEMM_INL_H
#endif

#include "backend/cpu/GemmBlock-inl.h"
#include "backend/cpu/Product-inl.h"

#include <array>

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE::vector_gemm {

/// The sums in registers.
constexpr int64_t tileRows = laneCount == 16 ? 8 : 4, tileVectors = 3;
constexpr int64_t tileColumns = tileVectors * laneCount;
/// A block's left factor and a slab of its right one stay in L2, at this depth.
constexpr int64_t maxWords = 288, maxRows = 512, maxColumns = 1152,
                  slabColumns = 192;
/// In words of depth for each cache line.
constexpr int64_t slowestFetch = 3;
constexpr int64_t leftFloats = maxRows * panelLength(maxWords);
constexpr int64_t slabFloats = slabColumns * panelLength(maxWords);
constexpr GemmLimits limits{maxRows, maxColumns, tileRows, tileColumns,
                            (leftFloats + slabFloats + maxRows * maxColumns) *
                                sizeof(float)};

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

/// `slab` is a reference, since a copy for each call would wait for the stores
/// of the call before.
template <typename Word, int64_t Rows, int64_t Vectors, typename Result>
HWY_NOINLINE void multiplyTile(const float *left, const float *right,
                               int64_t words, const Sums<Result> &slab,
                               int64_t top, int64_t first, int64_t rows,
                               int64_t columns, Lookahead &shared) {
  Sums<Result> to = slab.from(top, first);
  Lookahead lookahead = shared;
  Vec sums[Rows][Vectors];
  HWY_UNROLL(8) for (int64_t row = 0; row < Rows; ++row) {
    HWY_UNROLL(3) for (int64_t part = 0; part < Vectors; ++part) {
      sums[row][part] = splat(0);
      __builtin_prefetch(to.result[row] + part * laneCount);
      if (to.earlier.data)
        __builtin_prefetch(to.earlier[row] + part * laneCount);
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
  // The factors come no faster than memory delivers them, and so late that this
  // slab does not push them out of the cache again.
  int64_t lines = factors[0].cacheLines() + factors[1].cacheLines() + 1;
  int64_t callsByRow =
      std::max<int64_t>(hwy::DivCeil(columns, tileColumns) - 1, 1) * words;
  int64_t period = std::clamp<int64_t>(
      hwy::DivCeil(rows, tileRows) * callsByRow / lines, 1, slowestFetch);
  int64_t firstFetch =
      rows - (hwy::DivCeil(lines * period, callsByRow) + 1) * tileRows;
  for (Lookahead &factor : factors)
    factor.slowDown(period);
  for (int64_t row = 0; row < rows; row += tileRows) {
    Lookahead below(Lines<Result>{to.result[row + tileRows],
                                  std::min(tileRows, rows - row - tileRows),
                                  columns, to.result.stride, 1});
    int64_t lane = row % laneCount;
    for (int64_t column = 0; column < columns; column += tileColumns)
      chooseTile<Word, Result>(rows - row, columns - column)(
          left + (row - lane) * length + lane, right + column * length, words,
          to, row, column, rows - row, columns - column,
          below.isDone() && row >= firstFetch ? factors[factors[0].isDone()]
                                              : below);
  }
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
    int64_t length = panelLength(own.leftAt(k).words());
    packLines<laneCount>(own.leftAt(k), scratch, length);
    if (k > 0)
      to.earlier = {partial.data, partial.stride};
    for (int64_t column = 0; column < own.right.count; column += own.width) {
      Lines<T> part = own.rightAt(k, column);
      packLines<tileColumns>(part, slab, length);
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

template <typename T, typename Result>
void compute(const GemmBlock<T, Result> &block,
             const GemmBlock<T, Result> &next, float *scratch) {
  Matrix<float> partial{scratch + leftFloats + slabFloats,
                        roundUp(block.right.count, laneCount)};
  Sums<Result> to{{block.bias, 0}, block.result};
  if constexpr (std::is_same_v<Result, float>)
    partial = block.result;
  if (block.accumulates) {
    if (block.bias || !std::is_same_v<Result, float>)
      for (int64_t row = 0; row < block.left.count; ++row)
        for (Lanes at : over(block.right.count))
          store(load(to.result[row], at) +
                    (block.bias ? load(block.bias, at) : splat(0)),
                partial[row], at);
    to.earlier = {partial.data, partial.stride};
  }
  multiplyFactors<T>({block.left, block.right}, {next.left, next.right}, to,
                     partial, scratch);
}

} // namespace sprun::cpu::HWY_NAMESPACE::vector_gemm
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_VECTORGEMM_INL_H
