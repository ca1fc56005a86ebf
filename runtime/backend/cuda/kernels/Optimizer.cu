// The gradient norm, and AdamW as PyTorch's.

#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/Map.cuh"
#include "backend/cuda/kernels/Reduce.cuh"
#include "plan/TrainingContract.h"

namespace sprun::cuda {
namespace {

constexpr int sumThreads = 256;

struct SquaresArguments {
  const float *x;
  int64_t count;
  /// One for each block.
  double *parts;
  int partCount;
  float *sum;
};

/// Short sums in f32 and their total in f64: a long f32 sum would drift.
template <int N>
__global__ void __launch_bounds__(sumThreads)
    sumSquaresKernel(const SquaresArguments a) {
  double total = 0;
#pragma unroll 2
  for (int64_t at = (int64_t{blockIdx.x} * sumThreads + threadIdx.x) * N;
       at < a.count; at += int64_t{gridDim.x} * sumThreads * N) {
    Floats<N> values = load<N>(a.x + at);
    float sum = 0;
    for (int i = 0; i < N; ++i)
      sum += values[i] * values[i];
    total += sum;
  }
  total = reduceAlongX(total);
  if (threadIdx.x == 0)
    a.parts[blockIdx.x] = total;
}

__global__ void __launch_bounds__(sumThreads)
    sumPartsKernel(const SquaresArguments a) {
  double total = 0;
  for (int part = threadIdx.x; part < a.partCount; part += sumThreads)
    total += a.parts[part];
  total = reduceAlongX(total);
  if (threadIdx.x == 0)
    *a.sum += static_cast<float>(total);
}

void addLaunches(const kernels::SumSquares<Tensor> &call, Launcher &launcher) {
  const Tensor &x = call.x;
  auto parts = static_cast<int>(
      std::min<int64_t>(divideUp(x.shape[0], 32 * sumThreads), 1024));
  SquaresArguments arguments{x.at<float>(), x.shape[0],
                             call.scratch.at<double>(), parts,
                             call.sum.at<float>()};
  withWidth(x.shape[0], {x}, [&](auto width) {
    launcher.add(sumSquaresKernel<decltype(width)::value>, {parts, sumThreads},
                 arguments);
  });
  launcher.add(sumPartsKernel, {1, sumThreads}, arguments);
}

struct RootArguments {
  const float *x;
  float *y;
};

__global__ void squareRootKernel(const RootArguments a) { *a.y = sqrtf(*a.x); }

void addLaunches(const kernels::Sqrt<Tensor> &call, Launcher &launcher) {
  launcher.add(squareRootKernel, {1, 1},
               {call.x.at<float>(), call.y.at<float>()});
}

template <typename T>
struct AdamW {
  const float *gradient, *norm, *loss;
  const OptimizerSettings *settings;
  float *master, *first, *second;
  T *rounded;
  bool decays;
  float *vectors;
  int64_t firstOfVectors;

  template <int N>
  __device__ void apply(int64_t, int64_t at) const {
    if (!isfinite(*norm) || (loss && !isfinite(*loss)))
      return;
    bool isVector = at >= firstOfVectors;
    float *own = isVector ? vectors + (at - firstOfVectors) : master + at;
    Floats<N> g = load<N>(gradient + at), weight = load<N>(own);
    Floats<N> m = load<N>(first + at), v = load<N>(second + at);
    OptimizerSettings s = *settings;
    float clipping = s.clip > 0 ? fminf(1, s.clip / (*norm + 1e-6F)) : 1;
    float kept = 1 - (decays && !isVector ? s.learningRate * s.weightDecay : 0);
    float stepSize = s.learningRate / s.firstCorrection;
    float unbias = 1 / sqrtf(s.secondCorrection);
    for (int i = 0; i < N; ++i) {
      float clipped = g[i] * clipping;
      m[i] += (clipped - m[i]) * s.firstRate;
      v[i] += (clipped * clipped - v[i]) * s.secondRate;
      weight[i] = weight[i] * kept -
                  stepSize * (m[i] / (sqrtf(v[i]) * unbias + s.epsilon));
    }
    store(first + at, m);
    store(second + at, v);
    store(own, weight);
    if (rounded && !isVector)
      store(rounded + at, weight);
  }
};

void addLaunches(const kernels::AdamW<Tensor> &call, Launcher &launcher) {
  const Tensor &gradient = call.gradient, &master = call.master;
  const Tensor &first = call.first, &second = call.second;
  const Tensor &rounded = call.rounded;
  withType(rounded, [&](auto type) {
    using T = decltype(type);
    addMap(launcher, 1, gradient.shape[0],
           {gradient, master, first, second, rounded, call.vectors},
           AdamW<T>{gradient.at<float>(), call.norm.at<float>(),
                    call.loss.at<float>(),
                    call.settings.at<OptimizerSettings>(), master.at<float>(),
                    first.at<float>(), second.at<float>(), rounded.at<T>(),
                    call.decay, call.vectors.at<float>(), master.shape[0]},
           /*border=*/master.shape[0]);
  });
}

} // namespace

void addKernel(const kernels::OptimizerKernel<Tensor> &call,
               Launcher &launcher) {
  std::visit([&](const auto &kernel) { addLaunches(kernel, launcher); }, call);
}

} // namespace sprun::cuda
