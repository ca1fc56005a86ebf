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
    for (int64_t row = 0; row < toRows; ++row)
      for (Lanes at : over(toColumns))
        store(load((*this)[row], at), to[row], at);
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

  /// This block becomes a b, or gains it.
  void setProduct(const Block &a, const Block &b) const {
    multiply<false, float>(a, b, *this, rows, columns, a.columns);
  }
  void addProduct(const Block &a, const Block &b) const {
    multiply<true, float>(a, b, *this, rows, columns, a.columns);
  }

  /// The same for a square `a` that is zero above its diagonal, or below it.
  template <bool Accumulates>
  void multiplyLower(Matrix<float> a, const Block &b) const {
    for (int64_t top = 0; top < rows; top += band)
      multiply<Accumulates, float>(a.from(top, 0), b, from(top, 0), band,
                                   columns, top + band);
  }
  template <bool Accumulates>
  void multiplyUpper(Matrix<float> a, const Block &b) const {
    for (int64_t top = 0; top < rows; top += band)
      multiply<Accumulates, float>(a.from(top, top), b.from(top, 0),
                                   from(top, 0), band, columns, rows - top);
  }

  static constexpr int64_t band = 16;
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
