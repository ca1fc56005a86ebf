// Chooses a grouped GEMM's kernel, and does what the tensor cores do not.

#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/SwiGlu.cuh"
#include "backend/cuda/kernels/experts/GroupedProduct.cuh"

namespace sprun::cuda {
namespace {

constexpr int plainSide = 16;

template <Product Kind>
using PlainDealer = TileDealer<Kind, plainSide, plainSide>;

__device__ Floats<1> roundToBf16(float x) { return {lowBf16(packBf16(x, 0))}; }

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
    auto sumWith = [&](int matrix) {
      float total = 0;
      for (int k = tile.first; k < tile.end; ++k) {
        const Bf16 *a = isWeightGrad ? p.a.at(0, k, row) : p.a.at(0, row, k);
        const Bf16 *b = transposesB(Kind) ? p.b.at(matrix, column, k)
                                          : p.b.at(matrix, k, column);
        total = fmaf(load<1>(a)[0], load<1>(b)[0], total);
      }
      return total;
    };
    auto own = [&](const Matrices<Bf16> &x) { return x.at(0, row, column); };
    float sum = sumWith(tile.expert);
    if constexpr (isWeightGrad) {
      *p.sums.at(tile.expert, row, column) += sum;
    } else if constexpr (Kind == Product::SwiGlu) {
      Floats<1> gate = roundToBf16(sum), up = roundToBf16(sumWith(1));
      if (p.gate.data) {
        store(own(p.gate), gate);
        store(own(p.up), up);
      }
      store(own(p.rounded), applySwiGlu(gate, up));
    } else if constexpr (Kind == Product::SwiGluGrad) {
      Floats<1> gate = load<1>(own(p.gate)), up = load<1>(own(p.up));
      differentiateSwiGlu(gate, up, roundToBf16(sum));
      store(own(p.rounded), gate);
      store(own(p.upGrad), up);
    } else {
      Bf16 *to = own(p.rounded);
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

void addLaunches(const kernels::GroupedMatmul<Tensor> &call,
                 Launcher &launcher) {
  bool isPlain = call.b.strides[2] == 1;
  addGroupedProduct({.kind = isPlain ? Product::ByPlain : Product::ByTransposed,
                     .runs = ExpertRuns(call.offsets, call.a),
                     .a = asMatrix(call.a, launcher),
                     .b = asMatrices<Bf16>(call.b, 0, isPlain ? 1 : 2,
                                           isPlain ? 2 : 1, launcher),
                     .rounded = asMatrix(call.c, launcher),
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
                   .a = asMatrix(call.a, launcher),
                   .b = asMatrix(call.b, launcher),
                   .sums = asMatrices<float>(call.c, 0, 1, 2, launcher)};
  addGroupedProduct(p, launcher);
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

void addGroupedProduct(const GroupedProduct &p, Launcher &launcher) {
  if (fitsVectors(p.a) && fitsVectors(p.b) && fitsVectors(p.rounded) &&
      fitsVectors(p.sums) && fitsVectors(p.bias) && fitsVectors(p.gate) &&
      fitsVectors(p.up) && fitsVectors(p.upGrad)) {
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

void addKernel(const kernels::GroupedProductKernel<Tensor> &call,
               Launcher &launcher) {
  std::visit([&](const auto &kernel) { addLaunches(kernel, launcher); }, call);
}

} // namespace sprun::cuda
