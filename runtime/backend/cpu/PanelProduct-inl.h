// Products of a row-major matrix and one panel, on AMX where there is that.

#if defined(SPRUN_BACKEND_CPU_PANELPRODUCT_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_PANELPRODUCT_INL_H
#undef SPRUN_BACKEND_CPU_PANELPRODUCT_INL_H
#else
#define SPRUN_BACKEND_CPU_PANELPRODUCT_INL_H
#endif

#include "backend/cpu/Panels-inl.h"
#include "backend/cpu/Product-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

/// Rounds a depth up to whole vectors of words.
template <typename U>
HWY_INLINE constexpr int64_t paddedDepth(int64_t depth) {
  return roundUp(depth, laneCount * perWord<U>);
}

/// A stride for a left operand. An odd number of cache lines puts its rows in
/// different sets.
template <typename U>
HWY_INLINE constexpr int64_t leftStride(int64_t depth) {
  constexpr int64_t line = 64 / sizeof(U);
  return roundUp(depth, line) | line;
}

/// AMX has no f32.
template <typename T>
bool usesAmx(const Team &team) {
  return std::is_same_v<T, BFloat16> && team.hasAmx();
}
template <typename T>
AmxProducts *amxFor(Team &team, int thread) {
  return usesAmx<T>(team) ? team.amx(thread) : nullptr;
}

/// c = a * b, or c += a * b. `amx` may be null. `columns` is a multiple of 16,
/// and both operands have zeros up to the padded depth.
template <bool Accumulates, typename U>
void multiplyPanel(AmxProducts *amx, Matrix<U> a, U *panel, Matrix<float> c,
                   int64_t rows, int64_t columns, int64_t depth) {
  if (!amx || !amx->multiply({rows, columns, paddedDepth<U>(depth), a.stride,
                              c.stride, perWord<U> == 2, Accumulates},
                             a.data, panel, c.data))
    multiply<Accumulates>(a, {panel, amxPanelWidth * perWord<U>}, c, rows,
                          columns, roundUp(depth, perWord<U>));
}

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_PANELPRODUCT_INL_H
