// Sums, biases, RoPE and SwiGLU.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/Elementwise.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/Simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
void add(const KernelCall &call, Team &team) {
  const Tensor &a = call["a"], &b = call["b"], &sum = call["sum"];
  team.forEach(sum.shape[0], [&](int64_t row) HWY_ATTR {
    const T *left = a.at<T>(row), *right = b.at<T>(row);
    T *to = sum.at<T>(row);
    for (Lanes at : over(sum.shape[1]))
      store(load(left, at) + load(right, at), to, at);
  });
}

template <typename T>
void addBias(const KernelCall &call, Team &team) {
  const Tensor &x = call["x"], &y = call["y"];
  const float *bias = call["bias"].at<float>();
  team.forEach(x.shape[0], [&](int64_t row) HWY_ATTR {
    const T *from = x.at<T>(row);
    T *to = y.at<T>(row);
    for (Lanes at : over(x.shape[1]))
      store(load(from, at) + load(bias, at), to, at);
  });
}

template <typename T>
void sumRows(const KernelCall &call, Team &team) {
  const Tensor &x = call["x"];
  float *sum = call["sum"].at<float>();
  team.forEachPart(x.shape[1], [&](int64_t begin, int64_t end, int) HWY_ATTR {
    for (int64_t row = 0; row < x.shape[0]; ++row)
      for (Lanes at : Lanes{begin, end})
        store(load(sum, at) + load(x.at<T>(row), at), sum, at);
  });
}

/// The angle is an f32 product, as in transformers; its sine is then exact.
void rotaryTable(const KernelCall &call, Team &team) {
  const Tensor &table = call["table"];
  const int32_t *positions = call["positions"].at<int32_t>();
  const float *frequencies = call["frequencies"].at<float>();
  int64_t half = table.shape[1] / 2;
  team.forEach(table.shape[0], [&](int64_t row) {
    float *cosines = table.at<float>(row), *sines = cosines + half;
    for (int64_t pair = 0; pair < half; ++pair) {
      float angle = static_cast<float>(positions[row]) * frequencies[pair];
      cosines[pair] = std::cos(angle);
      sines[pair] = std::sin(angle);
    }
  });
}

template <typename T>
void rope(const KernelCall &call, Team &team) {
  const Tensor &x = call["x"], &y = call["y"], &table = call["table"];
  int64_t heads = x.shape[2], half = x.shape[3] / 2;
  float direction = call.scalar("inverse") != 0 ? -1 : 1;
  team.forEach(x.shape[0], [&](int64_t row) HWY_ATTR {
    const float *angles = table.at<float>(row);
    for (int64_t head = 0; head < x.shape[1] * heads; ++head) {
      const T *from = x.at<T>(row, head / heads, head % heads);
      T *to = y.at<T>(row, head / heads, head % heads);
      for (Lanes at : over(half)) {
        Vec cosine = load(angles, at);
        Vec sine = load(angles + half, at) * splat(direction);
        Vec low = load(from, at), high = load(from + half, at);
        store(hn::NegMulAdd(high, sine, low * cosine), to, at);
        store(hn::MulAdd(low, sine, high * cosine), to + half, at);
      }
    }
  });
}

HWY_INLINE Vec sigmoid(Vec x) {
  // The bound keeps the exponential finite.
  return splat(1) / (splat(1) + exp(hn::Min(hn::Neg(x), splat(87))));
}

template <typename T>
void swiGlu(const KernelCall &call, Team &team) {
  const Tensor &gate = call["gate"], &up = call["up"], &y = call["y"];
  team.forEach(y.shape[0], [&](int64_t row) HWY_ATTR {
    const T *gates = gate.at<T>(row), *ups = up.at<T>(row);
    T *to = y.at<T>(row);
    for (Lanes at : over(y.shape[1])) {
      Vec g = load(gates, at);
      store(g * sigmoid(g) * load(ups, at), to, at);
    }
  });
}

template <typename T>
void swiGluGrad(const KernelCall &call, Team &team) {
  const Tensor &gate = call["gate"], &up = call["up"], &dy = call["dy"];
  const Tensor &dgate = call["dgate"], &dup = call["dup"];
  team.forEach(dy.shape[0], [&](int64_t row) HWY_ATTR {
    const T *gates = gate.at<T>(row), *ups = up.at<T>(row),
            *dys = dy.at<T>(row);
    T *dgates = dgate.at<T>(row), *dups = dup.at<T>(row);
    for (Lanes at : over(dy.shape[1])) {
      Vec g = load(gates, at), d = load(dys, at);
      Vec s = sigmoid(g), silu = g * s;
      store(d * load(ups, at) * hn::MulAdd(silu, splat(1) - s, s), dgates, at);
      store(d * silu, dups, at);
    }
  });
}

void addKernels(KernelTable &table) {
  table["add"] = {add<float>, add<BFloat16>};
  table["add_bias"] = {addBias<float>, addBias<BFloat16>};
  table["sum_rows"] = {sumRows<float>, sumRows<BFloat16>};
  table["rotary_table"] = {rotaryTable};
  table["rope"] = {rope<float>, rope<BFloat16>};
  table["swiglu"] = {swiGlu<float>, swiGlu<BFloat16>};
  table["swiglu_grad"] = {swiGluGrad<float>, swiGluGrad<BFloat16>};
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(addKernels);
void addElementwiseKernels(KernelTable &table) {
  HWY_DYNAMIC_DISPATCH(addKernels)(table);
}
} // namespace sprun::cpu
#endif
