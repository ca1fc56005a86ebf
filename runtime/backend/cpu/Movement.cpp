// Copies, gathers and scatters.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/Movement.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/Simd-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

/// A long run is cut into pieces of this many elements for the threads.
constexpr int64_t pieceSize = 1 << 14;

template <typename From, typename To>
HWY_INLINE void copyRun(const From *from, To *to, int64_t count) {
  if constexpr (std::is_same_v<From, To>)
    std::copy_n(from, count, to);
  else
    for (Lanes at : over(count))
      store(load(from, at), to, at);
}

template <typename From, typename To>
void copyAs(const Tensor &from, const Tensor &to, Team &team) {
  // The dimensions from `outer` on are one dense run on both sides.
  size_t outer = 0;
  while (!isDense(from.shape, from.strides, outer) ||
         !isDense(to.shape, to.strides, outer))
    ++outer;
  int64_t runs = elementCount(std::span(from.shape).first(outer));
  int64_t length = elementCount(std::span(from.shape).subspan(outer));
  int64_t pieces = (length + pieceSize - 1) / pieceSize;
  team.forEach(runs * pieces, [&](int64_t index) HWY_ATTR {
    int64_t start = index % pieces * pieceSize, run = index / pieces;
    const From *source = from.at<From>() + start;
    To *target = to.at<To>() + start;
    for (size_t dim = outer; dim-- > 0; run /= from.shape[dim]) {
      source += run % from.shape[dim] * from.strides[dim];
      target += run % from.shape[dim] * to.strides[dim];
    }
    copyRun(source, target, std::min(pieceSize, length - start));
  });
}

/// For f32 and for i32.
void copyWords(const kernels::Copy<Tensor> &call, Team &team) {
  copyAs<uint32_t, uint32_t>(call.from, call.to, team);
}

void copyHalves(const kernels::Copy<Tensor> &call, Team &team) {
  const Tensor &from = call.from, &to = call.to;
  if (from.dtype == DType::F32)
    copyAs<float, BFloat16>(from, to, team);
  else if (to.dtype == DType::F32)
    copyAs<BFloat16, float>(from, to, team);
  else
    copyAs<BFloat16, BFloat16>(from, to, team);
}

template <typename T>
void zero(const kernels::Zero<Tensor> &call, Team &team) {
  const Tensor &to = call.to;
  int64_t pieces = (to.shape[1] + pieceSize - 1) / pieceSize;
  team.forEach(to.shape[0] * pieces, [&](int64_t index) {
    int64_t start = index % pieces * pieceSize;
    std::memset(to.at<T>(index / pieces) + start, 0,
                std::min(pieceSize, to.shape[1] - start) * sizeof(T));
  });
}

template <typename T>
void gather(const kernels::Gather<Tensor> &call, Team &team) {
  const Tensor &from = call.from, &to = call.to;
  const int32_t *indices = call.indices.at<int32_t>();
  RowRange range(call.range, from.shape[1]);
  int64_t count = to.shape[1], width = to.shape[2];
  team.forEach(to.shape[0] * count, [&](int64_t index) {
    int64_t outer = index / count, row = range.find(indices[index % count]);
    T *target = to.at<T>(outer, index % count);
    if (row < 0)
      std::memset(target, 0, width * sizeof(T));
    else
      std::copy_n(from.at<T>(outer, row), width, target);
  });
}

/// Each target row has one owner among the threads, which adds to it in the
/// order of the indices: no atomics, and the same bits on any thread count.
template <typename From, typename To>
void scatterAddAs(const kernels::ScatterAdd<Tensor> &call, Team &team) {
  const Tensor &from = call.from, &to = call.to;
  const int32_t *indices = call.indices.at<int32_t>();
  RowRange range(call.range, to.shape[1]);
  int64_t skip = call.skip;
  team.forEach(team.size(), [&](int64_t owner) HWY_ATTR {
    for (int64_t outer = 0; outer < from.shape[0]; ++outer) {
      for (int64_t index = 0; index < from.shape[1]; ++index) {
        int64_t row = range.find(indices[index]);
        if (row < 0 || indices[index] == skip ||
            (outer + row) % team.size() != owner)
          continue;
        const From *term = from.at<From>(outer, index);
        To *sum = to.at<To>(outer, row);
        for (Lanes at : over(from.shape[2]))
          store(load(sum, at) + load(term, at), sum, at);
      }
    }
  });
}

void scatterAddHalves(const kernels::ScatterAdd<Tensor> &call, Team &team) {
  if (call.from.dtype == DType::F32)
    scatterAddAs<float, BFloat16>(call, team);
  else if (call.to.dtype == DType::F32)
    scatterAddAs<BFloat16, float>(call, team);
  else
    scatterAddAs<BFloat16, BFloat16>(call, team);
}

template <typename T>
void widenNf4(const kernels::WidenNf4<Tensor> &call, Team &team) {
  team.forEach(call.to.shape[0], [&](int64_t row) HWY_ATTR {
    const uint32_t *record = call.records.at<uint32_t>(row);
    Vec scale = splat(std::bit_cast<float>(record[0]));
    for (Lanes at : over(call.to.shape[1])) {
      // A vector has the codes of at most two words.
      const uint32_t *words = record + 1 + at.start / nf4::codesPerWord;
      auto word = [&](bool second) HWY_ATTR {
        return hn::Set(i32s, static_cast<int32_t>(words[second]));
      };
      auto place = hn::Iota(i32s, at.start % nf4::codesPerWord);
      auto codes =
          hn::IfThenElse(place < hn::Set(i32s, nf4::codesPerWord), word(false),
                         word(at.count() > nf4::codesPerWord));
      codes = codes >> hn::ShiftLeft<2>(place & hn::Set(i32s, 7));
      store(scale * hn::GatherIndex(f32s, nf4::levels.data(),
                                    codes & hn::Set(i32s, 15)),
            call.to.at<T>(row), at);
    }
  });
}

Task taskFor(const kernels::WidenNf4<Tensor> &call, Team &team) {
  return makeTask(call, team, widenNf4<float>, widenNf4<BFloat16>);
}

Task taskFor(const kernels::Copy<Tensor> &call, Team &team) {
  return makeTask(call, team, copyWords, copyHalves);
}

Task taskFor(const kernels::Zero<Tensor> &call, Team &team) {
  return makeTask(call, team, zero<float>, zero<BFloat16>);
}

Task taskFor(const kernels::Gather<Tensor> &call, Team &team) {
  return makeTask(call, team, gather<float>, gather<BFloat16>);
}

Task taskFor(const kernels::ScatterAdd<Tensor> &call, Team &team) {
  return makeTask(call, team, scatterAddAs<float, float>, scatterAddHalves);
}

Task taskForMovement(const kernels::MovementKernel<Tensor> &any, Team &team) {
  return std::visit([&](const auto &call) { return taskFor(call, team); }, any);
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForMovement);
Task prepareKernel(const kernels::MovementKernel<Tensor> &call, Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForMovement)(call, team);
}
} // namespace sprun::cpu
#endif
