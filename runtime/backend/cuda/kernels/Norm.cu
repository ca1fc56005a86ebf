// RMS and layer norm, and the sums down columns that gradients of weights need.
// The threads along x share a vector, and read it again from the cache.

#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/Reduce.cuh"
#include "schema/KernelLayout.h"

#include <bit>

namespace sprun::cuda {
namespace {

constexpr int normThreads = 256;
/// Not the GPU's own size, so that every GPU sums in the same order.
constexpr int64_t enoughBlocks = 1024;

template <typename T>
struct ColumnArguments {
  Rows<T> x;
  int64_t rows, width, slices;
  /// A row for each part of the rows of `x`.
  float *sums;
  int64_t parts;
  bool accumulates;
};

constexpr int columnWarps = 16;

template <int N, typename T>
__global__ void __launch_bounds__(columnWarps *warpLanes)
    sumColumnsKernel(const ColumnArguments<T> a) {
  __shared__ Floats<N> ofWarps[columnWarps][warpLanes];
  int64_t part = blockIdx.x / a.slices;
  int64_t column = (blockIdx.x % a.slices * warpLanes + threadIdx.x) * N;
  Floats<N> sum{};
  if (column < a.width)
#pragma unroll 4
    for (int64_t row = part * columnWarps + threadIdx.y; row < a.rows;
         row += a.parts * columnWarps)
      sum = sum + load<N>(a.x[row] + column);
  ofWarps[threadIdx.y][threadIdx.x] = sum;
  __syncthreads();
  if (threadIdx.y != 0 || column >= a.width)
    return;
  for (int warp = 1; warp < columnWarps; ++warp)
    sum = sum + ofWarps[warp][threadIdx.x];
  float *to = a.sums + part * a.width + column;
  store(to, a.accumulates ? sum + load<N>(to) : sum);
}

/// Adds the first `parts` rows of `subtotals` to `sum`.
void addPartsTo(const Tensor &sum, const Tensor &subtotals, int64_t parts,
                Launcher &launcher) {
  int64_t width = sum.shape[0], slices = divideUp(width, warpLanes);
  int64_t stride = subtotals.shape.size() == 2 ? subtotals.strides[0] : width;
  launcher.add(sumColumnsKernel<1, float>, {slices, {warpLanes, columnWarps}},
               {{subtotals.at<float>(), stride},
                parts,
                width,
                slices,
                sum.at<float>(),
                /*parts=*/1,
                /*accumulates=*/true});
}

void addLaunches(const kernels::SumRows<Tensor> &call, Launcher &launcher) {
  const Tensor &x = call.x, &scratch = call.scratch, &sum = call.sum;
  int64_t rows = x.shape[0], width = x.shape[1];
  // A generated kernel's subtotals.
  if (x.dtype == DType::F32)
    return addPartsTo(sum, x, rows, launcher);
  withWidth(width, {x, scratch, sum}, [&](auto vector) {
    constexpr int n = decltype(vector)::value;
    int64_t slices = divideUp(width, warpLanes * n);
    int64_t parts = std::min(divideUp(enoughBlocks, slices),
                             divideUp(rows, 8 * columnWarps));
    bool isDirect = parts == 1;
    launcher.add(sumColumnsKernel<n, Bf16>,
                 {slices * parts, {warpLanes, columnWarps}},
                 {Rows<Bf16>(x), rows, width, slices,
                  (isDirect ? sum : scratch).at<float>(), parts, isDirect});
    if (!isDirect)
      addPartsTo(sum, scratch, parts, launcher);
  });
}

struct NormShape {
  template <typename Call>
  NormShape(const Call &call, bool isCentred)
      : count(call.x.shape[0] * call.x.shape[1]), heads(call.x.shape[1]),
        width(static_cast<int>(call.x.shape[2])),
        epsilon(static_cast<float>(call.epsilon)),
        weight(call.weight.template at<float>()), isCentred(isCentred) {}

  /// About two accesses for each thread.
  dim3 threads(int n) const {
    unsigned across = std::clamp<unsigned>(
        std::bit_ceil<unsigned>(width / n / 2), warpLanes, normThreads);
    return {across, normThreads / across};
  }

  /// Vectors are numbered by token and then by head.
  __device__ Bf16 *find(Rows<Bf16> tokens, int64_t index) const {
    return heads == 1 ? tokens[index]
                      : tokens[index / heads] + index % heads * width;
  }
  __device__ float inverseRms(float squares) const {
    return rsqrtf(squares / static_cast<float>(width) + epsilon);
  }

  int64_t count, heads;
  int width;
  float epsilon;
  const float *weight;
  bool isCentred;
};

struct NormArguments : NormShape {
  Rows<Bf16> x, residual, sum, y;
  const float *bias;
};

template <int N>
__global__ void __launch_bounds__(normThreads)
    normKernel(const NormArguments a) {
  int64_t index = int64_t{blockIdx.x} * blockDim.y + threadIdx.y;
  int first = index < a.count ? threadIdx.x * N : a.width;
  int step = blockDim.x * N;
  const Bf16 *x = a.find(a.x, index);
  float squares = 0, total = 0, mean = 0;
  for (int at = first; at < a.width; at += step) {
    Floats<N> values = load<N>(x + at);
    if (a.residual) {
      values = values + load<N>(a.find(a.residual, index) + at);
      store(a.find(a.sum, index) + at, values);
      // The norm reads the sum as it was stored, so fusing changes no bit.
      for (int i = 0; i < N; ++i)
        values[i] = lowBf16(packBf16(values[i], 0));
    }
    for (int i = 0; i < N; ++i) {
      squares += values[i] * values[i];
      total += values[i];
    }
  }
  if (a.residual)
    x = a.find(a.sum, index);
  if (a.isCentred) {
    // The mean's square, taken from the mean square, could cancel it.
    mean = reduceAlongX(total) / static_cast<float>(a.width);
    squares = 0;
    for (int at = first; at < a.width; at += step)
      for (float value : load<N>(x + at).values)
        squares += (value - mean) * (value - mean);
  }
  float scale = a.inverseRms(reduceAlongX(squares));
  for (int at = first; at < a.width; at += step) {
    Floats<N> values = load<N>(x + at), weights = load<N>(a.weight + at);
    for (int i = 0; i < N; ++i)
      values[i] = (values[i] - mean) * scale * weights[i];
    if (a.bias)
      values = values + load<N>(a.bias + at);
    store(a.find(a.y, index) + at, values);
  }
}

/// Without a bias, this is RMS norm.
void addLaunches(const kernels::LayerNorm<Tensor> &call, Launcher &launcher) {
  const Tensor &x = call.x, &y = call.y;
  const Tensor &residual = call.residual, &sum = call.sum;
  NormArguments arguments{
      NormShape(call, /*isCentred=*/static_cast<bool>(call.bias)),
      Rows<Bf16>(x),
      Rows<Bf16>(residual),
      Rows<Bf16>(sum),
      Rows<Bf16>(y),
      call.bias.at<float>()};
  withWidth(arguments.width, {x, y, residual, sum, call.weight, call.bias},
            [&](auto width) {
              dim3 threads = arguments.threads(width);
              launcher.add(normKernel<decltype(width)::value>,
                           {divideUp(arguments.count, threads.y), threads},
                           arguments);
            });
}

struct NormGradArguments : NormShape {
  Rows<Bf16> x, dy, residual, dx;
  /// A part of the weight's gradient for each row of threads of the grid.
  float *parts;
};

template <int N>
__global__ void __launch_bounds__(normThreads)
    normGradKernel(const NormGradArguments a) {
  extern __shared__ float4 allSubtotals[];
  float *subtotals =
      reinterpret_cast<float *>(allSubtotals) + threadIdx.y * a.width;
  int own = threadIdx.x * N, step = blockDim.x * N;
  for (int at = own; at < a.width; at += step)
    store(subtotals + at, Floats<N>{});

  for (int64_t start = int64_t{blockIdx.x} * blockDim.y; start < a.count;
       start += int64_t{gridDim.x} * blockDim.y) {
    int64_t index = start + threadIdx.y;
    int first = index < a.count ? own : a.width;
    const Bf16 *x = a.find(a.x, index), *dy = a.find(a.dy, index);
    auto average = [&](float sum) {
      return reduceAlongX(sum) / static_cast<float>(a.width);
    };
    float mean = 0;
    if (a.isCentred) {
      for (int at = first; at < a.width; at += step)
        for (float value : load<N>(x + at).values)
          mean += value;
      mean = average(mean);
    }
    // The parts of the gradient along x, and along the vector of ones.
    float squares = 0, along = 0, level = 0;
#pragma unroll 2
    for (int at = first; at < a.width; at += step) {
      Floats<N> xs = load<N>(x + at), dys = load<N>(dy + at);
      Floats<N> weights = load<N>(a.weight + at);
      for (int i = 0; i < N; ++i) {
        squares += (xs[i] - mean) * (xs[i] - mean);
        along += dys[i] * weights[i] * (xs[i] - mean);
        level += dys[i] * weights[i];
      }
    }
    float scale = a.inverseRms(reduceAlongX(squares));
    along = average(along) * scale;
    level = a.isCentred ? average(level) : 0;
    for (int at = first; at < a.width; at += step) {
      Floats<N> grads =
          a.residual ? load<N>(a.find(a.residual, index) + at) : Floats<N>{};
      Floats<N> xs = load<N>(x + at), dys = load<N>(dy + at);
      Floats<N> weights = load<N>(a.weight + at),
                sums = load<N>(subtotals + at);
      for (int i = 0; i < N; ++i) {
        float normed = (xs[i] - mean) * scale;
        sums[i] += dys[i] * normed;
        grads[i] += scale * (dys[i] * weights[i] - level - normed * along);
      }
      store(subtotals + at, sums);
      store(a.find(a.dx, index) + at, grads);
    }
  }

  float *part =
      a.parts + (int64_t{blockIdx.x} * blockDim.y + threadIdx.y) * a.width;
  for (int at = own; at < a.width; at += step)
    store(part + at, load<N>(subtotals + at));
}

void addNormGrad(const kernels::LayerNormGrad<Tensor> &call, bool isCentred,
                 Launcher &launcher) {
  const Tensor &x = call.x, &dy = call.dy, &dx = call.dx;
  const Tensor &residual = call.residual, &scratch = call.scratch;
  NormGradArguments arguments{
      NormShape(call, isCentred), Rows<Bf16>(x),  Rows<Bf16>(dy),
      Rows<Bf16>(residual),       Rows<Bf16>(dx), scratch.at<float>()};
  withWidth(arguments.width, {x, dy, dx, residual, call.weight, scratch},
            [&](auto width) {
              dim3 threads = arguments.threads(width);
              int64_t words = int64_t{threads.y} * arguments.width;
              int64_t blocks =
                  std::min({divideUp(arguments.count, 4 * threads.y),
                            enoughBlocks / 2, scratchWords / words});
              launcher.add(normGradKernel<decltype(width)::value>,
                           {blocks, threads, words * sizeof(float)}, arguments);
              addPartsTo(call.dweight, scratch, blocks * threads.y, launcher);
            });
}

void addLaunches(const kernels::RmsNorm<Tensor> &call, Launcher &launcher) {
  addLaunches(asLayerNorm(call), launcher);
}

void addLaunches(const kernels::LayerNormGrad<Tensor> &call,
                 Launcher &launcher) {
  addNormGrad(call, /*isCentred=*/true, launcher);
}

void addLaunches(const kernels::RmsNormGrad<Tensor> &call, Launcher &launcher) {
  addNormGrad(asLayerNorm(call), /*isCentred=*/false, launcher);
}

} // namespace

void addKernel(const kernels::NormKernel<Tensor> &call, Launcher &launcher) {
  std::visit([&](const auto &kernel) { addLaunches(kernel, launcher); }, call);
}

} // namespace sprun::cuda
