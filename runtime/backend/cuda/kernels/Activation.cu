// Activation functions, and SwiGLU.

#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/SwiGlu.cuh"
#include "schema/Activation.h"

namespace sprun::cuda {
namespace {

struct SwiGlu {
  Rows<Bf16> gate, up, y;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    store(y[row] + column,
          applySwiGlu(load<N>(gate[row] + column), load<N>(up[row] + column)));
  }
};

void addLaunches(const kernels::SwiGlu<Tensor> &call, Launcher &launcher) {
  const Tensor &gate = call.gate, &up = call.up, &y = call.y;
  addMap(launcher, y.shape[0], y.shape[1], {gate, up, y},
         SwiGlu{Rows<Bf16>(gate), Rows<Bf16>(up), Rows<Bf16>(y)});
}

struct SwiGluGrad {
  Rows<Bf16> gate, up, dy, dgate, dup;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    Floats<N> g = load<N>(gate[row] + column), u = load<N>(up[row] + column);
    differentiateSwiGlu(g, u, load<N>(dy[row] + column));
    store(dgate[row] + column, g);
    store(dup[row] + column, u);
  }
};

void addLaunches(const kernels::SwiGluGrad<Tensor> &call, Launcher &launcher) {
  const Tensor &gate = call.gate, &up = call.up, &dy = call.dy;
  const Tensor &dgate = call.dgate, &dup = call.dup;
  addMap(launcher, dy.shape[0], dy.shape[1], {gate, up, dy, dgate, dup},
         SwiGluGrad{Rows<Bf16>(gate), Rows<Bf16>(up), Rows<Bf16>(dy),
                    Rows<Bf16>(dgate), Rows<Bf16>(dup)});
}

/// A function's value and its slope.
struct Point {
  float value, slope;
};

/// x sigmoid(inner), where `innerSlope` is that of `inner` in x.
__device__ Point gated(float x, float inner, float innerSlope) {
  float s = sigmoid(inner);
  return {x * s, x * s * (1 - s) * innerSlope + s};
}

__device__ Point exactGelu(float x) {
  // Device code cannot refer to the host's array.
  constexpr std::array coefficients = tailSeries;
  float density = fastExp2(x * x * (-0.5F * log2OfE)) * inverseRootOfTwoPi;
  float t = __fdividef(1, 1 + tailRate * fabsf(x)), series = 0;
  for (float coefficient : coefficients)
    series = (series + coefficient) * t;
  float below = x < 0 ? density * series : 1 - density * series;
  return {x * below, x * density + below};
}

__device__ Point evaluate(Activation function, float x) {
  switch (function) {
  case Activation::Gelu:
    return exactGelu(x);
  case Activation::GeluTanh:
    return gated(x, x * (geluLinear + geluCubic * x * x),
                 geluLinear + 3 * geluCubic * x * x);
  case Activation::Relu:
    return {x < 0 ? 0 : x, x > 0 ? 1.0F : 0.0F};
  case Activation::Silu:
    return gated(x, x, 1);
  case Activation::Tanh:
    break;
  }
  float value = tanhf(x);
  return {value, 1 - value * value};
}

/// Without `dy`, it stores the function's value instead of its gradient.
struct Activate {
  Rows<Bf16> x, dy, result;
  Activation function;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    Floats<N> values = load<N>(x[row] + column);
    Floats<N> grads = dy ? load<N>(dy[row] + column) : Floats<N>{};
#pragma unroll
    for (int i = 0; i < N; ++i) {
      Point point = evaluate(function, values[i]);
      values[i] = dy ? point.slope * grads[i] : point.value;
    }
    store(result[row] + column, values);
  }
};

void addLaunches(const kernels::ActivationGrad<Tensor> &call,
                 Launcher &launcher) {
  const Tensor &x = call.x, &dy = call.dy, &result = call.dx;
  addMap(launcher, x.shape[0], x.shape[1], {x, dy, result},
         Activate{Rows<Bf16>(x), Rows<Bf16>(dy), Rows<Bf16>(result),
                  call.function});
}

void addLaunches(const kernels::Activation<Tensor> &call, Launcher &launcher) {
  addLaunches(kernels::ActivationGrad<Tensor>{.x = call.x,
                                              .dx = call.y,
                                              .function = call.function},
              launcher);
}

} // namespace

void addKernel(const kernels::ActivationKernel<Tensor> &call,
               Launcher &launcher) {
  std::visit([&](const auto &kernel) { addLaunches(kernel, launcher); }, call);
}

} // namespace sprun::cuda
