// FlashMask's backward pass, with no atomics and no product computed twice.
//
// A pair of tiles adds to the sums of both its queries and its keys, so two
// threads must share neither. The tiles are dealt in turn into n hands. In
// round r, the queries of hand i meet the keys of hand i + r, and n rounds
// cover every pair once. n is just large enough to give each thread an equal
// share of work.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/FlashMaskGrad.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/Attention-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
struct Backward : Attention<T> {
  explicit Backward(const kernels::FlashMaskGrad<Tensor> &call)
      : Attention<T>(call), dout(call.dout), dq(call.dq), dk(call.dk),
        dv(call.dv), width(this->size.headSize),
        padded(this->size.paddedHeadSize()),
        paddedValues(
            AttentionWorkspace{{.headSize = this->valueSize}}.paddedHeadSize()),
        querySums(this->workspace + this->size.packed()),
        keySums(querySums + this->size.querySums()),
        valueSums(keySums + this->size.keySums()) {}

  /// [head size, tile].
  float *sumsOf(QueryTile at) const {
    int64_t head = at.row * this->size.heads + at.head;
    return querySums + (head * this->tileCount + at.index) * width * tile;
  }

  /// [tile, padded head size], in `keySums` or `valueSums`.
  Matrix<float> sumsOf(float *all, int64_t row, int64_t kvHead,
                       int64_t index) const {
    return {all + this->kvTile(row, kvHead, index) * tile * padded, padded};
  }

  const Tensor &dout, &dq, &dk, &dv;
  int64_t width, padded, paddedValues;
  float *querySums, *keySums, *valueSums;
};

/// One tile of queries, in a thread's scratch.
template <typename T>
class QueryGradPass {
  using U = Operand<T>;

public:
  QueryGradPass(const Backward<T> &op, QueryTile at, Carver memory)
      : op(op), at(at), dropout(op, at), kvHead(op.kvHeadOf(at.head)),
        queryColumns(memory.take<U>(op.width * tile)),
        gradColumns(memory.take<U>(op.valueSize * tile)),
        queryRows{memory.take<U>(op.padded * tile), op.padded * perWord<U>},
        gradRows{memory.take<U>(op.paddedValues * tile),
                 op.paddedValues * perWord<U>},
        spare(memory.take<U>(op.padded * tile)),
        weights(memory.take<U>(tile * tile)),
        scoreGrads(memory.take<U>(tile * tile)),
        packedScoreGrads(perWord<U> == 1 ? scoreGrads
                                         : memory.take<U>(tile * tile)),
        scores(memory.take<float>(tile * tile)),
        weightGrads(memory.take<float>(tile * tile)),
        lse(memory.take<float>(tile)), deltas(memory.take<float>(tile)) {}

  /// Meets the tiles of keys in hand `hand` of `hands`.
  void run(int64_t hand, int64_t hands) {
    auto [first, end] = op.keyTiles(at);
    first += (hand + hands - first % hands) % hands;
    if (first < end)
      pack();
    for (int64_t keyTile = first; keyTile < end; keyTile += hands)
      if (op.score(at, keyTile, queryColumns, spare, scores))
        meet(keyTile);
  }

private:
  void pack() {
    int64_t count = op.extent(at.index);
    Matrix<T> q = op.tileOf(op.q, at), dout = op.tileOf(op.dout, at);
    Matrix<T> out = op.tileOf(op.out, at);
    transposeIn<perWord<U>>(q, count, op.width, queryColumns);
    transposeIn<perWord<U>>(dout, count, op.valueSize, gradColumns);
    packRows(q, count, op.width, queryRows);
    packRows(dout, count, op.valueSize, gradRows);
    const float *saved =
        op.lse.template at<float>(at.row, at.head, at.index * tile);
    for (int64_t query = 0; query < tile; ++query) {
      lse[query] = query < count ? saved[query] : infinity;
      deltas[query] =
          query < count ? dot(out[query], dout[query], op.valueSize) : 0;
    }
  }

  void meet(int64_t keyTile) {
    int64_t keys = op.extent(keyTile);
    multiply<false>(op.keysOf(op.v, at, keyTile, spare),
                    {gradColumns, tile * perWord<U>}, {weightGrads, tile}, keys,
                    tile, op.valueSize);
    std::fill(weightGrads + keys * tile, weightGrads + tile * tile, 0);
    if (op.softCap > 0)
      differentiateScores<true>(keyTile);
    else
      differentiateScores<false>(keyTile);
    multiply<true>({weights, tile}, gradRows,
                   op.sumsOf(op.valueSums, at.row, kvHead, keyTile), keys,
                   op.paddedValues, tile);
    multiply<true>({scoreGrads, tile}, queryRows,
                   op.sumsOf(op.keySums, at.row, kvHead, keyTile), keys,
                   op.padded, tile);
    multiply<true>(op.transposedKeysOf(op.k, at, keyTile, spare),
                   {packedScoreGrads, tile * perWord<U>}, {op.sumsOf(at), tile},
                   op.width, tile, tile);
  }

  template <bool Caps>
  HWY_INLINE void differentiateScores(int64_t keyTile) {
    for (int64_t query = 0; query < tile; query += laneCount)
      if (dropout)
        differentiateSoftmax<true, Caps>(keyTile, {query, query + laneCount});
      else
        differentiateSoftmax<false, Caps>(keyTile, {query, query + laneCount});
  }

  /// The scores' gradients leave out the scale, which the final sums take.
  template <bool Drops, bool Caps>
  HWY_INLINE void differentiateSoftmax(int64_t keyTile, Lanes lanes) {
    Vec scale = splat(op.scoreScale), shift = load(lse, lanes);
    Vec delta = load(deltas, lanes);
    for (int64_t key = 0; key < tile; key += perWord<U>) {
      Vec grads[perWord<U>];
      HWY_UNROLL(2) for (int64_t part = 0; part < perWord<U>; ++part) {
        int64_t row = (key + part) * tile;
        Vec score = load(scores + row, lanes);
        Vec weight = expOfNegative<T>(hn::MulSub(score, scale, shift));
        Vec factor = Drops ? dropout.factors(keyTile * tile + key + part, lanes)
                           : splat(1);
        grads[part] =
            weight * hn::MulSub(load(weightGrads + row, lanes), factor, delta);
        if constexpr (Caps)
          grads[part] *= tanhSlope(score);
        store(weight * factor, weights + row, lanes);
        store(grads[part], scoreGrads + row, lanes);
      }
      if constexpr (perWord<U> > 1)
        storePacked(grads, packedScoreGrads + key * tile, lanes);
    }
  }

  const Backward<T> &op;
  QueryTile at;
  TileDropout dropout;
  int64_t kvHead;
  U *queryColumns, *gradColumns;
  Matrix<U> queryRows, gradRows;
  U *spare, *weights, *scoreGrads, *packedScoreGrads;
  float *scores, *weightGrads, *lse, *deltas;
};

template <typename T>
void sumGradients(const Backward<T> &op, Team &team) {
  int64_t kvHeads = op.size.kvHeads, groups = op.size.rows * kvHeads;
  int64_t hands =
      std::min(team.size() / std::gcd(team.size(), groups), op.tileCount);
  for (int64_t round = 0; round < hands; ++round) {
    team.forEachUneven(groups * hands, [&](int64_t item, int thread) {
      int64_t hand = item % hands, group = item / hands;
      Carver memory(team.scratch<std::byte>(thread));
      for (int64_t index = hand; index < op.tileCount; index += hands)
        for (int64_t head = 0; head < op.size.heads; ++head)
          if (op.kvHeadOf(head) == group % kvHeads)
            QueryGradPass<T>(op, {group / kvHeads, head, index}, memory)
                .run((hand + round) % hands, hands);
    });
  }
}

template <typename T>
void storeGradients(const Backward<T> &op, Team &team) {
  int64_t heads = op.size.heads, tiles = op.tileCount;
  float scales[tile];
  std::ranges::fill(scales, op.scale);
  team.forEachPart(op.size.rows * heads * tiles, [&](int64_t begin, int64_t end,
                                                     int part) {
    for (int64_t item = begin; item < end; ++item) {
      QueryTile at{item / tiles / heads, item / tiles % heads, item % tiles};
      transposeOut(op.sumsOf(at), scales, op.extent(at.index), op.width,
                   team.scratch<T>(part), op.tileOf(op.dq, at));
    }
  });
  op.forEachKvTile(
      team, [&](int64_t row, int64_t kvHead, int64_t index) HWY_ATTR {
        Matrix<float> keySums = op.sumsOf(op.keySums, row, kvHead, index);
        Matrix<float> valueSums = op.sumsOf(op.valueSums, row, kvHead, index);
        Matrix<T> dk = op.tileOf(op.dk, row, kvHead, index);
        Matrix<T> dv = op.tileOf(op.dv, row, kvHead, index);
        for (int64_t key = 0; key < op.extent(index); ++key) {
          for (Lanes at : over(op.width))
            store(load(keySums[key], at) * splat(op.scale), dk[key], at);
          for (Lanes at : over(op.valueSize))
            store(load(valueSums[key], at), dv[key], at);
        }
      });
}

template <typename T>
void flashMaskGrad(const kernels::FlashMaskGrad<Tensor> &call, Team &team) {
  Backward<T> op(call);
  op.transposeIntoWorkspace(op.k, team);
  team.forEachPart(op.size.backward() - op.size.packed(),
                   [&](int64_t begin, int64_t end, int) {
                     std::fill(op.querySums + begin, op.querySums + end, 0);
                   });
  sumGradients(op, team);
  storeGradients(op, team);
}

Task taskForFlashMaskGrad(const kernels::FlashMaskGrad<Tensor> &call,
                          Team &team) {
  team.reserve(attentionScratch(call.q));
  return makeTask(call, team, flashMaskGrad<float>, flashMaskGrad<BFloat16>);
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForFlashMaskGrad);
Task prepareKernel(const kernels::FlashMaskGrad<Tensor> &call, Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForFlashMaskGrad)(call, team);
}
} // namespace sprun::cpu
#endif
