// FlashMask's forward pass: an online softmax over the tiles that are kept.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/FlashMask.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/KeyRuns-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

/// One group of queries, in a thread's scratch.
template <typename T>
class QueryPass {
  using U = Operand<T>;

public:
  QueryPass(const Attention<T> &op, AttentionBlocking blocking, Carver &memory,
            AmxProducts *amx)
      : op(op), amx(amx), width(op.valueSize), runTiles(blocking.runTiles),
        keys(memory.take<U>(runTiles * tile, op.size.headSize)),
        values(memory.take<U>(width, runTiles * tile)),
        weights(memory.take<U>(runTiles * tile * tile)),
        scores(memory.take<float>(runTiles * tile * tile)) {
    for (Member &member : members) {
      member.queries = memory.take<U>(paddedDepth<U>(op.size.headSize) * tile);
      member.outputs = memory.take<float>(width * tile);
      member.maxima = memory.take<float>(tile);
      member.sums = memory.take<float>(tile);
    }
  }

  void run(QueryGroup group) {
    for (int64_t index = 0; index < group.size; ++index)
      start(members[index], group[index]);
    forEachKeyRun(op, group, runTiles, 0, 1, [&](const KeyRun &run) {
      copyKeys(op, op.k, group.first, run.all, keys);
      copyTransposedKeys(op, width, group.first, run.all, values);
      for (int64_t index = 0; index < group.size; ++index)
        if (TileRange seen = run.seen[index])
          attend(members[index], seen, seen.offsetIn(run.all));
    });
    for (int64_t index = 0; index < group.size; ++index)
      finish(members[index]);
  }

private:
  struct Member {
    QueryTile at;
    std::optional<TileDropout> dropout;
    U *queries;
    float *outputs, *maxima, *sums;
  };

  void start(Member &member, QueryTile at) {
    member.at = at;
    if (op.noise)
      member.dropout.emplace(op, at);
    packAsColumns(op.tileOf(op.q, at), op.extent(at.index), op.size.headSize,
                  member.queries);
    std::fill_n(member.outputs, width * tile, 0);
    std::fill_n(member.maxima, tile, -infinity);
    std::fill_n(member.sums, tile, 0);
  }

  void attend(const Member &member, TileRange seen, int64_t offset) {
    multiplyPanel<false>(amx, keys.from(offset, 0), member.queries,
                         {scores, tile}, seen.tokens(), tile, op.size.headSize);
    op.capAndMask(member.at, seen, scores);
    for (int64_t query = 0; query < tile; query += strip * laneCount)
      if (member.dropout)
        updateSoftmax<true>(member, seen, query);
      else
        updateSoftmax<false>(member, seen, query);
    multiplyPanel<true>(amx, values.from(0, offset), weights,
                        {member.outputs, tile}, width, tile, seen.tokens());
  }

  /// The vectors of queries whose softmax is in registers together.
  static constexpr int64_t strip = laneCount == 16 ? 4 : 2;

  /// Turns scores into packed weights, and rescales what has been summed.
  template <bool Drops>
  HWY_NOINLINE void updateSoftmax(const Member &member, TileRange seen,
                                  int64_t query) {
    auto lanes = [](int64_t part) {
      return Lanes{part * laneCount, (part + 1) * laneCount};
    };
    Matrix<const float> from{scores + query, tile};
    U *to = weights + query * perWord<U>;
    int64_t count = seen.tokens();
    Vec scale = splat(op.scoreScale), shifts[strip], sums[strip];
    HWY_UNROLL(4) for (Vec &largest : shifts) { largest = splat(-infinity); }
    for (int64_t key = 0; key < count; key += 2) {
      HWY_UNROLL(4) for (int64_t part = 0; part < strip; ++part) {
        shifts[part] =
            hn::Max(shifts[part], hn::Max(load(from[key], lanes(part)),
                                          load(from[key + 1], lanes(part))));
      }
    }
    HWY_UNROLL(4) for (int64_t part = 0; part < strip; ++part) {
      int64_t first = query + part * laneCount;
      shifts[part] =
          raiseMaxima(member, {first, first + laneCount}, shifts[part] * scale);
      sums[part] = load(member.sums + query, lanes(part));
    }
    for (int64_t key = 0; key < count; key += perWord<U>) {
      HWY_UNROLL(4) for (int64_t part = 0; part < strip; ++part) {
        Vec word[perWord<U>];
        HWY_UNROLL(2) for (int64_t half = 0; half < perWord<U>; ++half) {
          word[half] = weightOf<T>(hn::MulSub(
              load(from[key + half], lanes(part)), scale, shifts[part]));
          sums[part] += word[half];
          if constexpr (Drops)
            word[half] *= member.dropout->factors(
                seen.first * tile + key + half, query + part * laneCount);
        }
        storePacked(word, to + key * tile, lanes(part));
      }
    }
    HWY_UNROLL(4) for (int64_t part = 0; part < strip; ++part) {
      store(sums[part], member.sums + query, lanes(part));
    }
  }

  /// Returns what to take from the exponents.
  HWY_INLINE Vec raiseMaxima(const Member &member, Lanes lanes, Vec largest) {
    Vec before = load(member.maxima, lanes), maximum = hn::Max(before, largest);
    // A query that has seen nothing yet would give infinity less infinity.
    Vec shift = hn::IfThenZeroElse(maximum == splat(-infinity), maximum);
    if (hn::AllTrue(f32s, maximum == before))
      return shift;
    store(maximum, member.maxima, lanes);
    Vec correction = exp((before - shift) * splat(1 / exponentUnit<T>));
    store(load(member.sums, lanes) * correction, member.sums, lanes);
    for (float *row = member.outputs, *end = row + width * tile; row != end;
         row += tile)
      store(load(row, lanes) * correction, row, lanes);
    return shift;
  }

  /// A query that saw nothing gets zeros, and a log-sum-exp of +infinity, which
  /// makes all its weights zero in the backward pass.
  void finish(const Member &member) {
    QueryTile at = member.at;
    int64_t count = op.extent(at.index);
    float *lse = op.lse.template at<float>(at.row, at.head, at.index * tile);
    for (int64_t query = 0; query < count; ++query) {
      float sum = member.sums[query];
      lse[query] = sum == 0
                       ? infinity
                       : member.maxima[query] / exponentUnit<T> + std::log(sum);
      member.sums[query] = sum == 0 ? 0 : 1 / sum;
    }
    transposeOut(member.outputs, member.sums, count, width,
                 op.tileOf(op.out, at));
  }

  const Attention<T> &op;
  AmxProducts *amx;
  /// Of the values and the outputs.
  int64_t width;
  int64_t runTiles;
  Matrix<U> keys, values;
  U *weights;
  float *scores;
  std::array<Member, maxGroupTiles> members;
};

template <typename T>
void flashMask(const kernels::FlashMask<Tensor> &call, Team &team) {
  Attention<T> op(call);
  op.transposeIntoWorkspace(op.v, team);
  int64_t heads = op.size.heads, tiles = op.tileCount;
  auto blocking = AttentionBlocking::choose(op, team);
  // Every thread should have several groups.
  int64_t size = std::clamp<int64_t>(
      op.size.rows * heads * tiles / team.size() / 4, 1, blocking.groupTiles);
  int64_t groups = hwy::DivCeil(tiles, size);
  // Under a causal mask the last tiles are the heaviest, so they go first.
  team.forEachUneven(
      op.size.rows * heads * groups, [&](int64_t item, int thread) {
        QueryTile at{item / groups / heads, item / groups % heads,
                     (groups - 1 - item % groups) * size};
        Carver memory(team.scratch<std::byte>(thread));
        QueryPass<T>(op, blocking, memory, amxFor<T>(team, thread))
            .run({at, std::min(size, tiles - at.index)});
      });
}

Task taskForFlashMask(const kernels::FlashMask<Tensor> &call, Team &team) {
  if (call.q.dtype == DType::F32)
    reserveForPass<QueryPass<float>>(Attention<float>(call), team);
  else
    reserveForPass<QueryPass<BFloat16>>(Attention<BFloat16>(call), team);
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
