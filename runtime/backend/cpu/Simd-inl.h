// Vectors of f32 over arrays of f32 or bf16. Highway compiles the files that
// include this once for each instruction set, hence the unusual guard.

#if defined(SPRUN_BACKEND_CPU_SIMD_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_SIMD_INL_H
#undef SPRUN_BACKEND_CPU_SIMD_INL_H
#else
#define SPRUN_BACKEND_CPU_SIMD_INL_H
#endif

#include "backend/cpu/Kernels.h"

#include <hwy/contrib/math/fast_math-inl.h>
#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <cmath>
#include <limits>

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using F32Tag = hn::CappedTag<float, 16>;
using Vec = hn::Vec<F32Tag>;
constexpr F32Tag f32s;
constexpr hn::Rebind<hwy::bfloat16_t, F32Tag> bf16s;
constexpr hn::Rebind<int32_t, F32Tag> i32s;
constexpr int64_t laneCount = hn::MaxLanes(f32s);
constexpr float infinity = std::numeric_limits<float>::infinity();

/// Up to a vector's worth of an array's elements. `for (Lanes at : over(n))`
/// visits all n, with a short vector at the end.
struct Lanes {
  int64_t start, stop;

  HWY_INLINE bool isFull() const { return stop - start >= laneCount; }
  HWY_INLINE size_t count() const { return std::min(laneCount, stop - start); }

  HWY_INLINE Lanes begin() const { return *this; }
  HWY_INLINE int64_t end() const { return stop; }
  HWY_INLINE Lanes operator*() const { return *this; }
  HWY_INLINE void operator++() { start += laneCount; }
  HWY_INLINE bool operator!=(int64_t limit) const { return start < limit; }
};

HWY_INLINE Lanes over(int64_t count) { return {0, count}; }

HWY_INLINE Vec splat(float value) { return hn::Set(f32s, value); }
HWY_INLINE float sumOf(Vec value) { return hn::ReduceSum(f32s, value); }
HWY_INLINE Vec exp(Vec value) { return hn::Exp(f32s, value); }

/// e^x for x <= 0, for a result of type T. The quick one's
/// relative error is 7e-6, far below a rounding to bf16.
template <typename T>
HWY_INLINE Vec expOfNegative(Vec value) {
  if constexpr (std::is_same_v<T, float>)
    return exp(value);
  else
    return hn::FastExpMinusOrZero(f32s, value);
}

template <typename T>
HWY_INLINE Vec sigmoid(Vec x) {
  Vec small = expOfNegative<T>(hn::Neg(hn::Abs(x)));
  return hn::IfNegativeThenElse(x, small, splat(1)) / (splat(1) + small);
}

HWY_INLINE Vec tanh(Vec value) { return hn::Tanh(f32s, value); }

/// The derivative of tanh, from its value. It is 0 at -infinity, which stands
/// for a hidden score.
HWY_INLINE Vec tanhSlope(Vec value) {
  return hn::Max(hn::NegMulAdd(value, value, splat(1)), splat(0));
}

/// Lanes past the end are zero.
HWY_INLINE Vec load(const float *array, Lanes at) {
  return at.isFull() ? hn::LoadU(f32s, array + at.start)
                     : hn::LoadN(f32s, array + at.start, at.count());
}

HWY_INLINE Vec load(const BFloat16 *array, Lanes at) {
  const auto *from =
      reinterpret_cast<const hwy::bfloat16_t *>(array) + at.start;
  return hn::PromoteTo(f32s, at.isFull() ? hn::LoadU(bf16s, from)
                                         : hn::LoadN(bf16s, from, at.count()));
}

HWY_INLINE void store(Vec value, float *array, Lanes at) {
  if (at.isFull())
    hn::StoreU(value, f32s, array + at.start);
  else
    hn::StoreN(value, f32s, array + at.start, at.count());
}

HWY_INLINE void store(Vec value, BFloat16 *array, Lanes at) {
  auto *to = reinterpret_cast<hwy::bfloat16_t *>(array) + at.start;
  if (at.isFull())
    hn::StoreU(hn::DemoteTo(bf16s, value), bf16s, to);
  else
    hn::StoreN(hn::DemoteTo(bf16s, value), bf16s, to, at.count());
}

template <typename T>
HWY_INLINE float dot(const T *a, const T *b, int64_t count) {
  Vec sum = splat(0);
  for (Lanes at : over(count))
    sum = hn::MulAdd(load(a, at), load(b, at), sum);
  return sumOf(sum);
}

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_SIMD_INL_H
