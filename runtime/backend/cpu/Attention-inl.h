// What FlashMask's forward and backward passes share.
//
// Scores are held transposed, [keys, queries], so that a vector's lanes are
// queries. A softmax then needs no sum across lanes, a key's mask bounds are
// broadcast scalars, and K and V need no packing.

#if defined(SPRUN_BACKEND_CPU_ATTENTION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_ATTENTION_INL_H
#undef SPRUN_BACKEND_CPU_ATTENTION_INL_H
#else
#define SPRUN_BACKEND_CPU_ATTENTION_INL_H
#endif

#include "backend/cpu/MaskTiles.h"
#include "backend/cpu/Product-inl.h"
#include "backend/cpu/Tiles-inl.h"
#include "schema/Dropout.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

/// Hands out a thread's scratch in pieces.
class Carver {
public:
  explicit Carver(std::byte *memory) : next(memory) {}

  template <typename T>
  T *take(int64_t count) {
    return reinterpret_cast<T *>(std::exchange(next, next + count * sizeof(T)));
  }

private:
  std::byte *next;
};

/// A tile of the queries of one head.
struct QueryTile {
  int64_t row, head, index;
};

/// Which weights of a tile of queries dropout keeps.
class TileDropout {
public:
  template <typename Op>
  TileDropout(const Op &op, QueryTile at)
      : noise(op.noise), row(at.row), dropout(op.dropoutProbability) {
    if (!noise)
      return;
    uint32_t salt = *op.salts.template at<uint32_t>(at.head);
    for (int64_t query = 0; query < tile; ++query)
      queryFactors[query] =
          Dropout::rowFactor(noiseOf(at.index * tile + query), salt);
  }

  explicit operator bool() const { return static_cast<bool>(noise); }

  /// The gain, or 0, for the weights that these queries give to `key`.
  HWY_INLINE Vec factors(int64_t key, Lanes queries) const {
    constexpr hn::RebindToUnsigned<F32Tag> u32s;
    auto products = hn::LoadU(u32s, queryFactors + queries.start) *
                    hn::Set(u32s, Dropout::keyFactor(noiseOf(key)));
    return hn::IfThenZeroElse(
        hn::RebindMask(f32s, products < hn::Set(u32s, dropout.threshold)),
        splat(dropout.gain));
  }

private:
  /// A token past the row has no weights, so any value will do.
  HWY_INLINE uint32_t noiseOf(int64_t token) const {
    return noise.at<uint32_t>(row)[std::min(token, noise.shape[1] - 1)];
  }

  const Tensor &noise;
  int64_t row;
  Dropout dropout;
  uint32_t queryFactors[tile] = {};
};

template <typename T>
struct Attention {
  template <typename Call>
  explicit Attention(const Call &call)
      : q(call.q), k(call.k), v(call.v), out(call.out), lse(call.lse),
        mask(call.mask), maskTiles(call.tiles), noise(call.noise),
        salts(call.salts), kvHeadTable(call.kvHeads.template at<int32_t>()),
        workspace(call.workspace.template at<float>()),
        scale(static_cast<float>(call.scale)),
        softCap(static_cast<float>(call.softCap.value_or(0))),
        scoreScale(call.softCap ? softCap : scale),
        dropoutProbability(call.dropout.value_or(0)),
        size{{q.shape[0], q.shape[1], q.shape[2], k.shape[2], q.shape[3],
              sizeof(T)}},
        valueSize(v.shape[3]), tileCount(maskTileCount(size.length)) {}

  /// How many tokens a tile has; only the last is short.
  int64_t extent(int64_t index) const {
    return std::min(tile, size.length - index * tile);
  }

  /// -1 for a padding head.
  int64_t kvHeadOf(int64_t head) const {
    return kvHeadTable[head] < size.kvHeads ? kvHeadTable[head] : -1;
  }

  Matrix<T> tileOf(const Tensor &tensor, int64_t row, int64_t head,
                   int64_t index) const {
    return {tensor.at<T>(row, index * tile, head), tensor.strides[1]};
  }
  Matrix<T> tileOf(const Tensor &tensor, QueryTile at) const {
    return tileOf(tensor, at.row, at.head, at.index);
  }

  /// The number of a tile among those of all KV heads.
  int64_t kvTile(int64_t row, int64_t kvHead, int64_t index) const {
    return (row * size.kvHeads + kvHead) * tileCount + index;
  }

  /// Calls body(row, kvHead, index) for every tile of keys.
  template <typename Body>
  void forEachKvTile(Team &team, const Body &body) const {
    team.forEach(kvTile(size.rows, 0, 0), [&](int64_t number) {
      int64_t head = number / tileCount;
      body(head / size.kvHeads, head % size.kvHeads, number % tileCount);
    });
  }

  /// The workspace starts with a [head size, tile] matrix for each KV tile.
  Matrix<T> transposed(int64_t row, int64_t kvHead, int64_t index) const {
    return {reinterpret_cast<T *>(workspace) +
                kvTile(row, kvHead, index) * size.headSize * tile,
            tile};
  }

  void transposeIntoWorkspace(const Tensor &tensor, Team &team) const {
    forEachKvTile(team, [&](int64_t row, int64_t kvHead, int64_t index) {
      transposeIn<1>(tileOf(tensor, row, kvHead, index), extent(index),
                     tensor.shape[3], transposed(row, kvHead, index).data);
    });
  }

  /// A tile of K or V, as a left operand.
  Matrix<Operand<T>> keysOf(const Tensor &tensor, QueryTile at, int64_t keyTile,
                            Operand<T> *spare) const {
    return asOperand(tileOf(tensor, at.row, kvHeadOf(at.head), keyTile),
                     extent(keyTile), tensor.shape[3], spare);
  }
  /// The same for the transposed copy in the workspace.
  Matrix<Operand<T>> transposedKeysOf(const Tensor &tensor, QueryTile at,
                                      int64_t keyTile,
                                      Operand<T> *spare) const {
    return asOperand(transposed(at.row, kvHeadOf(at.head), keyTile),
                     tensor.shape[3], tile, spare);
  }

  const MaskTile &maskTile(int64_t row, int64_t index) const {
    return *reinterpret_cast<const MaskTile *>(
        maskTiles.at<int32_t>(row, index));
  }

  /// The tiles of keys that `at` may see.
  std::pair<int64_t, int64_t> keyTiles(QueryTile at) const {
    const MaskTile &own = maskTile(at.row, at.index);
    if (kvHeadOf(at.head) < 0)
      return {0, 0};
    return {std::max(0, own.firstKeyTile),
            std::min<int64_t>(tileCount, own.endKeyTile)};
  }

  /// Fills a whole tile of scores that lack `scoreScale`, with -infinity where
  /// a key is hidden or missing. Returns false, and does nothing, if all are.
  bool score(QueryTile at, int64_t keyTile, Operand<T> *packedQueries,
             Operand<T> *spare, float *scores) const {
    int64_t top = at.index * tile, left = keyTile * tile,
            keys = extent(keyTile);
    Visibility visibility =
        maskTile(at.row, keyTile)
            .classify(top, top + extent(at.index), left, left + keys);
    if (visibility == Visibility::None)
      return false;
    multiply<false>(keysOf(k, at, keyTile, spare),
                    {packedQueries, tile * perWord<Operand<T>>}, {scores, tile},
                    keys, tile, size.headSize);
    if (softCap > 0)
      for (Lanes all : over(keys * tile))
        store(tanh(load(scores, all) * splat(scale / softCap)), scores, all);
    if (visibility == Visibility::Some)
      for (int64_t key = 0; key < keys; ++key)
        hideQueries(at.row, left + key, top, scores + key * tile);
    std::fill(scores + keys * tile, scores + tile * tile, -infinity);
    return true;
  }

  HWY_INLINE void hideQueries(int64_t row, int64_t key, int64_t top,
                              float *scores) const {
    const int32_t *bounds = mask.at<int32_t>(row, 0, key);
    auto plane = [&](MaskPlane which) HWY_ATTR {
      return hn::Set(i32s, bounds[which * size.length]);
    };
    auto causalEnd = hn::Set(i32s, *bounds ? static_cast<int32_t>(key) : 0);
    auto firstStart = plane(FirstStart), firstEnd = plane(FirstEnd);
    auto secondStart = plane(SecondStart), secondEnd = plane(SecondEnd);
    for (Lanes at : over(tile)) {
      auto query = hn::Iota(i32s, top + at.start);
      auto hidden =
          hn::Or(query < causalEnd,
                 hn::Or(hn::AndNot(query < firstStart, query < firstEnd),
                        hn::AndNot(query < secondStart, query < secondEnd)));
      store(hn::IfThenElse(hn::RebindMask(f32s, hidden), splat(-infinity),
                           load(scores, at)),
            scores, at);
    }
  }

  const Tensor &q, &k, &v, &out, &lse, &mask, &maskTiles, &noise, &salts;
  const int32_t *kvHeadTable;
  float *workspace;
  float scale;
  /// 0 without one. With one, a score is held as its tanh.
  float softCap;
  /// Takes a score as it is held to the softmax's input.
  float scoreScale;
  double dropoutProbability;
  AttentionWorkspace size;
  int64_t valueSize, tileCount;
};

/// The bytes that a thread needs in the forward or the backward pass: six
/// [tile, tile] matrices and five [tile, head size] ones.
inline int64_t attentionScratch(const Tensor &q) {
  int64_t headSize =
      AttentionWorkspace{{.headSize = q.shape[3]}}.paddedHeadSize();
  return (6 * tile + 5 * headSize) * tile * sizeOf(DType::F32);
}

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_ATTENTION_INL_H
