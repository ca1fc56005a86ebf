// The linear maps of single tokens: sums, biases, RoPE, scales and dropout.

#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/Map.cuh"
#include "schema/Dropout.h"

namespace sprun::cuda {
namespace {

template <typename T, typename Other>
struct Add {
  Rows<T> a;
  Rows<Other> b;
  Rows<T> sum;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    store(sum[row] + column,
          load<N>(a[row] + column) + load<N>(b[row] + column));
  }
};

void addLaunches(const kernels::Add<Tensor> &call, Launcher &launcher) {
  const Tensor &a = call.a, &b = call.b, &sum = call.sum;
  withType(sum, [&](auto type) {
    using T = decltype(type);
    addMap(launcher, sum.shape[0], sum.shape[1], {a, b, sum},
           Add<T, T>{Rows<T>(a), Rows<T>(b), Rows<T>(sum)});
  });
}

void addLaunches(const kernels::AddBias<Tensor> &call, Launcher &launcher) {
  const Tensor &x = call.x, &bias = call.bias, &y = call.y;
  addMap(launcher, y.shape[0], y.shape[1], {x, bias, y},
         Add<Bf16, float>{Rows<Bf16>(x), {bias.at<float>(), 0}, Rows<Bf16>(y)});
}

/// The angle is an f32 product, as in transformers; its sine is then exact.
struct RotaryTable {
  const int32_t *positions, *isLong;
  const float *shortFrequencies, *longFrequencies;
  Rows<float> table;
  int64_t half;
  float gain;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    const float *frequencies =
        isLong && isLong[row] ? longFrequencies : shortFrequencies;
#pragma unroll 1
    for (int64_t pair = column; pair < column + N; ++pair) {
      float angle = static_cast<float>(positions[row]) * frequencies[pair];
      float sine, cosine;
      sincosf(angle, &sine, &cosine);
      table[row][pair] = cosine * gain;
      table[row][half + pair] = sine * gain;
    }
  }
};

void addLaunches(const kernels::RotaryTable<Tensor> &call, Launcher &launcher) {
  const Tensor &table = call.table;
  int64_t half = table.shape[1] / 2;
  addMap(launcher, table.shape[0], half, {},
         RotaryTable{call.positions.at<int32_t>(), call.isLong.at<int32_t>(),
                     call.frequencies.at<float>(),
                     call.longFrequencies.at<float>(), Rows<float>(table), half,
                     static_cast<float>(call.gain.value_or(1))});
}

/// A row of the map is a head; a group is the heads that go to one rank. A
/// column is a pair of elements. The first `turned` pairs are rotated, and the
/// others are copied.
struct Rope {
  Rows<Bf16> x, y;
  int64_t xGroupStride, yGroupStride;
  Rows<float> table;
  uint32_t headsPerToken, headsPerGroup, half, turned;
  float direction;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    int64_t token = row / headsPerToken;
    auto head = static_cast<uint32_t>(row - token * headsPerToken);
    uint32_t group = head / headsPerGroup;
    int64_t offset = head % headsPerGroup * 2 * half + column;
    const Bf16 *from = x[token] + group * xGroupStride + offset;
    Bf16 *to = y[token] + group * yGroupStride + offset;
    if (column >= turned) {
      store(to + turned, load<N>(from + turned));
      store(to + half, load<N>(from + half));
      return;
    }
    Floats<N> low = load<N>(from), high = load<N>(from + turned);
    Floats<N> cosines = load<N>(table[token] + column);
    Floats<N> sines = load<N>(table[token] + turned + column);
    for (int i = 0; i < N; ++i) {
      float sine = sines[i] * direction, first = low[i];
      low[i] = first * cosines[i] - high[i] * sine;
      high[i] = high[i] * cosines[i] + first * sine;
    }
    store(to, low);
    store(to + turned, high);
  }
};

/// The same arguments, where a column is a pair of neighbours.
struct InterleavedRope : Rope {
  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    int64_t token = row / headsPerToken;
    auto head = static_cast<uint32_t>(row - token * headsPerToken);
    uint32_t group = head / headsPerGroup;
    int64_t offset = 2 * (head % headsPerGroup * half + column);
    const Bf16 *from = x[token] + group * xGroupStride + offset;
    Bf16 *to = y[token] + group * yGroupStride + offset;
    Floats<N> pairs[2] = {load<N>(from), load<N>(from + N)};
    if (int64_t angle = column - (half - turned); angle >= 0) {
      Floats<N> cosines = load<N>(table[token] + angle);
      Floats<N> sines = load<N>(table[token] + turned + angle);
#pragma unroll
      for (int i = 0; i < N; ++i) {
        float &even = pairs[2 * i / N][2 * i % N];
        float &odd = pairs[(2 * i + 1) / N][(2 * i + 1) % N];
        float sine = sines[i] * direction, first = even;
        even = first * cosines[i] - odd * sine;
        odd = odd * cosines[i] + first * sine;
      }
    }
    store(to, pairs[0]);
    store(to + N, pairs[1]);
  }
};

void addLaunches(const kernels::Rope<Tensor> &call, Launcher &launcher) {
  const Tensor &x = call.x, &y = call.y, &table = call.table;
  auto heads = static_cast<uint32_t>(x.shape[1] * x.shape[2]);
  auto half = static_cast<uint32_t>(x.shape[3] / 2);
  auto turned = static_cast<uint32_t>(table.shape[1] / 2);
  Rope rope{Rows<Bf16>(x),
            Rows<Bf16>(y),
            x.strides[1],
            y.strides[1],
            Rows<float>(table),
            heads,
            static_cast<uint32_t>(x.shape[2]),
            half,
            turned,
            call.inverse ? -1.0F : 1.0F};
  int64_t rows = x.shape[0] * heads;
  if (call.interleaved.value_or(false))
    addMap(launcher, rows, half, {x, y, table}, InterleavedRope{rope}, turned);
  else
    addMap(launcher, rows, half, {x, y, table}, rope, turned);
}

template <typename T>
struct Scale {
  Rows<T> x, y;
  float factor;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    Floats<N> values = load<N>(x[row] + column);
    for (int i = 0; i < N; ++i)
      values[i] *= factor;
    store(y[row] + column, values);
  }
};

void addLaunches(const kernels::Scale<Tensor> &call, Launcher &launcher) {
  const Tensor &x = call.x, &y = call.y;
  withType(y, [&](auto type) {
    using T = decltype(type);
    addMap(launcher, y.shape[0], y.shape[1], {x, y},
           Scale<T>{Rows<T>(x), Rows<T>(y), static_cast<float>(call.factor)});
  });
}

struct Drop {
  Rows<Bf16> x, y;
  const uint32_t *noise, *salt, *firstFeature;
  Dropout rule;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    Floats<N> values = load<N>(x[row] + column);
    uint32_t factor = Dropout::rowFactor(noise[row], *salt);
    int64_t feature = column + (firstFeature ? *firstFeature : 0);
    for (int i = 0; i < N; ++i)
      values[i] = rule.keeps(factor, Dropout::featureFactor(feature + i))
                      ? values[i] * rule.gain
                      : 0;
    store(y[row] + column, values);
  }
};

void addLaunches(const kernels::Dropout<Tensor> &call, Launcher &launcher) {
  const Tensor &x = call.x, &y = call.y;
  addMap(launcher, y.shape[0], y.shape[1], {x, y},
         Drop{Rows<Bf16>(x), Rows<Bf16>(y), call.noise.at<uint32_t>(),
              call.salts.at<uint32_t>(), call.firstFeature.at<uint32_t>(),
              Dropout(call.dropout)});
}

} // namespace

void addKernel(const kernels::ElementwiseKernel<Tensor> &call,
               Launcher &launcher) {
  std::visit([&](const auto &kernel) { addLaunches(kernel, launcher); }, call);
}

} // namespace sprun::cuda
