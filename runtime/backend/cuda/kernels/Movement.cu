// Copies, gathers and scatters.

#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/Map.cuh"

#include <bit>

namespace sprun::cuda {
namespace {

constexpr int maxDims = 6;

template <typename From, typename To>
struct Copy {
  const From *from;
  To *to;
  /// The dimensions outside the dense runs, the fastest first.
  int dims;
  int64_t extents[maxDims], fromStrides[maxDims], toStrides[maxDims];

  template <int N>
  __device__ void apply(int64_t run, int64_t column) const {
    const From *source = from + column;
    To *target = to + column;
    for (int dim = 0; dim < dims; ++dim) {
      int64_t index = run % extents[dim];
      run /= extents[dim];
      source += index * fromStrides[dim];
      target += index * toStrides[dim];
    }
    store(target, load<N>(source));
  }
};

template <typename From, typename To>
void addCopy(const Tensor &from, const Tensor &to, Launcher &launcher) {
  size_t outer = 0;
  while (!isDense(from.shape, from.strides, outer) ||
         !isDense(to.shape, to.strides, outer))
    ++outer;
  Copy<From, To> op{from.at<From>(), to.at<To>(), 0};
  for (size_t dim = outer; dim-- > 0;) {
    if (from.shape[dim] == 1)
      continue;
    op.extents[op.dims] = from.shape[dim];
    op.fromStrides[op.dims] = from.strides[dim];
    op.toStrides[op.dims++] = to.strides[dim];
  }
  auto asRuns = [&](Tensor tensor) {
    tensor.shape.resize(outer + 1);
    return tensor;
  };
  addMap(launcher, elementCount(std::span(from.shape).first(outer)),
         elementCount(std::span(from.shape).subspan(outer)),
         {asRuns(from), asRuns(to)}, op);
}

void addLaunches(const kernels::Copy<Tensor> &call, Launcher &launcher) {
  const Tensor &from = call.from, &to = call.to;
  withType(from, [&](auto source) {
    withType(to, [&](auto target) {
      addCopy<decltype(source), decltype(target)>(from, to, launcher);
    });
  });
}

template <typename T>
struct Zero {
  Rows<T> to;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    store(to[row] + column, Floats<N>{});
  }
};

void addLaunches(const kernels::Zero<Tensor> &call, Launcher &launcher) {
  const Tensor &to = call.to;
  if (isDense(to.shape, to.strides))
    return launcher.addClear(to.data,
                             elementCount(to.shape) * sizeOf(to.dtype));
  withType(to, [&](auto type) {
    using T = decltype(type);
    addMap(launcher, to.shape[0], to.shape[1], {to}, Zero<T>{Rows<T>(to)});
  });
}

/// A stack of tables.
template <typename T>
struct Tables {
  explicit Tables(const Tensor &tensor)
      : data(tensor.at<T>()), tableStride(tensor.strides[0]),
        rowStride(tensor.strides[1]) {}

  __device__ T *at(int64_t table, int64_t row) const {
    return data + table * tableStride + row * rowStride;
  }

  T *data;
  int64_t tableStride, rowStride;
};

template <typename T>
struct Gather {
  Tables<T> from, to;
  const int32_t *indices;
  int64_t count;
  RowRange range;

  template <int N>
  __device__ void apply(int64_t entry, int64_t column) const {
    int64_t table = entry / count, index = entry % count;
    int64_t row = range.find(indices[index]);
    store(to.at(table, index) + column,
          row < 0 ? Floats<N>{} : load<N>(from.at(table, row) + column));
  }
};

void addLaunches(const kernels::Gather<Tensor> &call, Launcher &launcher) {
  const Tensor &from = call.from, &to = call.to;
  withType(to, [&](auto type) {
    using T = decltype(type);
    addMap(launcher, to.shape[0] * to.shape[1], to.shape[2], {from, to},
           Gather<T>{Tables<T>(from), Tables<T>(to), call.indices.at<int32_t>(),
                     to.shape[1], RowRange(call.range, from.shape[1])});
  });
}

template <typename From, typename To>
struct ScatterArguments {
  Tables<From> from;
  Tables<To> to;
  const int32_t *indices;
  int64_t count, width, skip;
  RowRange range;
  /// `owners` is a power of two.
  int64_t tables, slices, owners;
};

constexpr int scatterWarps = 4;

/// Each slice of a target row has one owner among the warps, which adds to it
/// in the order of the indices: no atomics, and no sort.
template <int N, typename From, typename To>
__global__ void __launch_bounds__(scatterWarps *warpLanes)
    scatterAddKernel(const ScatterArguments<From, To> a) {
  int64_t warp = int64_t{blockIdx.x} * scatterWarps + threadIdx.y;
  int64_t column = (warp % a.slices * warpLanes + threadIdx.x) * N;
  int64_t owner = warp / a.slices % a.owners;
  int64_t table = warp / a.slices / a.owners;
  if (table >= a.tables)
    return;
  auto rowAt = [&](int64_t index) {
    return index < a.count && a.indices[index] != a.skip
               ? static_cast<int>(a.range.find(a.indices[index]))
               : -1;
  };
  int nextRow = rowAt(threadIdx.x);
  for (int64_t start = 0; start < a.count; start += warpLanes) {
    int row = nextRow;
    nextRow = rowAt(start + warpLanes + threadIdx.x);
    unsigned owned =
        __ballot_sync(allLanes, row >= 0 && (row & (a.owners - 1)) == owner);
    for (; owned != 0; owned &= owned - 1) {
      int lane = __ffs(static_cast<int>(owned)) - 1;
      To *sum = a.to.at(table, __shfl_sync(allLanes, row, lane)) + column;
      if (column < a.width)
        store(sum,
              load<N>(sum) + load<N>(a.from.at(table, start + lane) + column));
    }
  }
}

template <int N, typename From, typename To>
void addScatter(const kernels::ScatterAdd<Tensor> &call, Launcher &launcher) {
  constexpr int64_t enoughWarps = 4096;
  const Tensor &from = call.from, &to = call.to;
  int64_t tables = from.shape[0], count = from.shape[1], width = from.shape[2];
  int64_t slices = divideUp(width, warpLanes * N);
  auto owners = static_cast<int64_t>(std::bit_floor<uint64_t>(
      std::min(divideUp(enoughWarps, tables * slices), divideUp(count, 4))));
  launcher.add(scatterAddKernel<N, From, To>,
               {divideUp(tables * slices * owners, scatterWarps),
                {warpLanes, scatterWarps}},
               {Tables<From>(from), Tables<To>(to), call.indices.at<int32_t>(),
                count, width, call.skip, RowRange(call.range, to.shape[1]),
                tables, slices, owners});
}

void addLaunches(const kernels::ScatterAdd<Tensor> &call, Launcher &launcher) {
  const Tensor &from = call.from, &to = call.to;
  withType(from, [&](auto source) {
    withType(to, [&](auto target) {
      withWidth(from.shape[2], {from, to}, [&](auto width) {
        addScatter<decltype(width)::value, decltype(source), decltype(target)>(
            call, launcher);
      });
    });
  });
}

/// A tree of selections, since a look-up in constant memory would serve a
/// warp's codes one by one.
template <int First = 0, int Count = 16>
__device__ float levelOf(uint32_t code) {
  if constexpr (Count == 1) {
    constexpr float level = nf4::levels[First];
    return level;
  } else {
    float low = levelOf<First, Count / 2>(code),
          high = levelOf<First + Count / 2, Count / 2>(code);
    return code & Count / 2 ? high : low;
  }
}

struct Widen {
  Rows<uint32_t> records;
  Rows<Bf16> to;

  template <int N>
  __device__ void apply(int64_t row, int64_t column) const {
    const uint32_t *record = records[row];
    // A vector starts at a multiple of its width, so one word has its codes.
    uint32_t codes = record[1 + column / nf4::codesPerWord] >>
                     column % nf4::codesPerWord * 4;
    Floats<N> values;
#pragma unroll
    for (int i = 0; i < N; ++i)
      values[i] = __uint_as_float(record[0]) * levelOf(codes >> 4 * i);
    store(to[row] + column, values);
  }
};

void addLaunches(const kernels::WidenNf4<Tensor> &call, Launcher &launcher) {
  addMap(launcher, call.to.shape[0], call.to.shape[1], {call.to},
         Widen{Rows<uint32_t>(call.records), Rows<Bf16>(call.to)});
}

} // namespace

void addKernel(const kernels::MovementKernel<Tensor> &call,
               Launcher &launcher) {
  std::visit([&](const auto &kernel) { addLaunches(kernel, launcher); }, call);
}

} // namespace sprun::cuda
