// Moving tokens to their experts' rows and back, and the gated unit between.

#include "backend/Routing.h"
#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/Map.cuh"
#include "backend/cuda/kernels/Reduce.cuh"

namespace sprun::cuda {
namespace {

constexpr int rowWarps = mapThreads / warpLanes;

template <typename Op>
struct UsedRowsArguments {
  Op op;
  ExpertRuns runs;
  int64_t columns;
};

/// A warp takes a row at a time, so the grid's size is not the capacity's.
template <int N, typename Op>
__global__ void __launch_bounds__(mapThreads)
    usedRowsKernel(const __grid_constant__ UsedRowsArguments<Op> a) {
  int64_t rows = a.runs.usedRows();
  for (int64_t row = blockIdx.x * rowWarps + threadIdx.y; row < rows;
       row += gridDim.x * rowWarps)
    for (int64_t column = threadIdx.x * N; column < a.columns;
         column += warpLanes * N)
      a.op.template apply<N>(row, column);
}

/// As `addMap`, on the used rows of the first of `tensors`.
template <typename Op>
void addMapOfUsedRows(Launcher &launcher, const Tensor &offsets,
                      std::initializer_list<Tensor> tensors, const Op &op) {
  constexpr int64_t blocksPerMultiprocessor = 32;
  const Tensor &sorted = *tensors.begin();
  int64_t blocks = std::min(divideUp(sorted.shape[0], rowWarps),
                            blocksPerMultiprocessor * launcher.multiprocessors);
  withWidth(sorted.shape[1], tensors, [&](auto width) {
    launcher.add(usedRowsKernel<decltype(width)::value, Op>,
                 {blocks, {warpLanes, rowWarps}},
                 {op, ExpertRuns(offsets, sorted), sorted.shape[1]});
  });
}

struct Dispatch {
  Rows<Bf16> x, y;
  const int32_t *slots;
  const float *weights;
  int k, lastSlot;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    int slot = max(min(slots[row], lastSlot), 0);
    float weight = weights ? weights[slot] : 1;
    Floats<N> values = load<N>(x[slot / k] + column);
    for (int i = 0; i < N; ++i)
      values[i] *= weight;
    store(y[row] + column, values);
  }
};

void addLaunches(const kernels::Dispatch<Tensor> &call, Launcher &launcher) {
  int64_t slots = std::min<int64_t>(call.x.shape[0] * call.k, INT32_MAX);
  addMapOfUsedRows(launcher, call.offsets, {call.y, call.x},
                   Dispatch{Rows<Bf16>(call.x), Rows<Bf16>(call.y),
                            call.slots.at<int32_t>(), call.weights.at<float>(),
                            static_cast<int>(call.k),
                            static_cast<int>(slots - 1)});
}

/// The unit's factors at one element. NaN stays NaN.
struct GluFactors {
  __device__ GluFactors(GatedUnit unit, float gate, float up)
      : clampsGate(gate > unit.limit), clampsUp(fabsf(up) > unit.limit),
        g(clampsGate ? unit.limit : gate), bend(unit.cubic * g * g),
        s(sigmoid((unit.alpha + bend) * g)),
        u((clampsUp ? (up < 0 ? -unit.limit : unit.limit) : up) + unit.shift) {}

  bool clampsGate, clampsUp;
  float g, bend, s, u;
};

struct GroupedGlu {
  Rows<Bf16> gate, up, y;
  GatedUnit unit;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    Floats<N> g = load<N>(gate[row] + column), u = load<N>(up[row] + column);
    for (int i = 0; i < N; ++i) {
      GluFactors x(unit, g[i], u[i]);
      u[i] = x.g * x.s * x.u;
    }
    store(y[row] + column, u);
  }
};

void addLaunches(const kernels::GroupedGlu<Tensor> &call, Launcher &launcher) {
  const Tensor &gate = call.gate, &up = call.up, &y = call.y;
  addMapOfUsedRows(launcher, call.offsets, {y, gate, up},
                   GroupedGlu{Rows<Bf16>(gate), Rows<Bf16>(up), Rows<Bf16>(y),
                              GatedUnit::of(call)});
}

struct GroupedGluGrad {
  Rows<Bf16> gate, up, dy, dgate, dup;
  GatedUnit unit;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    Floats<N> g = load<N>(gate[row] + column), u = load<N>(up[row] + column);
    Floats<N> d = load<N>(dy[row] + column);
    for (int i = 0; i < N; ++i) {
      GluFactors x(unit, g[i], u[i]);
      float gated = x.g * x.s,
            slope = (unit.alpha + 3 * x.bend) * gated * (1 - x.s) + x.s;
      g[i] = x.clampsGate ? 0 : d[i] * x.u * slope;
      u[i] = x.clampsUp ? 0 : d[i] * gated;
    }
    store(dgate[row] + column, g);
    store(dup[row] + column, u);
  }
};

void addLaunches(const kernels::GroupedGluGrad<Tensor> &call,
                 Launcher &launcher) {
  const Tensor &gate = call.gate, &up = call.up, &dy = call.dy;
  const Tensor &dgate = call.dgate, &dup = call.dup;
  addMapOfUsedRows(launcher, call.offsets, {dy, gate, up, dgate, dup},
                   GroupedGluGrad{Rows<Bf16>(gate), Rows<Bf16>(up),
                                  Rows<Bf16>(dy), Rows<Bf16>(dgate),
                                  Rows<Bf16>(dup), GatedUnit::of(call)});
}

struct Combine {
  Rows<Bf16> y, out;
  const int32_t *places;
  const float *weights;
  RowRange sorted;
  int64_t k;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    Floats<N> sums{};
#pragma unroll 1
    for (int64_t slot = row * k; slot < (row + 1) * k; ++slot) {
      int64_t place = sorted.find(places[slot]);
      if (place < 0)
        continue;
      float weight = weights ? weights[slot] : 1;
      Floats<N> values = load<N>(y[place] + column);
      for (int i = 0; i < N; ++i)
        sums[i] = fmaf(values[i], weight, sums[i]);
    }
    store(out[row] + column, sums);
  }
};

void addLaunches(const kernels::Combine<Tensor> &call, Launcher &launcher) {
  const Tensor &y = call.y, &out = call.out;
  addMap(launcher, out.shape[0], out.shape[1], {y, out},
         Combine{Rows<Bf16>(y), Rows<Bf16>(out), call.places.at<int32_t>(),
                 call.weights.at<float>(), RowRange({}, y.shape[0]),
                 call.places.shape[1]});
}

struct CombineGradArguments {
  Rows<Bf16> y, dout;
  const int32_t *places;
  float *dweights;
  RowRange sorted;
  int64_t slots, k, columns;
};

/// A warp for each choice.
template <int N>
__global__ void __launch_bounds__(mapThreads)
    combineGradKernel(const __grid_constant__ CombineGradArguments a) {
  int64_t slot = int64_t{blockIdx.x} * rowWarps + threadIdx.y;
  if (slot >= a.slots)
    return;
  float sum = 0;
  if (int64_t place = a.sorted.find(a.places[slot]); place >= 0) {
    const Bf16 *y = a.y[place], *dout = a.dout[slot / a.k];
    for (int64_t column = threadIdx.x * N; column < a.columns;
         column += warpLanes * N) {
      Floats<N> values = load<N>(y + column), grads = load<N>(dout + column);
      for (int i = 0; i < N; ++i)
        sum = fmaf(values[i], grads[i], sum);
    }
  }
  sum = reduceLanes(sum);
  if (threadIdx.x == 0)
    a.dweights[slot] = sum;
}

void addLaunches(const kernels::CombineGrad<Tensor> &call, Launcher &launcher) {
  const Tensor &y = call.y, &dout = call.dout;
  int64_t slots = elementCount(call.places.shape);
  withWidth(y.shape[1], {y, dout}, [&](auto width) {
    launcher.add(combineGradKernel<decltype(width)::value>,
                 {divideUp(slots, rowWarps), {warpLanes, rowWarps}},
                 {Rows<Bf16>(y), Rows<Bf16>(dout), call.places.at<int32_t>(),
                  call.dweights.at<float>(), RowRange({}, y.shape[0]), slots,
                  call.places.shape[1], y.shape[1]});
  });
}

} // namespace

void addKernel(const kernels::SortedRowsKernel<Tensor> &call,
               Launcher &launcher) {
  std::visit([&](const auto &kernel) { addLaunches(kernel, launcher); }, call);
}

} // namespace sprun::cuda
