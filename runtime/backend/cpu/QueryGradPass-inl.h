// One thread's part of FlashMask's backward pass: a group of queries meets runs
// of keys, and adds to the gradients' sums in the workspace.

#if defined(SPRUN_BACKEND_CPU_QUERYGRADPASS_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_QUERYGRADPASS_INL_H
#undef SPRUN_BACKEND_CPU_QUERYGRADPASS_INL_H
#else
#define SPRUN_BACKEND_CPU_QUERYGRADPASS_INL_H
#endif

#include "backend/cpu/KeyRuns-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

template <typename T>
struct Backward : Attention<T> {
  explicit Backward(const kernels::FlashMaskGrad<Tensor> &call)
      : Attention<T>(call), dout(call.dout), dq(call.dq), dk(call.dk),
        dv(call.dv), width(this->size.headSize),
        padded(this->size.paddedHeadSize()),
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
  int64_t width, padded;
  float *querySums, *keySums, *valueSums;
};

template <typename T>
class QueryGradPass {
  using U = Operand<T>;

public:
  QueryGradPass(const Backward<T> &op, AttentionBlocking blocking,
                Carver &memory, AmxProducts *amx)
      : op(op), amx(amx), runTiles(blocking.runTiles),
        keys(memory.take<U>(runTiles * tile, op.width)),
        values(memory.take<U>(runTiles * tile, op.valueSize)),
        transposedKeys(memory.take<U>(op.width, runTiles * tile)),
        weights(memory.take<U>(runTiles * tile, groupDepth)),
        scoreGrads(memory.take<U>(runTiles * tile, groupDepth)),
        queryRows(memory.take<U>(roundUp(op.width, tile) * groupDepth)),
        gradRows(memory.take<U>(roundUp(op.valueSize, tile) * groupDepth)),
        packedScoreGrads(memory.take<U>(runTiles * tile * tile)),
        scores(memory.take<float>(runTiles * tile * tile)),
        weightGrads(memory.take<float>(runTiles * tile * tile)) {
    for (Member &member : members) {
      member.queries = memory.take<U>(paddedDepth<U>(op.width) * tile);
      member.grads = memory.take<U>(paddedDepth<U>(op.valueSize) * tile);
      member.shifts = memory.take<float>(tile);
      member.deltas = memory.take<float>(tile);
    }
    if (!amx)
      weights.stride = scoreGrads.stride = tile;
  }

  /// Meets the runs of keys in hand `hand` of `hands`.
  void run(QueryGroup group, int64_t hand, int64_t hands) {
    bool isPacked = false;
    forEachKeyRun(op, group, runTiles, hand, hands, [&](const KeyRun &run) {
      if (!std::exchange(isPacked, true))
        for (int64_t index = 0; index < group.size; ++index)
          pack(index, group[index]);
      copyKeys(op, op.k, group.first, run.all, keys);
      copyKeys(op, op.v, group.first, run.all, values);
      copyTransposedKeys(op, op.width, group.first, run.all, transposedKeys);
      // AMX is fast only if a product is deep, so there the members share one
      // for the keys' gradients, though some may then add zeros.
      int64_t together = amx ? group.size : 1;
      for (int64_t index = 0; index < group.size; index += together)
        meet(run, {index, index + together});
    });
  }

private:
  static constexpr int64_t groupDepth = maxGroupTiles * tile;

  struct Member {
    QueryTile at;
    std::optional<TileDropout> dropout;
    U *queries, *grads;
    float *shifts, *deltas;
  };

  void pack(int64_t index, QueryTile at) {
    Member &member = members[index];
    member.at = at;
    if (op.noise)
      member.dropout.emplace(op, at);
    int64_t count = op.extent(at.index), offset = index * tile * tile;
    Matrix<T> q = op.tileOf(op.q, at), dout = op.tileOf(op.dout, at);
    Matrix<T> out = op.tileOf(op.out, at);
    packAsColumns(q, count, op.width, member.queries);
    packAsColumns(dout, count, op.valueSize, member.grads);
    packAsDepth(q, count, op.width, queryRows + offset, groupDepth);
    packAsDepth(dout, count, op.valueSize, gradRows + offset, groupDepth);
    const float *lse =
        op.lse.template at<float>(at.row, at.head, at.index * tile);
    for (int64_t query = 0; query < tile; ++query) {
      member.shifts[query] =
          query < count ? lse[query] * exponentUnit<T> : infinity;
      member.deltas[query] =
          query < count ? dot(out[query], dout[query], op.valueSize) : 0;
    }
  }

  /// For the members in `range`.
  void meet(const KeyRun &run, TileRange range) {
    TileRange viewers, viewed;
    for (int64_t index = range.first; index < range.end; ++index) {
      if (run.seen[index])
        viewers.include({index, index + 1});
      viewed.include(run.seen[index]);
    }
    if (!viewers)
      return;
    for (int64_t index = viewers.first; index < viewers.end; ++index) {
      int64_t column = (index - viewers.first) * tile;
      TileRange seen = run.seen[index];
      if (seen)
        differentiate(members[index], seen, seen.offsetIn(run.all),
                      seen.offsetIn(viewed) * weights.stride + column);
      for (int64_t unseen = viewed.first; unseen < viewed.end; ++unseen)
        if (unseen < seen.first || unseen >= seen.end)
          clearTile((unseen - viewed.first) * tile, column);
    }
    addToKeys(weights, gradRows, op.valueSize, op.valueSums, viewers, viewed);
    addToKeys(scoreGrads, queryRows, op.width, op.keySums, viewers, viewed);
  }

  void clearTile(int64_t top, int64_t left) {
    for (int64_t key = top; key < top + tile; ++key)
      for (Matrix<U> matrix : {weights, scoreGrads})
        std::memset(matrix[key] + left, 0, tile * sizeof(U));
  }

  void addToKeys(Matrix<U> left, U *panels, int64_t width, float *all,
                 TileRange viewers, TileRange viewed) {
    QueryTile at = members[0].at;
    Matrix<float> sums =
        op.sumsOf(all, at.row, op.kvHeadOf(at.head), viewed.first);
    for (int64_t column = 0; column < width; column += tile)
      multiplyPanel<true>(
          amx, left, panels + column * groupDepth + viewers.first * tile * tile,
          sums.from(0, column), viewed.tokens(),
          std::min(tile, roundUp(width - column, 16)), viewers.tokens());
  }

  /// Adds to the queries' gradient, and fills `weights` and `scoreGrads` from
  /// element `corner` on. `offset` is the place of `seen` in the copied run.
  void differentiate(const Member &member, TileRange seen, int64_t offset,
                     int64_t corner) {
    multiplyPanel<false>(amx, keys.from(offset, 0), member.queries,
                         {scores, tile}, seen.tokens(), tile, op.width);
    op.capAndMask(member.at, seen, scores);
    multiplyPanel<false>(amx, values.from(offset, 0), member.grads,
                         {weightGrads, tile}, seen.tokens(), tile,
                         op.valueSize);
    if (member.dropout || op.softCap > 0)
      differentiateSoftmax<false>(member, seen, corner);
    else
      differentiateSoftmax<true>(member, seen, corner);
    multiplyPanel<true>(amx, transposedKeys.from(0, offset), packedScoreGrads,
                        {op.sumsOf(member.at), tile}, op.width, tile,
                        seen.tokens());
  }

  /// The scores' gradients leave out the scale, which the final sums take.
  template <bool IsPlain>
  HWY_NOINLINE void differentiateSoftmax(const Member &member, TileRange seen,
                                         int64_t corner) {
    // Locals, since a store of a vector could otherwise change any member.
    const float *shifts = member.shifts, *deltas = member.deltas;
    Matrix<const float> inputs{scores, tile}, outputGrads{weightGrads, tile};
    Matrix<U> outputs = weights.from(0, corner);
    Matrix<U> inputGrads = scoreGrads.from(0, corner);
    U *packed = packedScoreGrads;
    bool drops = !IsPlain && member.dropout, caps = !IsPlain && op.softCap > 0;
    Vec scale = splat(op.scoreScale);
    for (int64_t first = 0; first < seen.tokens(); first += perWord<U>) {
      HWY_UNROLL(4) for (int64_t query = 0; query < tile; query += laneCount) {
        Lanes lanes{query, query + laneCount};
        Vec grads[perWord<U>];
        HWY_UNROLL(2) for (int64_t half = 0; half < perWord<U>; ++half) {
          int64_t key = first + half;
          Vec score = load(inputs[key], lanes);
          Vec weight =
              weightOf<T>(hn::MulSub(score, scale, load(shifts, lanes)));
          Vec factor =
              drops ? member.dropout->factors(seen.first * tile + key, query)
                    : splat(1);
          grads[half] = weight * (load(outputGrads[key], lanes) * factor -
                                  load(deltas, lanes));
          if (caps)
            grads[half] *= tanhSlope(score);
          store(weight * factor, outputs[key], lanes);
          store(grads[half], inputGrads[key], lanes);
        }
        storePacked(grads, packed + first * tile, lanes);
      }
    }
  }

  const Backward<T> &op;
  AmxProducts *amx;
  int64_t runTiles;
  Matrix<U> keys, values, transposedKeys, weights, scoreGrads;
  /// The group's queries and the gradients of its outputs, as panels' depth.
  U *queryRows, *gradRows;
  U *packedScoreGrads;
  float *scores, *weightGrads;
  std::array<Member, maxGroupTiles> members;
};

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_QUERYGRADPASS_INL_H
