// The linear maps of single tokens: sums, biases, RoPE, scales and dropout.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/Elementwise.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/Simd-inl.h"
#include "schema/Dropout.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
void add(const kernels::Add<Tensor> &call, Team &team) {
  const Tensor &a = call.a, &b = call.b, &sum = call.sum;
  team.forEach(sum.shape[0], [&](int64_t row) HWY_ATTR {
    const T *left = a.at<T>(row), *right = b.at<T>(row);
    T *to = sum.at<T>(row);
    for (Lanes at : over(sum.shape[1]))
      store(load(left, at) + load(right, at), to, at);
  });
}

template <typename T>
void addBias(const kernels::AddBias<Tensor> &call, Team &team) {
  const Tensor &x = call.x, &y = call.y;
  const float *bias = call.bias.at<float>();
  team.forEach(x.shape[0], [&](int64_t row) HWY_ATTR {
    const T *from = x.at<T>(row);
    T *to = y.at<T>(row);
    for (Lanes at : over(x.shape[1]))
      store(load(from, at) + load(bias, at), to, at);
  });
}

/// The angle is an f32 product, as in transformers; its sine is then exact.
void rotaryTable(const kernels::RotaryTable<Tensor> &call, Team &team) {
  const Tensor &table = call.table;
  const int32_t *positions = call.positions.at<int32_t>();
  const int32_t *isLong = call.isLong.at<int32_t>();
  auto gain = static_cast<float>(call.gain.value_or(1));
  int64_t half = table.shape[1] / 2;
  team.forEach(table.shape[0], [&](int64_t row) {
    const float *frequencies =
        (isLong && isLong[row] ? call.longFrequencies : call.frequencies)
            .at<float>();
    float *cosines = table.at<float>(row), *sines = cosines + half;
    for (int64_t pair = 0; pair < half; ++pair) {
      float angle = static_cast<float>(positions[row]) * frequencies[pair];
      cosines[pair] = std::cos(angle) * gain;
      sines[pair] = std::sin(angle) * gain;
    }
  });
}

template <typename T>
void rope(const kernels::Rope<Tensor> &call, Team &team) {
  const Tensor &x = call.x, &y = call.y, &table = call.table;
  int64_t heads = x.shape[2], half = table.shape[1] / 2;
  float direction = call.inverse ? -1 : 1;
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
      if (to != from)
        std::copy(from + 2 * half, from + x.shape[3], to + 2 * half);
    }
  });
}

template <typename T>
void interleavedRope(const kernels::Rope<Tensor> &call, Team &team) {
  const Tensor &x = call.x, &y = call.y, &table = call.table;
  int64_t heads = x.shape[2], turned = table.shape[1],
          kept = x.shape[3] - turned;
  float direction = call.inverse ? -1 : 1;
  team.forEachPart(
      x.shape[0], [&](int64_t begin, int64_t end, int part) HWY_ATTR {
        // A factor for each element, and one for its neighbour.
        float *own = team.scratch<float>(part), *other = own + turned;
        for (int64_t row = begin; row < end; ++row) {
          const float *angles = table.at<float>(row);
          for (int64_t at = 0; at < turned; ++at) {
            own[at] = angles[at / 2];
            other[at] =
                angles[(turned + at) / 2] * (at % 2 ? direction : -direction);
          }
          for (int64_t head = 0; head < x.shape[1] * heads; ++head) {
            const T *from = x.at<T>(row, head / heads, head % heads);
            T *to = y.at<T>(row, head / heads, head % heads);
            if (to != from)
              std::copy_n(from, kept, to);
            for (Lanes at : over(turned)) {
              Vec value = load(from + kept, at);
              store(hn::MulAdd(hn::Reverse2(f32s, value), load(other, at),
                               value * load(own, at)),
                    to + kept, at);
            }
          }
        }
      });
}

template <typename T>
void scale(const kernels::Scale<Tensor> &call, Team &team) {
  const Tensor &x = call.x, &y = call.y;
  auto factor = static_cast<float>(call.factor);
  team.forEach(x.shape[0], [&](int64_t row) HWY_ATTR {
    for (Lanes at : over(x.shape[1]))
      store(load(x.at<T>(row), at) * splat(factor), y.at<T>(row), at);
  });
}

template <typename T>
void dropout(const kernels::Dropout<Tensor> &call, Team &team) {
  const Tensor &x = call.x, &y = call.y;
  const uint32_t *noise = call.noise.at<uint32_t>();
  uint32_t salt = *call.salts.at<uint32_t>();
  uint32_t first = call.firstFeature ? *call.firstFeature.at<uint32_t>() : 0;
  Dropout rule(call.dropout);
  int64_t width = x.shape[1];
  team.forEachPart(
      x.shape[0], [&](int64_t begin, int64_t end, int part) HWY_ATTR {
        constexpr hn::Rebind<uint32_t, F32Tag> words;
        uint32_t *columns = team.scratch<uint32_t>(part);
        for (uint32_t feature = 0; feature < width; ++feature)
          columns[feature] = Dropout::featureFactor(first + feature);
        for (int64_t row = begin; row < end; ++row) {
          auto factor = hn::Set(words, Dropout::rowFactor(noise[row], salt));
          for (Lanes at : over(width)) {
            auto isKept = factor * hn::LoadU(words, columns + at.start) >=
                          hn::Set(words, rule.threshold);
            store(hn::IfThenElseZero(hn::RebindMask(f32s, isKept),
                                     load(x.at<T>(row), at) * splat(rule.gain)),
                  y.at<T>(row), at);
          }
        }
      });
}

Task taskFor(const kernels::Add<Tensor> &call, Team &team) {
  return makeTask(call, team, add<float>, add<BFloat16>);
}

Task taskFor(const kernels::AddBias<Tensor> &call, Team &team) {
  return makeTask(call, team, addBias<float>, addBias<BFloat16>);
}

Task taskFor(const kernels::RotaryTable<Tensor> &call, Team &team) {
  return makeTask(call, team, rotaryTable);
}

Task taskFor(const kernels::Rope<Tensor> &call, Team &team) {
  if (!call.interleaved.value_or(false))
    return makeTask(call, team, rope<float>, rope<BFloat16>);
  team.reserve(2 * call.table.shape[1] * sizeOf(DType::F32));
  return makeTask(call, team, interleavedRope<float>,
                  interleavedRope<BFloat16>);
}

Task taskFor(const kernels::Scale<Tensor> &call, Team &team) {
  return makeTask(call, team, scale<float>, scale<BFloat16>);
}

Task taskFor(const kernels::Dropout<Tensor> &call, Team &team) {
  team.reserve((call.x.shape[1] + laneCount) * sizeOf(DType::I32));
  return makeTask(call, team, dropout<float>, dropout<BFloat16>);
}

Task taskForElementwise(const kernels::ElementwiseKernel<Tensor> &any,
                        Team &team) {
  return std::visit([&](const auto &call) { return taskFor(call, team); }, any);
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForElementwise);
Task prepareKernel(const kernels::ElementwiseKernel<Tensor> &call, Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForElementwise)(call, team);
}
} // namespace sprun::cpu
#endif
