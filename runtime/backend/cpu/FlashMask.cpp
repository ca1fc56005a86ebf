// FlashMask's forward pass: an online softmax over the tiles that are kept.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/FlashMask.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/Attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

/// The state of one tile of queries, in a thread's scratch.
template <typename T>
class QueryPass {
  using U = Operand<T>;

public:
  QueryPass(const Attention<T> &op, QueryTile at, Carver memory)
      : op(op), at(at), dropout(op, at), width(op.valueSize),
        queries(memory.take<U>(op.size.headSize * tile)),
        spare(memory.take<U>(op.size.paddedHeadSize() * tile)),
        weights(memory.take<U>(tile * tile)),
        scores(memory.take<float>(tile * tile)),
        outputs(memory.take<float>(width * tile)),
        maxima(memory.take<float>(tile)), sums(memory.take<float>(tile)) {}

  void run() {
    transposeIn<perWord<U>>(op.tileOf(op.q, at), op.extent(at.index),
                            op.size.headSize, queries);
    std::fill_n(outputs, width * tile, 0);
    std::fill_n(maxima, tile, -infinity);
    std::fill_n(sums, tile, 0);
    auto [first, end] = op.keyTiles(at);
    for (int64_t keyTile = first; keyTile < end; ++keyTile) {
      if (!op.score(at, keyTile, queries, spare, scores))
        continue;
      for (int64_t query = 0; query < tile; query += laneCount)
        if (dropout)
          updateSoftmax<true>(keyTile, {query, query + laneCount});
        else
          updateSoftmax<false>(keyTile, {query, query + laneCount});
      multiply<true>(op.transposedKeysOf(op.v, at, keyTile, spare),
                     {weights, tile * perWord<U>}, {outputs, tile}, width, tile,
                     tile);
    }
    finish();
  }

private:
  /// Turns scores into packed weights, and rescales what has been summed.
  template <bool Drops>
  HWY_INLINE void updateSoftmax(int64_t keyTile, Lanes lanes) {
    Vec scale = splat(op.scoreScale), before = load(maxima, lanes);
    Vec even = splat(-infinity), odd = even;
    for (int64_t key = 0; key < tile; key += 2) {
      even = hn::Max(even, load(scores + key * tile, lanes));
      odd = hn::Max(odd, load(scores + (key + 1) * tile, lanes));
    }
    Vec maximum = hn::Max(before, hn::Max(even, odd) * scale);
    store(maximum, maxima, lanes);
    // A query that has seen nothing yet would give infinity less infinity.
    Vec shift = hn::IfThenZeroElse(maximum == splat(-infinity), maximum);

    Vec correction = exp(before - shift), sum = load(sums, lanes) * correction;
    for (int64_t key = 0; key < tile; key += perWord<U>) {
      Vec values[perWord<U>];
      HWY_UNROLL(2) for (int64_t part = 0; part < perWord<U>; ++part) {
        values[part] = expOfNegative<T>(hn::MulSub(
            load(scores + (key + part) * tile, lanes), scale, shift));
        sum += values[part];
        if constexpr (Drops)
          values[part] *= dropout.factors(keyTile * tile + key + part, lanes);
      }
      storePacked(values, weights + key * tile, lanes);
    }
    store(sum, sums, lanes);
    for (float *row = outputs; row != outputs + width * tile; row += tile)
      store(load(row, lanes) * correction, row, lanes);
  }

  /// A query that saw nothing gets zeros, and a log-sum-exp of +infinity, which
  /// makes all its weights zero in the backward pass.
  void finish() {
    int64_t count = op.extent(at.index);
    float *lse = op.lse.template at<float>(at.row, at.head, at.index * tile);
    for (int64_t query = 0; query < count; ++query) {
      float sum = sums[query];
      lse[query] = sum == 0 ? infinity : maxima[query] + std::log(sum);
      sums[query] = sum == 0 ? 0 : 1 / sum;
    }
    transposeOut(outputs, sums, count, width, reinterpret_cast<T *>(spare),
                 op.tileOf(op.out, at));
  }

  const Attention<T> &op;
  QueryTile at;
  TileDropout dropout;
  /// Of the values and the outputs.
  int64_t width;
  U *queries, *spare, *weights;
  float *scores, *outputs, *maxima, *sums;
};

template <typename T>
void flashMask(const kernels::FlashMask<Tensor> &call, Team &team) {
  Attention<T> op(call);
  op.transposeIntoWorkspace(op.v, team);
  int64_t heads = op.size.heads, tiles = op.tileCount;
  // Under a causal mask the last tiles are the heaviest, so they go first.
  team.forEachUneven(
      op.size.rows * heads * tiles, [&](int64_t item, int thread) {
        QueryTile at{item / tiles / heads, item / tiles % heads,
                     tiles - 1 - item % tiles};
        QueryPass<T>(op, at, Carver(team.scratch<std::byte>(thread))).run();
      });
}

Task taskForFlashMask(const kernels::FlashMask<Tensor> &call, Team &team) {
  team.reserve(attentionScratch(call.q));
  return makeTask(call, team, flashMask<float>, flashMask<BFloat16>);
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForFlashMask);
Task prepareKernel(const kernels::FlashMask<Tensor> &call, Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForFlashMask)(call, team);
}
} // namespace sprun::cpu
#endif
