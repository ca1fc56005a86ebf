// Activation functions, and SwiGLU.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/Activation.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/Simd-inl.h"
#include "schema/Activation.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
void swiGlu(const kernels::SwiGlu<Tensor> &call, Team &team) {
  const Tensor &gate = call.gate, &up = call.up, &y = call.y;
  team.forEach(y.shape[0], [&](int64_t row) HWY_ATTR {
    const T *gates = gate.at<T>(row), *ups = up.at<T>(row);
    T *to = y.at<T>(row);
    for (Lanes at : over(y.shape[1])) {
      Vec g = load(gates, at);
      store(g * sigmoid<T>(g) * load(ups, at), to, at);
    }
  });
}

template <typename T>
void swiGluGrad(const kernels::SwiGluGrad<Tensor> &call, Team &team) {
  const Tensor &gate = call.gate, &up = call.up, &dy = call.dy;
  const Tensor &dgate = call.dgate, &dup = call.dup;
  team.forEach(dy.shape[0], [&](int64_t row) HWY_ATTR {
    const T *gates = gate.at<T>(row), *ups = up.at<T>(row),
            *dys = dy.at<T>(row);
    T *dgates = dgate.at<T>(row), *dups = dup.at<T>(row);
    for (Lanes at : over(dy.shape[1])) {
      Vec g = load(gates, at), d = load(dys, at);
      Vec s = sigmoid<T>(g), silu = g * s;
      store(d * load(ups, at) * hn::MulAdd(silu, splat(1) - s, s), dgates, at);
      store(d * silu, dups, at);
    }
  });
}

/// A function's value and its slope.
struct Point {
  Vec value, slope;
};

/// x sigmoid(inner), where `innerSlope` is that of `inner` in x.
HWY_INLINE Point gated(Vec x, Vec inner, Vec innerSlope) {
  Vec s = sigmoid<float>(inner), value = x * s;
  return {value, hn::MulAdd(value * (splat(1) - s), innerSlope, s)};
}

HWY_INLINE Point exactGelu(Vec x) {
  Vec density = exp(x * x * splat(-0.5F)) * splat(inverseRootOfTwoPi);
  Vec t = splat(1) / hn::MulAdd(hn::Abs(x), splat(tailRate), splat(1));
  Vec series = splat(0);
  for (float coefficient : tailSeries)
    series = (series + splat(coefficient)) * t;
  Vec tail = density * series;
  Vec below = hn::IfThenElse(x < splat(0), tail, splat(1) - tail);
  return {x * below, hn::MulAdd(x, density, below)};
}

HWY_INLINE Point evaluate(Activation function, Vec x) {
  switch (function) {
  case Activation::Gelu:
    return exactGelu(x);
  case Activation::GeluTanh: {
    Vec cubic = x * x * splat(geluCubic);
    return gated(x, x * (splat(geluLinear) + cubic),
                 hn::MulAdd(cubic, splat(3), splat(geluLinear)));
  }
  case Activation::Relu:
    return {hn::IfThenZeroElse(x < splat(0), x),
            hn::IfThenElseZero(x > splat(0), splat(1))};
  case Activation::Silu:
    return gated(x, x, splat(1));
  case Activation::Tanh:
    break;
  }
  Vec value = hn::Tanh(f32s, x);
  return {value, hn::NegMulAdd(value, value, splat(1))};
}

/// Without `dy`, it stores the function's value instead of its gradient.
template <typename T>
void activation(const kernels::ActivationGrad<Tensor> &call, Team &team) {
  const Tensor &x = call.x, &dy = call.dy, &result = call.dx;
  Activation function = call.function;
  team.forEach(x.shape[0], [&](int64_t row) HWY_ATTR {
    const T *from = x.at<T>(row), *grads = dy ? dy.at<T>(row) : nullptr;
    T *to = result.at<T>(row);
    for (Lanes at : over(x.shape[1])) {
      Point point = evaluate(function, load(from, at));
      store(grads ? point.slope * load(grads, at) : point.value, to, at);
    }
  });
}

Task taskFor(const kernels::SwiGlu<Tensor> &call, Team &team) {
  return makeTask(call, team, swiGlu<float>, swiGlu<BFloat16>);
}

Task taskFor(const kernels::SwiGluGrad<Tensor> &call, Team &team) {
  return makeTask(call, team, swiGluGrad<float>, swiGluGrad<BFloat16>);
}

Task taskFor(const kernels::ActivationGrad<Tensor> &call, Team &team) {
  return makeTask(call, team, activation<float>, activation<BFloat16>);
}

Task taskFor(const kernels::Activation<Tensor> &call, Team &team) {
  return taskFor(kernels::ActivationGrad<Tensor>{.x = call.x,
                                                 .dx = call.y,
                                                 .function = call.function},
                 team);
}

Task taskForActivation(const kernels::ActivationKernel<Tensor> &any,
                       Team &team) {
  return std::visit([&](const auto &call) { return taskFor(call, team); }, any);
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForActivation);
Task prepareKernel(const kernels::ActivationKernel<Tensor> &call, Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForActivation)(call, team);
}
} // namespace sprun::cpu
#endif
