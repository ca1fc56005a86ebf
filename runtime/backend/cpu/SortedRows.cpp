// Moving tokens to their experts' rows and back, and the gated unit between.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/SortedRows.cpp"
#include <hwy/foreach_target.h>

#include "backend/Routing.h"
#include "backend/cpu/Simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
void dispatch(const kernels::Dispatch<Tensor> &call, Team &team) {
  const Tensor &x = call.x, &y = call.y;
  team.forEach(ExpertRuns(call.offsets, y).usedRows(),
               [&](int64_t row) HWY_ATTR {
                 int64_t slot = std::clamp<int64_t>(
                     *call.slots.at<int32_t>(row), 0, x.shape[0] * call.k - 1);
                 const T *from = x.at<T>(slot / call.k);
                 T *to = y.at<T>(row);
                 if (!call.weights) {
                   std::copy_n(from, y.shape[1], to);
                   return;
                 }
                 Vec weight = splat(call.weights.at<float>()[slot]);
                 for (Lanes at : over(y.shape[1]))
                   store(load(from, at) * weight, to, at);
               });
}

/// NaN stays NaN.
HWY_INLINE Vec clampAbove(Vec x, Vec limit) {
  return hn::IfThenElse(x > limit, limit, x);
}

HWY_INLINE Vec clampSize(Vec x, Vec limit) {
  return hn::CopySign(clampAbove(hn::Abs(x), limit), x);
}

template <typename T>
void groupedGlu(const kernels::GroupedGlu<Tensor> &call, Team &team) {
  const Tensor &y = call.y;
  auto unit = GatedUnit::of(call);
  team.forEach(
      ExpertRuns(call.offsets, y).usedRows(), [&](int64_t row) HWY_ATTR {
        const T *gates = call.gate.at<T>(row), *ups = call.up.at<T>(row);
        T *to = y.at<T>(row);
        Vec limit = splat(unit.limit), alpha = splat(unit.alpha),
            cubic = splat(unit.cubic);
        for (Lanes at : over(y.shape[1])) {
          Vec g = clampAbove(load(gates, at), limit);
          Vec u = clampSize(load(ups, at), limit) + splat(unit.shift);
          store(g * sigmoid<T>(hn::MulAdd(cubic * g, g, alpha) * g) * u, to,
                at);
        }
      });
}

template <typename T>
void groupedGluGrad(const kernels::GroupedGluGrad<Tensor> &call, Team &team) {
  const Tensor &dy = call.dy;
  auto unit = GatedUnit::of(call);
  team.forEach(
      ExpertRuns(call.offsets, dy).usedRows(), [&](int64_t row) HWY_ATTR {
        const T *gates = call.gate.at<T>(row), *ups = call.up.at<T>(row),
                *dys = dy.at<T>(row);
        T *dgates = call.dgate.at<T>(row), *dups = call.dup.at<T>(row);
        Vec limit = splat(unit.limit), alpha = splat(unit.alpha),
            cubic = splat(unit.cubic);
        for (Lanes at : over(dy.shape[1])) {
          Vec gate = load(gates, at), up = load(ups, at), d = load(dys, at);
          Vec g = clampAbove(gate, limit);
          Vec u = clampSize(up, limit) + splat(unit.shift);
          Vec bend = cubic * g * g;
          Vec s = sigmoid<T>((alpha + bend) * g), gated = g * s;
          Vec rate = hn::MulAdd(splat(3), bend, alpha);
          Vec slope = hn::MulAdd(rate * gated, splat(1) - s, s);
          store(hn::IfThenZeroElse(gate > limit, d * u * slope), dgates, at);
          store(hn::IfThenZeroElse(hn::Abs(up) > limit, d * gated), dups, at);
        }
      });
}

template <typename T>
void combine(const kernels::Combine<Tensor> &call, Team &team) {
  const Tensor &y = call.y, &out = call.out;
  RowRange sorted({}, y.shape[0]);
  team.forEachPart(out.shape[0], [&](int64_t begin, int64_t end,
                                     int part) HWY_ATTR {
    auto *sums = team.scratch<float>(part);
    int64_t width = out.shape[1];
    for (int64_t row = begin; row < end; ++row) {
      std::fill_n(sums, width, 0.0F);
      for (int64_t slot = 0; slot < call.places.shape[1]; ++slot) {
        int64_t place = sorted.find(*call.places.at<int32_t>(row, slot));
        if (place < 0)
          continue;
        const T *from = y.at<T>(place);
        Vec weight =
            splat(call.weights ? *call.weights.at<float>(row, slot) : 1);
        for (Lanes at : over(width))
          store(hn::MulAdd(load(from, at), weight, load(sums, at)), sums, at);
      }
      T *to = out.at<T>(row);
      for (Lanes at : over(width))
        store(load(sums, at), to, at);
    }
  });
}

template <typename T>
void combineGrad(const kernels::CombineGrad<Tensor> &call, Team &team) {
  const Tensor &y = call.y, &dout = call.dout;
  RowRange sorted({}, y.shape[0]);
  team.forEach(dout.shape[0], [&](int64_t row) HWY_ATTR {
    for (int64_t slot = 0; slot < call.places.shape[1]; ++slot) {
      int64_t place = sorted.find(*call.places.at<int32_t>(row, slot));
      *call.dweights.at<float>(row, slot) =
          place < 0 ? 0 : dot(y.at<T>(place), dout.at<T>(row), y.shape[1]);
    }
  });
}

Task taskFor(const kernels::Dispatch<Tensor> &call, Team &team) {
  return makeTask(call, team, dispatch<float>, dispatch<BFloat16>);
}

Task taskFor(const kernels::GroupedGlu<Tensor> &call, Team &team) {
  return makeTask(call, team, groupedGlu<float>, groupedGlu<BFloat16>);
}

Task taskFor(const kernels::GroupedGluGrad<Tensor> &call, Team &team) {
  return makeTask(call, team, groupedGluGrad<float>, groupedGluGrad<BFloat16>);
}

Task taskFor(const kernels::Combine<Tensor> &call, Team &team) {
  team.reserve(call.out.shape[1] * sizeOf(DType::F32));
  return makeTask(call, team, combine<float>, combine<BFloat16>);
}

Task taskFor(const kernels::CombineGrad<Tensor> &call, Team &team) {
  return makeTask(call, team, combineGrad<float>, combineGrad<BFloat16>);
}

Task taskForSortedRows(const kernels::SortedRowsKernel<Tensor> &any,
                       Team &team) {
  return std::visit([&](const auto &call) { return taskFor(call, team); }, any);
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForSortedRows);
Task prepareKernel(const kernels::SortedRowsKernel<Tensor> &call, Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForSortedRows)(call, team);
}
} // namespace sprun::cpu
#endif
