// Chooses a grouped GEMM's kernel, and does what the tensor cores do not.

#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/experts/GroupedProduct.cuh"

namespace sprun::cuda {
namespace {

constexpr int plainSide = 16;

template <Product Kind>
using PlainDealer = TileDealer<Kind, plainSide, plainSide>;

/// For any sizes and strides: a thread for each element.
template <Product Kind>
__global__ void __launch_bounds__(plainSide *plainSide)
    plainProductKernel(const __grid_constant__ GroupedProduct p) {
  constexpr bool isWeightGrad = Kind == Product::WeightGrad;
  PlainDealer<Kind> dealer(p);
  for (ProductTile tile; dealer.next(tile);) {
    int row = tile.top + threadIdx.y, column = tile.column + threadIdx.x;
    if (row >= tile.bottom ||
        column >= (isWeightGrad ? p.sums.columns : p.rounded.columns))
      continue;
    float sum = 0;
    for (int k = tile.first; k < tile.end; ++k) {
      const Bf16 *a = isWeightGrad ? p.a.at(0, k, row) : p.a.at(0, row, k);
      const Bf16 *b = Kind == Product::ByTransposed
                          ? p.b.at(tile.expert, column, k)
                          : p.b.at(tile.expert, k, column);
      sum = fmaf(load<1>(a)[0], load<1>(b)[0], sum);
    }
    if constexpr (isWeightGrad) {
      *p.sums.at(tile.expert, row, column) += sum;
    } else {
      Bf16 *to = p.rounded.at(0, row, column);
      sum += p.bias.data ? *p.bias.at(tile.expert, 0, column) : 0;
      sum += p.accumulates ? load<1>(to)[0] : 0;
      store(to, Floats<1>{sum});
    }
  }
}

template <typename T>
bool fitsVectors(const Matrices<T> &x) {
  return x.columns % 8 == 0 && reinterpret_cast<intptr_t>(x.data) % 16 == 0 &&
         (x.expertStride | x.rowStride) * sizeof(T) % 16 == 0;
}

void addProduct(const GroupedProduct &p, Launcher &launcher) {
  if (fitsVectors(p.a) && fitsVectors(p.b) && fitsVectors(p.rounded) &&
      fitsVectors(p.sums) && fitsVectors(p.bias)) {
    if (launcher.target == Target::Sm90)
      addHopperProduct(p, launcher);
    else
      addAmpereProduct(p, launcher);
    return;
  }
  withKind(p, [&](auto kind) {
    constexpr Product known = decltype(kind)::value;
    launcher.add(
        plainProductKernel<known>,
        {PlainDealer<known>::countBlocks(p, 8 * launcher.multiprocessors),
         {plainSide, plainSide}},
        p);
  });
}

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

Matrices<Bf16> asSorted(const Tensor &x, const Launcher &launcher) {
  return asMatrices<Bf16>(x, -1, 0, 1, launcher);
}

void addLaunches(const kernels::GroupedMatmul<Tensor> &call,
                 Launcher &launcher) {
  bool isPlain = call.b.strides[2] == 1;
  addProduct({.kind = isPlain ? Product::ByPlain : Product::ByTransposed,
              .runs = ExpertRuns(call.offsets, call.a),
              .a = asSorted(call.a, launcher),
              .b = asMatrices<Bf16>(call.b, 0, isPlain ? 1 : 2, isPlain ? 2 : 1,
                                    launcher),
              .rounded = asSorted(call.c, launcher),
              .bias = asMatrices<float>(call.bias, 0, -1, 1, launcher),
              .accumulates = call.accumulate},
             launcher);
}

constexpr int biasWarps = 8;

struct BiasGradArguments {
  ExpertRuns runs;
  Matrices<Bf16> rows;
  Matrices<float> sums;
};

/// A block has one expert and a vector of columns for each lane. Its warps take
/// the rows in turn.
template <int N>
__global__ void __launch_bounds__(biasWarps *warpLanes)
    groupedBiasGradKernel(const __grid_constant__ BiasGradArguments a) {
  int expert = blockIdx.x % a.runs.experts, lane = threadIdx.x;
  int column = (blockIdx.x / a.runs.experts * warpLanes + lane) * N;
  int start = a.runs.start(expert), end = start + a.runs.rows(expert);
  bool isInside = column < a.rows.columns;
  Floats<N> sum{};
  for (int row = start + threadIdx.y; isInside && row < end; row += biasWarps)
    sum = sum + load<N>(a.rows.at(0, row, column));
  __shared__ Floats<N> ofWarps[biasWarps][warpLanes];
  ofWarps[threadIdx.y][lane] = sum;
  __syncthreads();
  if (threadIdx.y > 0 || !isInside)
    return;
  for (int warp = 1; warp < biasWarps; ++warp)
    sum = sum + ofWarps[warp][lane];
  float *to = a.sums.at(expert, 0, column);
  store(to, load<N>(to) + sum);
}

void addLaunches(const kernels::GroupedWeightGrad<Tensor> &call,
                 Launcher &launcher) {
  GroupedProduct p{.kind = Product::WeightGrad,
                   .runs = ExpertRuns(call.offsets, call.a),
                   .a = asSorted(call.a, launcher),
                   .b = asSorted(call.b, launcher),
                   .sums = asMatrices<float>(call.c, 0, 1, 2, launcher)};
  addProduct(p, launcher);
  if (!call.bias)
    return;
  withWidth(p.a.columns, {call.a, call.bias}, [&](auto width) {
    constexpr int n = decltype(width)::value;
    launcher.add(
        groupedBiasGradKernel<n>,
        {p.runs.experts * divideUp(p.a.columns, n * warpLanes),
         {warpLanes, biasWarps}},
        {p.runs, p.a, asMatrices<float>(call.bias, 0, -1, 1, launcher)});
  });
}

} // namespace

void addKernel(const kernels::GroupedProductKernel<Tensor> &call,
               Launcher &launcher) {
  std::visit([&](const auto &kernel) { addLaunches(kernel, launcher); }, call);
}

} // namespace sprun::cuda
