// A grouped GEMM as its kernels see it, and the order of its tiles.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_EXPERTS_GROUPEDPRODUCT_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_EXPERTS_GROUPEDPRODUCT_CUH

#include "backend/Routing.h"
#include "backend/cuda/kernels/Vector.cuh"

namespace sprun::cuda {

/// With each factor as it lies in memory, a result is:
enum class Product {
  /// a bᵀ, for an expert's rows of a and its matrix of b.
  ByTransposed,
  /// a b.
  ByPlain,
  /// aᵀ b, for an expert's rows of both. It is added to a matrix of f32.
  WeightGrad,
  /// SwiGLU of a bᵀ for each of b's two matrices.
  SwiGlu,
  /// SwiGLU's two gradients, where that of its result is a b.
  SwiGluGrad
};

/// These have no experts, and take all rows of a.
constexpr bool hasSwiGlu(Product kind) {
  return kind == Product::SwiGlu || kind == Product::SwiGluGrad;
}

constexpr bool transposesB(Product kind) {
  return kind == Product::ByTransposed || kind == Product::SwiGlu;
}

/// How many of the result's columns come from that many columns of sums.
constexpr int countResultColumns(Product kind, int sums) {
  return kind == Product::SwiGlu ? sums / 2 : sums;
}

/// Matrices with dense rows. Sorted rows are one matrix for all experts.
template <typename T>
struct Matrices {
  __device__ T *at(int expert, int row, int column) const {
    return data + expert * expertStride + row * rowStride + column;
  }

  T *data = nullptr;
  int64_t expertStride = 0, rowStride = 0;
  int rows = 0, columns = 0;
};

/// The dimensions are those of the experts, the rows and the columns, or -1.
template <typename T>
Matrices<T> asMatrices(const Tensor &x, int experts, int rows, int columns,
                       const Launcher &launcher) {
  if (!x)
    return {};
  // That leaves room to count a tile past the end.
  launcher.require(std::ranges::max(x.shape) <= 1 << 30,
                   "extents of at most 2^30");
  auto strideOf = [&](int dim, int64_t otherwise) {
    return dim >= 0 && x.shape[dim] > 1 ? x.strides[dim] : otherwise;
  };
  return {x.at<T>(), strideOf(experts, 0), strideOf(rows, x.shape[columns]),
          rows < 0 ? 1 : static_cast<int>(x.shape[rows]),
          static_cast<int>(x.shape[columns])};
}

inline Matrices<Bf16> asMatrix(const Tensor &x, const Launcher &launcher) {
  return asMatrices<Bf16>(x, -1, 0, 1, launcher);
}

struct GroupedProduct {
  Product kind;
  ExpertRuns runs;
  Matrices<Bf16> a, b;
  /// The result is one of these.
  Matrices<Bf16> rounded;
  Matrices<float> sums;
  /// One row for each expert.
  Matrices<float> bias;
  bool accumulates = false;
  /// SwiGLU writes these two if they are given, and its gradient reads them.
  Matrices<Bf16> gate, up;
  /// That of the gate is `rounded`.
  Matrices<Bf16> upGrad;
};

/// The result's rows from `top` and columns from `column`, of which those from
/// `bottom` on are another expert's or nobody's. It sums from `first` to `end`.
struct ProductTile {
  int expert, top, bottom, column, first, end;
};

/// Deals all experts' tiles to the grid's blocks in turn. Every thread works
/// them out from the offsets, so there is no table and no queue.
template <Product Kind, int Height, int Breadth>
class TileDealer {
public:
  static constexpr bool isWeightGrad = Kind == Product::WeightGrad;

  /// Enough blocks for any offsets, up to `limit`.
  static int64_t countBlocks(const GroupedProduct &p, int64_t limit) {
    int64_t bands = isWeightGrad
                        ? p.runs.experts * divideUp(p.sums.rows, Height)
                        : p.runs.experts + p.runs.capacity / Height;
    return std::min(bands * countAcross(p), limit);
  }

  __device__ explicit TileDealer(const GroupedProduct &p)
      : p(p), index(static_cast<int>(blockIdx.x)) {}

  __device__ __forceinline__ bool next(ProductTile &tile) {
    int across = countAcross(p);
    for (; expert < p.runs.experts; ++expert) {
      int start = hasSwiGlu(Kind) ? 0 : p.runs.start(expert);
      int rows = hasSwiGlu(Kind) ? p.a.rows : p.runs.rows(expert);
      int height = isWeightGrad && rows > 0 ? p.sums.rows : rows;
      int down = static_cast<int>(divideUp(height, Height));
      if (index >= down * across) {
        index -= down * across;
        continue;
      }
      // Tiles that run together share a few bands of both factors in L2.
      constexpr int bandsTogether = 16;
      int firstBand = index / (bandsTogether * across) * bandsTogether;
      int bands = min(bandsTogether, down - firstBand);
      int within = index - firstBand * across;
      int top = (firstBand + within % bands) * Height;
      int column = within / bands * Breadth;
      tile = isWeightGrad
                 ? ProductTile{expert, top, height, column, start, start + rows}
                 : ProductTile{expert, start + top, start + rows,
                               column, 0,           p.a.columns};
      index += static_cast<int>(gridDim.x);
      return true;
    }
    return false;
  }

private:
  __host__ __device__ static int countAcross(const GroupedProduct &p) {
    return static_cast<int>(
        divideUp(isWeightGrad ? p.sums.columns : p.rounded.columns, Breadth));
  }

  const GroupedProduct &p;
  int expert = 0;
  /// Counted from that expert's first tile.
  int index;
};

template <Product Kind>
using ProductKind = std::integral_constant<Product, Kind>;

template <typename Body>
void withKind(const GroupedProduct &p, Body body) {
  if (p.kind == Product::ByTransposed)
    body(ProductKind<Product::ByTransposed>());
  else if (p.kind == Product::ByPlain)
    body(ProductKind<Product::ByPlain>());
  else if (p.kind == Product::WeightGrad)
    body(ProductKind<Product::WeightGrad>());
  else if (p.kind == Product::SwiGlu)
    body(ProductKind<Product::SwiGlu>());
  else
    body(ProductKind<Product::SwiGluGrad>());
}

/// Takes the tensor cores if the matrices suit them.
void addGroupedProduct(const GroupedProduct &p, Launcher &launcher);

/// These two need rows that are aligned to 16 bytes, in whole vectors of 8.
void addAmpereProduct(const GroupedProduct &p, Launcher &launcher);
void addHopperProduct(const GroupedProduct &p, Launcher &launcher);

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_EXPERTS_GROUPEDPRODUCT_CUH
