// Sums, biases, RoPE and SwiGLU.

#include "backend/cuda/kernels/Map.cuh"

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

void add(const KernelCall &call, Launcher &launcher) {
  const Tensor &a = call["a"], &b = call["b"], &sum = call["sum"];
  withType(sum, [&](auto type) {
    using T = decltype(type);
    addMap(launcher, sum.shape[0], sum.shape[1], {a, b, sum},
           Add<T, T>{Rows<T>(a), Rows<T>(b), Rows<T>(sum)});
  });
}

void addBias(const KernelCall &call, Launcher &launcher) {
  const Tensor &x = call["x"], &bias = call["bias"], &y = call["y"];
  addMap(launcher, y.shape[0], y.shape[1], {x, bias, y},
         Add<Bf16, float>{Rows<Bf16>(x), {bias.at<float>(), 0}, Rows<Bf16>(y)});
}

/// The angle is an f32 product, as in transformers; its sine is then exact.
struct RotaryTable {
  const int32_t *positions;
  const float *frequencies;
  Rows<float> table;
  int64_t half;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
#pragma unroll 1
    for (int64_t pair = column; pair < column + N; ++pair) {
      float angle = static_cast<float>(positions[row]) * frequencies[pair];
      sincosf(angle, table[row] + half + pair, table[row] + pair);
    }
  }
};

void rotaryTable(const KernelCall &call, Launcher &launcher) {
  const Tensor &table = call["table"];
  int64_t half = table.shape[1] / 2;
  addMap(launcher, table.shape[0], half, {},
         RotaryTable{call["positions"].at<int32_t>(),
                     call["frequencies"].at<float>(), Rows<float>(table),
                     half});
}

/// A row of the map is a head; a group is the heads that go to one rank.
struct Rope {
  Rows<Bf16> x, y;
  int64_t xGroupStride, yGroupStride;
  Rows<float> table;
  uint32_t headsPerToken, headsPerGroup, half;
  float direction;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    int64_t token = row / headsPerToken;
    auto head = static_cast<uint32_t>(row - token * headsPerToken);
    uint32_t group = head / headsPerGroup;
    int64_t offset = head % headsPerGroup * 2 * half + column;
    const Bf16 *from = x[token] + group * xGroupStride + offset;
    Floats<N> low = load<N>(from), high = load<N>(from + half);
    Floats<N> cosines = load<N>(table[token] + column);
    Floats<N> sines = load<N>(table[token] + half + column);
    for (int i = 0; i < N; ++i) {
      float sine = sines[i] * direction, first = low[i];
      low[i] = first * cosines[i] - high[i] * sine;
      high[i] = high[i] * cosines[i] + first * sine;
    }
    Bf16 *to = y[token] + group * yGroupStride + offset;
    store(to, low);
    store(to + half, high);
  }
};

void rope(const KernelCall &call, Launcher &launcher) {
  const Tensor &x = call["x"], &y = call["y"], &table = call["table"];
  auto heads = static_cast<uint32_t>(x.shape[1] * x.shape[2]);
  auto half = static_cast<uint32_t>(x.shape[3] / 2);
  addMap(launcher, x.shape[0] * heads, half, {x, y, table},
         Rope{Rows<Bf16>(x), Rows<Bf16>(y), x.strides[1], y.strides[1],
              Rows<float>(table), heads, static_cast<uint32_t>(x.shape[2]),
              half, call.scalar("inverse") != 0 ? -1.0F : 1.0F});
}

/// The bound keeps the divisor in the range where a fast division is accurate.
__device__ float sigmoid(float x) {
  return __fdividef(1, 1 + fastExp2(fminf(-x * log2OfE, 120)));
}

struct SwiGlu {
  Rows<Bf16> gate, up, y;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    Floats<N> g = load<N>(gate[row] + column), u = load<N>(up[row] + column);
    for (int i = 0; i < N; ++i)
      u[i] *= g[i] * sigmoid(g[i]);
    store(y[row] + column, u);
  }
};

void swiGlu(const KernelCall &call, Launcher &launcher) {
  const Tensor &gate = call["gate"], &up = call["up"], &y = call["y"];
  addMap(launcher, y.shape[0], y.shape[1], {gate, up, y},
         SwiGlu{Rows<Bf16>(gate), Rows<Bf16>(up), Rows<Bf16>(y)});
}

struct SwiGluGrad {
  Rows<Bf16> gate, up, dy, dgate, dup;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    Floats<N> g = load<N>(gate[row] + column), u = load<N>(up[row] + column);
    Floats<N> d = load<N>(dy[row] + column);
    for (int i = 0; i < N; ++i) {
      float s = sigmoid(g[i]), silu = g[i] * s;
      g[i] = d[i] * u[i] * (silu * (1 - s) + s);
      u[i] = d[i] * silu;
    }
    store(dgate[row] + column, g);
    store(dup[row] + column, u);
  }
};

void swiGluGrad(const KernelCall &call, Launcher &launcher) {
  const Tensor &gate = call["gate"], &up = call["up"], &dy = call["dy"];
  const Tensor &dgate = call["dgate"], &dup = call["dup"];
  addMap(launcher, dy.shape[0], dy.shape[1], {gate, up, dy, dgate, dup},
         SwiGluGrad{Rows<Bf16>(gate), Rows<Bf16>(up), Rows<Bf16>(dy),
                    Rows<Bf16>(dgate), Rows<Bf16>(dup)});
}

} // namespace

void addElementwiseKernels(KernelTable &table) {
  table["add"] = add;
  table["add_bias"] = addBias;
  table["rotary_table"] = rotaryTable;
  table["rope"] = rope;
  table["swiglu"] = swiGlu;
  table["swiglu_grad"] = swiGluGrad;
}

} // namespace sprun::cuda
