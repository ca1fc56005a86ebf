// RMS norm. The gradient works the scale out again, since it reads x anyway.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/Norm.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/Simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
HWY_INLINE float inverseRms(const T *x, int64_t width, float epsilon) {
  return 1 / std::sqrt(dot(x, x, width) / static_cast<float>(width) + epsilon);
}

template <typename T>
void rmsNorm(const KernelCall &call, Team &team) {
  const Tensor &x = call["x"], &y = call["y"];
  const Tensor &residual = call["residual"], &sum = call["sum"];
  const float *weight = call["weight"].at<float>();
  auto epsilon = static_cast<float>(call.scalar("epsilon"));
  int64_t heads = x.shape[1], width = x.shape[2];
  team.forEach(x.shape[0] * heads, [&](int64_t index) HWY_ATTR {
    int64_t row = index / heads, head = index % heads;
    const T *from = x.at<T>(row, head);
    if (residual) {
      // The norm reads the sum as it was stored, so fusing changes no bit.
      const T *other = residual.at<T>(row, head);
      T *total = sum.at<T>(row, head);
      for (Lanes at : over(width))
        store(load(from, at) + load(other, at), total, at);
      from = total;
    }
    Vec scale = splat(inverseRms(from, width, epsilon));
    T *to = y.at<T>(row, head);
    for (Lanes at : over(width))
      store(load(from, at) * scale * load(weight, at), to, at);
  });
}

template <typename T>
void rmsNormGrad(const KernelCall &call, Team &team) {
  const Tensor &x = call["x"], &dy = call["dy"], &dx = call["dx"];
  const Tensor &residual = call["residual"];
  const float *weight = call["weight"].at<float>();
  auto epsilon = static_cast<float>(call.scalar("epsilon"));
  int64_t heads = x.shape[1], width = x.shape[2];

  auto runPart = [&](int64_t begin, int64_t end, int part) HWY_ATTR {
    float *subtotal = team.scratch<float>(part);
    std::fill_n(subtotal, width, 0);
    for (int64_t index = begin; index < end; ++index) {
      int64_t row = index / heads, head = index % heads;
      const T *xs = x.at<T>(row, head), *dys = dy.at<T>(row, head);
      const T *around = residual ? residual.at<T>(row, head) : nullptr;
      T *dxs = dx.at<T>(row, head);
      Vec scale = splat(inverseRms(xs, width, epsilon)), along = splat(0);
      for (Lanes at : over(width)) {
        Vec term = load(dys, at) * load(xs, at) * scale;
        along = hn::MulAdd(term, load(weight, at), along);
        store(load(subtotal, at) + term, subtotal, at);
      }
      Vec mean = splat(sumOf(along) / static_cast<float>(width));
      for (Lanes at : over(width)) {
        Vec grad = scale * hn::NegMulAdd(load(xs, at) * scale, mean,
                                         load(dys, at) * load(weight, at));
        store(around ? grad + load(around, at) : grad, dxs, at);
      }
    }
  };
  team.forEachPart(x.shape[0] * heads, runPart);

  float *dweight = call["dweight"].at<float>();
  for (int part = 0; part < team.size(); ++part)
    for (Lanes at : over(width))
      store(load(dweight, at) + load(team.scratch<float>(part), at), dweight,
            at);
}

int64_t rmsNormGradScratch(const KernelCall &call) {
  return call["weight"].shape[0] * sizeOf(DType::F32);
}

void addKernels(KernelTable &table) {
  table["rms_norm"] = {rmsNorm<float>, rmsNorm<BFloat16>};
  table["rms_norm_grad"] = {rmsNormGrad<float>, rmsNormGrad<BFloat16>,
                            rmsNormGradScratch};
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(addKernels);
void addNormKernels(KernelTable &table) {
  HWY_DYNAMIC_DISPATCH(addKernels)(table);
}
} // namespace sprun::cpu
#endif
