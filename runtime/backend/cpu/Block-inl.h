// Small matrices of f32 in a thread's scratch, for the recurrent kernels.

#if defined(SPRUN_BACKEND_CPU_BLOCK_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_BLOCK_INL_H
#undef SPRUN_BACKEND_CPU_BLOCK_INL_H
#else
#define SPRUN_BACKEND_CPU_BLOCK_INL_H
#endif

#include "backend/cpu/Product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

/// Its rows are whole vectors.
struct Block : Matrix<float> {
  /// Copies `from` into the top left corner, and clears the rest.
  template <typename T>
  void read(Matrix<T> from, int64_t fromRows, int64_t fromColumns) const {
    if (fromRows < rows || fromColumns < columns)
      clear();
    widen(from, fromRows, fromColumns, *this);
  }

  template <typename T>
  void readTransposed(Matrix<T> from) const {
    widenTransposed(from, columns, rows, *this);
  }

  /// Copies out the top left corner.
  template <typename T>
  void write(Matrix<T> to, int64_t toRows, int64_t toColumns) const {
    Matrix<float> self = *this;
    int64_t whole = toColumns / laneCount * laneCount;
    for (int64_t row = 0; row < toRows; ++row) {
      for (int64_t column = 0; column < whole; column += laneCount)
        store(hn::LoadU(f32s, self[row] + column), to[row] + column,
              over(laneCount));
      if (whole < toColumns)
        store(hn::LoadU(f32s, self[row] + whole), to[row], {whole, toColumns});
    }
  }

  /// Replaces each vector by body(vector, row, lanes).
  template <typename Body>
  HWY_INLINE void update(const Body &body) const {
    Block self = *this;
    for (int64_t row = 0; row < self.rows; ++row) {
      for (int64_t column = 0; column < self.columns; column += laneCount) {
        Lanes at{column, column + laneCount};
        store(body(load(self[row], at), row, at), self[row], at);
      }
    }
  }

  void clear() const { std::fill_n(data, rows * stride, 0.0F); }

  void scale(float factor) const {
    update([=](Vec x, int64_t, Lanes) HWY_ATTR { return x * splat(factor); });
  }

  void scaleRows(const float *factors, float common = 1) const {
    update([=](Vec x, int64_t row, Lanes)
               HWY_ATTR { return x * splat(factors[row] * common); });
  }

  int64_t rows, columns;
};

/// Hands out blocks from a thread's scratch. With no memory, it only counts.
class BlockSupply {
public:
  explicit BlockSupply(float *memory = nullptr) : memory(memory) {}

  Block take(int64_t rows, int64_t columns) {
    columns = hwy::DivCeil(columns, 16) * 16;
    // A stride that is a power of two would use few of the cache's sets.
    int64_t stride = columns | 16;
    Block block{{memory ? memory + used : nullptr, stride}, rows, columns};
    used += rows * stride;
    return block;
  }

  int64_t bytes() const { return used * int64_t{sizeof(float)}; }

private:
  float *memory;
  int64_t used = 0;
};

/// Products of blocks, for a call in T. Where the CPU multiplies bf16, they
/// round their operands to it, as a GPU's do.
template <typename T>
class BlockProducts {
public:
  /// No block has more than `extent` rows or columns.
  BlockProducts(BlockSupply &supply, int64_t extent)
      : leftSpare(supply.take(rounds ? extent : 0, extent / 2)),
        rightSpare(supply.take(rounds ? extent / 2 : 0, extent)) {}

  /// c = a b, and c += a b.
  void set(const Block &c, const Block &a, const Block &b) const {
    multiply<false>(left(a, c.rows, b.rows), right(b), c, c.rows, c.columns,
                    b.rows);
  }
  void add(const Block &c, const Block &a, const Block &b) const {
    multiply<true>(left(a, c.rows, b.rows), right(b), c, c.rows, c.columns,
                   b.rows);
  }

  /// The same for a square `a` that is zero above its diagonal, or below it.
  template <bool Adds>
  void lower(const Block &c, Matrix<float> a, const Block &b) const {
    Matrix<U> x = left(a, c.rows, c.rows), y = right(b);
    for (int64_t top = 0; top < c.rows; top += band)
      multiply<Adds>(x.from(top, 0), y, c.from(top, 0), band, c.columns,
                     top + band);
  }
  template <bool Adds>
  void upper(const Block &c, Matrix<float> a, const Block &b) const {
    Matrix<U> x = left(a, c.rows, c.rows), y = right(b);
    for (int64_t top = 0; top < c.rows; top += band)
      multiply<Adds>(x.from(top, top), y.from(top / perWord<U>, 0),
                     c.from(top, 0), band, c.columns, c.rows - top);
  }

private:
  using U = Operand<T>;
  static constexpr bool rounds = perWord<U> == 2;
  static constexpr int64_t band = 16;

  static Matrix<U> within(const Block &spare) {
    return {reinterpret_cast<U *>(spare.data), spare.stride * perWord<U>};
  }

  Matrix<U> left(Matrix<float> a, int64_t rows, int64_t columns) const {
    if constexpr (rounds) {
      Block{a, rows, columns}.write(within(leftSpare), rows, columns);
      return within(leftSpare);
    } else {
      return a;
    }
  }

  Matrix<U> right(Block b) const {
    if constexpr (rounds) {
      Matrix<U> packed = within(rightSpare);
      for (int64_t row = 0; row < b.rows; row += 2)
        for (int64_t column = 0; column < b.columns; column += laneCount)
          storePacked({hn::LoadU(f32s, b[row] + column),
                       hn::LoadU(f32s, b[row + 1] + column)},
                      packed[row / 2], {column, b.columns});
      return packed;
    } else {
      return b;
    }
  }

  Block leftSpare, rightSpare;
};

/// Reserves the scratch for a `Worker` that takes its blocks as it is built.
template <typename Worker, typename Op>
void reserveFor(const Op &op, Team &team) {
  BlockSupply supply;
  [[maybe_unused]] Worker worker{op, supply};
  team.reserve(supply.bytes());
}

/// One head of a tensor of [rows, tokens, heads, size], from a token on.
template <typename T>
Matrix<T> headOf(const Tensor &tensor, int64_t row, int64_t token,
                 int64_t head) {
  return {tensor.at<T>(row, token) + head * tensor.shape[3], tensor.strides[1]};
}

template <typename T>
void clearRows(Matrix<T> matrix, int64_t rows, int64_t columns) {
  for (int64_t row = 0; row < rows; ++row)
    std::fill_n(matrix[row], columns, T(0.0F));
}

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_BLOCK_INL_H
