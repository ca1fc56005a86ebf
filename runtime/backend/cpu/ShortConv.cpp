// Short causal convolutions, a chunk of a head at a time.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/ShortConv.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/Block-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

using ShortConvCall = kernels::ShortConv<Tensor>;
using ShortConvGradCall = kernels::ShortConvGrad<Tensor>;

/// The tokens on either side of a chunk that its taps can reach.
constexpr int64_t halo = maxConvTaps - 1;

/// Which of the weight's heads a head uses, or -1.
int64_t filterOf(const Tensor &filters, const Tensor &weight, int64_t head) {
  int64_t filter = filters.at<int32_t>()[head];
  return filter >= 0 && filter < weight.shape[0] ? filter : -1;
}

/// Its tokens count from the chunk's first.
template <typename T, typename Call>
struct ConvChunk {
  /// Reads the chunk, and up to `extra` tokens after it. For a padding head it
  /// clears `result` instead, and returns false.
  bool open(int64_t item, int64_t extra, const Tensor &result) {
    int64_t length = call.x.shape[1], heads = call.x.shape[2];
    head = item % heads;
    row = item / heads / chunkCount(length);
    first = item / heads % chunkCount(length) * chunkTokens;
    tokens = std::min<int64_t>(chunkTokens, length - first);
    known = std::min(tokens + extra, length - first);
    int64_t filter = filterOf(call.filters, call.weight, head);
    if (filter < 0) {
      clearRows(of(result), tokens, size);
      return false;
    }

    weights.clear();
    const float *from = call.weight.template at<float>(filter);
    for (int64_t channel = 0; channel < size; ++channel)
      for (int64_t back = 0; back < taps; ++back)
        weights[back][channel] = from[channel * taps + taps - 1 - back];

    int64_t before = std::min(halo, first), seen = -1;
    widen(of(call.x).from(-before, 0), before + known, size,
          inputs.from(halo - before, 0));
    const int32_t *starts = call.starts.template at<int32_t>(row) + first;
    for (int64_t token = -before; token < known; ++token) {
      seen = starts[token] != 0 ? 0 : std::min(seen + 1, taps - 1);
      if (token >= 0)
        reach[token] = seen;
    }
    return true;
  }

  Matrix<T> of(const Tensor &tensor) const {
    return headOf<T>(tensor, row, first, head);
  }

  HWY_INLINE Vec convolve(int64_t token, Lanes at) const {
    Vec sum = splat(0);
    for (int64_t back = 0; back <= reach[token]; ++back)
      sum = hn::MulAdd(load(weights[back], at),
                       load(inputs[halo + token - back], at), sum);
    return sum;
  }

  /// The factor that gives a head unit length.
  static HWY_INLINE float inverseLength(Vec squares) {
    return 1 / std::sqrt(sumOf(squares) + kernels::unitLengthEpsilon);
  }

  void forward(int64_t item) {
    if (!open(item, 0, call.y))
      return;
    Matrix<T> y = of(call.y);
    for (int64_t token = 0; token < tokens; ++token) {
      Vec squares = splat(0);
      for (Lanes at : over(size)) {
        Vec value = convolve(token, at);
        if (call.silu)
          value *= sigmoid<T>(value);
        squares = hn::MulAdd(value, value, squares);
        store(value, activated.data, at);
      }
      Vec factor = splat(call.unitLength ? inverseLength(squares) : 1);
      for (Lanes at : over(size))
        store(load(activated.data, at) * factor, y[token], at);
    }
  }

  /// Turns a token's row of `grads` from dy into the gradient of its sums.
  HWY_INLINE void differentiate(int64_t token) const {
    Vec squares = splat(0), along = splat(0);
    for (Lanes at : over(size)) {
      Vec value = convolve(token, at), slope = splat(1);
      if (call.silu) {
        Vec gate = sigmoid<T>(value);
        value *= gate;
        slope = hn::MulAdd(value, splat(1) - gate, gate);
      }
      squares = hn::MulAdd(value, value, squares);
      along = hn::MulAdd(value, load(grads[token], at), along);
      store(value, activated.data, at);
      store(slope, slopes.data, at);
    }
    float factor = call.unitLength ? inverseLength(squares) : 1;
    Vec radial = splat(call.unitLength ? sumOf(along) * factor * factor : 0);
    for (Lanes at : over(size))
      store(hn::NegMulAdd(radial, load(activated.data, at),
                          load(grads[token], at)) *
                splat(factor) * load(slopes.data, at),
            grads[token], at);
  }

  void backward(int64_t item) {
    if (!open(item, taps - 1, call.dx))
      return;
    widen(of(call.dy), known, size, grads);
    if (call.silu || call.unitLength)
      for (int64_t token = 0; token < known; ++token)
        differentiate(token);

    Matrix<T> dx = of(call.dx);
    for (int64_t token = 0; token < tokens; ++token) {
      int64_t readers = 1;
      while (token + readers < known && reach[token + readers] >= readers)
        ++readers;
      for (Lanes at : over(size)) {
        Vec sum = splat(0);
        for (int64_t back = 0; back < readers; ++back)
          sum = hn::MulAdd(load(weights[back], at),
                           load(grads[token + back], at), sum);
        store(sum, dx[token], at);
      }
    }
    if (call.dweight)
      storeWeightTerm(call.workspace.template at<float>() + item * taps * size);
  }

  /// As [tokens back, channel].
  void storeWeightTerm(float *term) const {
    for (Lanes at : over(size)) {
      Vec sums[maxConvTaps] = {splat(0), splat(0), splat(0), splat(0)};
      for (int64_t token = 0; token < tokens; ++token) {
        Vec grad = load(grads[token], at);
        HWY_UNROLL(4) for (int64_t back = 0; back < maxConvTaps; ++back) {
          if (back <= reach[token])
            sums[back] = hn::MulAdd(grad, load(inputs[halo + token - back], at),
                                    sums[back]);
        }
      }
      for (int64_t back = 0; back < taps; ++back)
        store(sums[back], term + back * size, at);
    }
  }

  const Call &call;
  BlockSupply &supply;
  int64_t size = call.weight.shape[1], taps = call.weight.shape[2];
  /// A row of `weights` is for the token that many back.
  Block weights = supply.take(taps, size),
        inputs = supply.take(chunkTokens + 2 * halo, size),
        grads = supply.take(chunkTokens + halo, size),
        activated = supply.take(1, size), slopes = supply.take(1, size);
  int64_t row = 0, first = 0, head = 0, tokens = 0, known = 0;
  /// How many tokens before each one its taps read.
  int64_t reach[chunkTokens + halo] = {};
};

/// Calls body(chunk, item) on all threads.
template <typename T, typename Call, typename Body>
void forEachConvChunk(const Call &call, Team &team, const Body &body) {
  const Shape &shape = call.x.shape;
  team.forEachPart(shape[0] * chunkCount(shape[1]) * shape[2],
                   [&](int64_t begin, int64_t end, int part) {
                     BlockSupply supply(team.scratch<float>(part));
                     ConvChunk<T, Call> chunk{call, supply};
                     for (int64_t item = begin; item < end; ++item)
                       body(chunk, item);
                   });
}

template <typename T>
void shortConv(const ShortConvCall &call, Team &team) {
  forEachConvChunk<T>(call, team,
                      [](auto &chunk, int64_t item) { chunk.forward(item); });
}

/// Sums the chunks' terms in order, into the first chunk's.
void addWeightTerms(const ShortConvGradCall &call, int64_t head) {
  int64_t filter = filterOf(call.filters, call.weight, head);
  if (filter < 0)
    return;
  const Shape &shape = call.x.shape;
  int64_t size = shape[3], taps = call.weight.shape[2], words = size * taps;
  float *sums = call.workspace.at<float>() + head * words;
  for (int64_t chunk = 1; chunk < shape[0] * chunkCount(shape[1]); ++chunk)
    for (Lanes at : over(words))
      store(load(sums, at) + load(sums + chunk * shape[2] * words, at), sums,
            at);
  float *to = call.dweight.at<float>(filter);
  for (int64_t channel = 0; channel < size; ++channel)
    for (int64_t back = 0; back < taps; ++back)
      to[channel * taps + taps - 1 - back] += sums[back * size + channel];
}

template <typename T>
void shortConvGrad(const ShortConvGradCall &call, Team &team) {
  forEachConvChunk<T>(call, team,
                      [](auto &chunk, int64_t item) { chunk.backward(item); });
  if (call.dweight)
    team.forEach(call.x.shape[2],
                 [&](int64_t head) { addWeightTerms(call, head); });
}

Task taskFor(const ShortConvCall &call, Team &team) {
  reserveFor<ConvChunk<float, ShortConvCall>>(call, team);
  return makeTask(call, team, shortConv<float>, shortConv<BFloat16>);
}

Task taskFor(const ShortConvGradCall &call, Team &team) {
  reserveFor<ConvChunk<float, ShortConvGradCall>>(call, team);
  return makeTask(call, team, shortConvGrad<float>, shortConvGrad<BFloat16>);
}

Task taskForShortConv(const kernels::ShortConvKernel<Tensor> &any, Team &team) {
  return std::visit([&](const auto &call) { return taskFor(call, team); }, any);
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForShortConv);
Task prepareKernel(const kernels::ShortConvKernel<Tensor> &call, Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForShortConv)(call, team);
}
} // namespace sprun::cpu
#endif
