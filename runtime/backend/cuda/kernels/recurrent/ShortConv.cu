// Short causal convolutions. A thread walks eight channels along a chunk, with
// the last few tokens in its registers.

#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/attention/Attention.cuh"

#include <bit>

namespace sprun::cuda {
namespace {

constexpr int convThreads = 128;
/// A thread starts the loads of this many tokens before it uses the first.
constexpr int convBatch = 4;
static_assert(convBatch >= maxConvTaps - 1);

using Channels = Floats<8>;

struct ShortConv {
  template <typename Call>
  ShortConv(const Call &call, const Tensor &result)
      : x(call.x), result(result), weight(call.weight.template at<float>()),
        filters(call.filters.template at<int32_t>()),
        starts(call.starts.template at<int32_t>()),
        rows(static_cast<int>(call.x.shape[0])),
        length(static_cast<int>(call.x.shape[1])),
        chunks(static_cast<int>(chunkCount(length))),
        filterCount(static_cast<int>(call.weight.shape[0])),
        taps(static_cast<int>(call.weight.shape[2])),
        lanes(call.unitLength ? static_cast<int>(std::bit_ceil(x.size / 8U))
                              : x.size / 8),
        silu(call.silu), unitLength(call.unitLength) {}

  Grid grid() const {
    return {divideUp(int64_t{rows} * chunks * x.count * lanes, convThreads),
            convThreads};
  }

  /// -1 for a padding head.
  __device__ int filterOf(int head) const {
    return filters[head] < filterCount ? filters[head] : -1;
  }
  __device__ int64_t weightIndex(int filter, int channel, int back) const {
    return (int64_t{filter} * x.size + channel + 1) * taps - 1 - back;
  }

  /// `result` is y, or dx.
  Heads x, result, dy;
  const float *weight;
  const int32_t *filters, *starts;
  /// `terms` is [rows × chunks, tokens back, heads × size].
  float *dweight = nullptr, *terms = nullptr;
  int rows, length, chunks, filterCount, taps;
  /// The threads of a head. Where they sum over it, a power of two.
  int lanes;
  bool silu, unitLength;
};

/// A thread that has no channels, or those of a padding head, computes with
/// zeros, since whole warps take part in a shuffle.
struct ConvWalk {
  __device__ __forceinline__ explicit ConvWalk(const ShortConv &a) : a(a) {
    int64_t thread = int64_t{blockIdx.x} * convThreads + threadIdx.x;
    int perChunk = a.x.count * a.lanes;
    chunk = static_cast<int>(thread / perChunk);
    auto within = static_cast<int>(thread - int64_t{chunk} * perChunk);
    head = within / a.lanes;
    channel = within % a.lanes * 8;
    row = chunk / a.chunks;
    first = chunk % a.chunks * chunkTokens;
    exists = row < a.rows && channel < a.x.size;
    int filter = a.filterOf(head);
    isReal = exists && filter >= 0;
#pragma unroll
    for (int back = 0; back < maxConvTaps; ++back)
#pragma unroll
      for (int i = 0; i < 8; ++i)
        if (isReal && back < a.taps)
          weights[back][i] = a.weight[a.weightIndex(filter, channel + i, back)];
  }

  /// Tokens count from the chunk's first.
  __device__ bool has(int token) const {
    return isReal && first + token >= 0 && first + token < a.length;
  }
  __device__ uint4 fetch(const Heads &from, int token) const {
    return has(token) ? *reinterpret_cast<const uint4 *>(
                            from.at(row, first + token, head) + channel)
                      : uint4{};
  }
  __device__ int fetchStart(int token) const {
    return has(token) ? a.starts[int64_t{row} * a.length + first + token] : 0;
  }
  __device__ void write(int token, const Channels &values) const {
    if (exists && token >= 0 && token < chunkTokens && first + token < a.length)
      store(a.result.at(row, first + token, head) + channel, values);
  }

  static __device__ Channels widen(const uint4 &pairs) {
    return load<8>(reinterpret_cast<const Bf16 *>(&pairs));
  }

  /// Takes in the next token, and returns its sums.
  __device__ __forceinline__ Channels advance(const uint4 &x, bool isStart) {
#pragma unroll
    for (int back = maxConvTaps - 1; back > 0; --back)
      inputs[back] = isStart ? Channels{} : inputs[back - 1];
    inputs[0] = widen(x);
    Channels sums = {};
#pragma unroll
    for (int back = 0; back < maxConvTaps; ++back)
      addProducts(sums, weights[back], inputs[back]);
    return sums;
  }

  static __device__ __forceinline__ void
  addProducts(Channels &sums, const Channels &x, const Channels &y) {
#pragma unroll
    for (int i = 0; i < 8; ++i)
      sums[i] += x[i] * y[i];
  }

  /// Applies SiLU if the call has it, and returns the slopes.
  __device__ __forceinline__ Channels activate(Channels &x) const {
    Channels slopes = {1, 1, 1, 1, 1, 1, 1, 1};
    if (a.silu) {
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        float gate = __fdividef(1, 1 + fastExp2(-log2OfE * x[i]));
        x[i] *= gate;
        slopes[i] = gate + x[i] * (1 - gate);
      }
    }
    return slopes;
  }

  __device__ __forceinline__ float dotHeads(const Channels &x,
                                            const Channels &y) const {
    float sum = 0;
#pragma unroll
    for (int i = 0; i < 8; ++i)
      sum += x[i] * y[i];
#pragma unroll
    for (int distance = 1; distance < maxGpuStateSize / 8; distance *= 2) {
      float other = __shfl_xor_sync(allLanes, sum, distance);
      sum += distance < a.lanes ? other : 0;
    }
    return sum;
  }

  __device__ __forceinline__ float inverseLength(const Channels &x) const {
    return a.unitLength ? rsqrtf(dotHeads(x, x) + kernels::unitLengthEpsilon)
                        : 1;
  }

  const ShortConv &a;
  int chunk, row, first, head, channel;
  bool exists, isReal;
  /// By how many tokens back. Inputs of an earlier document are zeros.
  Channels weights[maxConvTaps] = {}, inputs[maxConvTaps] = {};
};

__global__ void __launch_bounds__(convThreads)
    shortConvKernel(const __grid_constant__ ShortConv a) {
  ConvWalk walk(a);
#pragma unroll 1
  for (int batch = -convBatch; batch < chunkTokens; batch += convBatch) {
    uint4 x[convBatch];
    int starts[convBatch];
#pragma unroll
    for (int token = 0; token < convBatch; ++token) {
      x[token] = walk.fetch(a.x, batch + token);
      starts[token] = walk.fetchStart(batch + token);
    }
#pragma unroll
    for (int token = 0; token < convBatch; ++token) {
      Channels y = walk.advance(x[token], starts[token] != 0);
      walk.activate(y);
      float factor = walk.inverseLength(y);
      for (float &value : y.values)
        value *= factor;
      walk.write(batch + token, y);
    }
  }
}

/// From the gradient of a token's result to that of its sums.
__device__ __forceinline__ Channels differentiate(const ConvWalk &walk,
                                                  Channels sums,
                                                  Channels grad) {
  Channels slopes = walk.activate(sums);
  float factor = walk.inverseLength(sums);
  float radial =
      walk.a.unitLength ? walk.dotHeads(sums, grad) * factor * factor : 0;
#pragma unroll
  for (int i = 0; i < 8; ++i)
    grad[i] = (grad[i] - radial * sums[i]) * factor * slopes[i];
  return grad;
}

__global__ void __launch_bounds__(convThreads)
    shortConvGradKernel(const __grid_constant__ ShortConv a) {
  constexpr int last = maxConvTaps - 1;
  ConvWalk walk(a);
  // A token's dx is whole once the walk is `last` tokens past it.
  Channels dx[maxConvTaps] = {}, dweight[maxConvTaps] = {};
  int reach = 0;
#pragma unroll 1
  for (int batch = -convBatch; batch <= chunkTokens; batch += convBatch) {
    uint4 x[convBatch], dy[convBatch];
    int starts[convBatch];
#pragma unroll
    for (int token = 0; token < convBatch; ++token) {
      x[token] = walk.fetch(a.x, batch + token);
      dy[token] = batch < 0 ? uint4{} : walk.fetch(a.dy, batch + token);
      starts[token] = walk.fetchStart(batch + token);
    }
#pragma unroll
    for (int token = 0; token < convBatch; ++token) {
      reach = starts[token] != 0 ? 0 : reach + 1;
      Channels grad = differentiate(walk, walk.advance(x[token], reach == 0),
                                    walk.widen(dy[token]));
#pragma unroll
      for (int back = last; back >= 0; --back) {
        dx[back] = back > 0 ? dx[back - 1] : Channels{};
        if (back <= reach)
          walk.addProducts(dx[back], walk.weights[back], grad);
        if (batch < chunkTokens)
          walk.addProducts(dweight[back], walk.inputs[back], grad);
      }
      walk.write(batch + token - last, dx[last]);
    }
  }
  int width = a.x.count * a.x.size;
#pragma unroll
  for (int back = 0; back < maxConvTaps; ++back)
    if (a.dweight && walk.isReal && back < a.taps)
      store(a.terms + (int64_t{walk.chunk} * a.taps + back) * width +
                walk.head * a.x.size + walk.channel,
            dweight[back]);
}

/// A thread sums one weight's terms, in the order of the chunks.
__global__ void __launch_bounds__(convThreads)
    shortConvWeightGradKernel(const __grid_constant__ ShortConv a) {
  int width = a.x.count * a.x.size;
  auto index = static_cast<int>(blockIdx.x * convThreads + threadIdx.x);
  int back = index / width, filter = a.filterOf(index % width / a.x.size);
  if (back >= a.taps || filter < 0)
    return;
  float sum = 0;
#pragma unroll 16
  for (int chunk = 0; chunk < a.rows * a.chunks; ++chunk)
    sum += a.terms[int64_t{chunk} * a.taps * width + index];
  a.dweight[a.weightIndex(filter, index % a.x.size, back)] += sum;
}

void requireAlignedHeads(std::initializer_list<Tensor> tensors,
                         const Launcher &launcher) {
  launcher.require(std::ranges::all_of(tensors, hasAlignedRows),
                   "heads aligned to 16 bytes");
}

void addShortConv(const kernels::ShortConv<Tensor> &call, Launcher &launcher) {
  requireAlignedHeads({call.x, call.y}, launcher);
  ShortConv a(call, call.y);
  launcher.add(shortConvKernel, a.grid(), a);
}

void addShortConv(const kernels::ShortConvGrad<Tensor> &call,
                  Launcher &launcher) {
  requireAlignedHeads({call.x, call.dy, call.dx, call.workspace}, launcher);
  ShortConv a(call, call.dx);
  a.dy = Heads(call.dy);
  a.dweight = call.dweight.at<float>();
  a.terms = call.workspace.at<float>();
  launcher.add(shortConvGradKernel, a.grid(), a);
  if (call.dweight)
    launcher.add(
        shortConvWeightGradKernel,
        {divideUp(a.taps * a.x.count * a.x.size, convThreads), convThreads}, a);
}

} // namespace

void addKernel(const kernels::ShortConvKernel<Tensor> &any,
               Launcher &launcher) {
  std::visit([&](const auto &call) { addShortConv(call, launcher); }, any);
}

} // namespace sprun::cuda
