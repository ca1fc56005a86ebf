// What FlashMask's forward and backward passes share.
//
// Scores are held transposed, [keys, queries], so that a vector's lanes are
// queries. A softmax then needs no sum across lanes, a key's mask bounds are
// broadcast scalars, and K and V are always left operands.

#if defined(SPRUN_BACKEND_CPU_ATTENTION_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_ATTENTION_INL_H
#undef SPRUN_BACKEND_CPU_ATTENTION_INL_H
#else
#define SPRUN_BACKEND_CPU_ATTENTION_INL_H
#endif

#include "backend/cpu/MaskTiles.h"
#include "backend/cpu/Tiles-inl.h"
#include "schema/Dropout.h"

#include <numbers>

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

/// A softmax in T takes exponents in this unit: it works in base 2 for bf16.
template <typename T>
constexpr float exponentUnit =
    std::is_same_v<T, float> ? 1 : std::numbers::log2e_v<float>;

/// A weight, from an exponent of at most 0. In bf16 its relative error is 1e-4,
/// a fortieth of the rounding that follows.
template <typename T>
HWY_INLINE Vec weightOf(Vec exponent) {
  if constexpr (std::is_same_v<T, float>)
    return exp(exponent);
  // Adding this leaves the nearest integer in the low bits, with f32's bias.
  // So -127 gives exactly 0.
  Vec rounder = splat(0x1.8p23F + 127);
  Vec x = hn::Max(exponent, splat(-127)), whole = x + rounder;
  Vec rest = x - (whole - rounder), series = splat(0.05500893F);
  for (float coefficient : {0.24221097F, 0.69328293F, 1.0F})
    series = hn::MulAdd(series, rest, splat(coefficient));
  return series *
         hn::BitCast(f32s, hn::ShiftLeft<23>(hn::BitCast(i32s, whole)));
}

/// Consecutive tiles of a row.
struct TileRange {
  explicit operator bool() const { return first < end; }
  int64_t tokens() const { return (end - first) * tile; }
  /// The tokens from the start of `outer` to that of this.
  int64_t offsetIn(TileRange outer) const {
    return (first - outer.first) * tile;
  }

  void include(TileRange other) {
    if (other)
      *this = *this ? TileRange{std::min(first, other.first),
                                std::max(end, other.end)}
                    : other;
  }

  int64_t first = 0, end = 0;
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
    uint32_t salt = *op.salts.template at<uint32_t>(at.head);
    for (int64_t query = 0; query < tile; ++query)
      queryFactors[query] =
          Dropout::rowFactor(noiseOf(at.index * tile + query), salt);
  }

  /// The gain, or 0, for the weights that a vector of queries gives to `key`.
  HWY_INLINE Vec factors(int64_t key, int64_t firstQuery) const {
    constexpr hn::RebindToUnsigned<F32Tag> u32s;
    auto products = hn::LoadU(u32s, queryFactors + firstQuery) *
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
        scoreScale((call.softCap ? softCap : scale) * exponentUnit<T>),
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
      transposeIn(tileOf(tensor, row, kvHead, index), extent(index),
                  tensor.shape[3], transposed(row, kvHead, index));
    });
  }

  const MaskTile &maskTile(int64_t row, int64_t index) const {
    return *reinterpret_cast<const MaskTile *>(
        maskTiles.at<int32_t>(row, index));
  }

  /// The tiles of keys that `at` may see.
  TileRange keyTiles(QueryTile at) const {
    const MaskTile &own = maskTile(at.row, at.index);
    if (kvHeadOf(at.head) < 0)
      return {};
    return {std::max(0, own.firstKeyTile),
            std::min<int64_t>(tileCount, own.endKeyTile)};
  }

  Visibility classify(QueryTile at, int64_t keyTile) const {
    int64_t top = at.index * tile, left = keyTile * tile;
    return maskTile(at.row, keyTile)
        .classify(top, top + extent(at.index), left, left + extent(keyTile));
  }

  /// `keys`, without the tiles at either end of which `at` sees nothing.
  TileRange trim(TileRange keys, QueryTile at) const {
    TileRange own = keyTiles(at);
    keys = {std::max(keys.first, own.first), std::min(keys.end, own.end)};
    while (keys && classify(at, keys.first) == Visibility::None)
      ++keys.first;
    while (keys && classify(at, keys.end - 1) == Visibility::None)
      --keys.end;
    return keys;
  }

  /// Turns [keys, tile] products into scores that lack `scoreScale`, with
  /// -infinity where a key is hidden or missing.
  void capAndMask(QueryTile at, TileRange keys, float *scores) const {
    if (softCap > 0)
      for (Lanes all : over(keys.tokens() * tile))
        store(tanh(load(scores, all) * splat(scale / softCap)), scores, all);
    for (int64_t index = keys.first; index < keys.end; ++index) {
      Visibility visibility = classify(at, index);
      int64_t count = visibility == Visibility::None ? 0 : extent(index);
      if (visibility == Visibility::Some)
        for (int64_t key = 0; key < count; ++key)
          hideQueries(at.row, index * tile + key, at.index * tile,
                      scores + key * tile);
      std::fill(scores + count * tile, scores + tile * tile, -infinity);
      scores += tile * tile;
    }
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
  /// Takes a score as it is held to the softmax's exponent.
  float scoreScale;
  double dropoutProbability;
  AttentionWorkspace size;
  int64_t valueSize, tileCount;
};

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_ATTENTION_INL_H
