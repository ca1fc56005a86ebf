// The gated delta rule in chunks: what its forward and backward kernels share.
//
// Let S be the state before a chunk, and D[i][j] the decay from token j to
// token i: 0 if j > i, or if they are in different documents. With the chunk's
// tokens as rows, and ∘ scaling each row, the vectors that they write are
//
//   U = T (strength ∘ (V - fromState ∘ K S)),
//
// where T is the inverse of 1 + strength ∘ (D × K Kᵀ below the diagonal). Then
//
//   out = scale fromState ∘ Q S + P U,   with P = scale D × Q Kᵀ,
//   next S = carried S + Kᵀ (toEnd ∘ U).
//
// T and P need no state, so all chunks compute them at once.

#if defined(SPRUN_BACKEND_CPU_DELTARULE_INL_H) == defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_DELTARULE_INL_H
#undef SPRUN_BACKEND_CPU_DELTARULE_INL_H
#else
#define SPRUN_BACKEND_CPU_DELTARULE_INL_H
#endif

#include "backend/cpu/Block-inl.h"

#include <pmmintrin.h>

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

/// Products of decays pass through the subnormal numbers, on which arithmetic
/// can be a hundred times slower. In this scope, those are 0.
class WithoutSubnormals {
public:
  WithoutSubnormals() {
    _mm_setcsr(before | _MM_FLUSH_ZERO_ON | _MM_DENORMALS_ZERO_ON);
  }
  ~WithoutSubnormals() { _mm_setcsr(before); }

private:
  unsigned before = _mm_getcsr();
};

/// Tokens past the row's end keep the state and write nothing.
struct Gates {
  float carried() const { return fromState[chunkTokens - 1]; }

  /// Turns row i - 1 of D, or zeros, into row i. Products of factors need no
  /// division, and a start's factor of 0 separates documents exactly.
  HWY_INLINE void advance(float *decays, int64_t i) const {
    for (Lanes at : over(chunkTokens)) {
      auto isOwn = hn::Iota(f32s, at.start) == splat(static_cast<float>(i));
      store(hn::IfThenElse(isOwn, splat(1), load(decays, at) * splat(kept[i])),
            decays, at);
    }
  }

  /// The share of the state that each token keeps.
  float kept[chunkTokens], strength[chunkTokens];
  /// The decay from before the chunk to a token, and from it to the last one.
  float fromState[chunkTokens], toEnd[chunkTokens];
};
static_assert(int64_t{sizeof(Gates)} <=
              DeltaRuleRecord(Target::Cpu, {}).gates * 4);

struct Chunk {
  int64_t row, first, tokens;
};

/// A chunk's record in the workspace. The forward pass has the first three.
template <typename T>
struct ChunkRecord {
  Gates *gates;
  Matrix<float> inverse, scores;
  /// U, and X = Tᵀ dU. The state before the chunk, and the gradient of the one
  /// after it.
  Matrix<T> written, writtenGrad, state, stateGrad;
};

template <typename T>
struct DeltaRuleOp {
  DeltaRuleOp(const kernels::DeltaRule<Tensor> &call, int threads)
      : call(call), size(kernels::recurrentShapeOf(call, sizeof(T))),
        words(Target::Cpu, size), chunks(chunkCount(size.length)),
        scale(static_cast<float>(call.scale)), slice(words.paddedValueSize) {
    // A column of the state depends on no other, so this changes no bit.
    while (slice % 32 == 0 && size.rows * size.heads * slices() < threads)
      slice /= 2;
  }

  bool isBackward() const { return !call.out; }
  int64_t slices() const { return words.paddedValueSize / slice; }

  int64_t largestExtent() const {
    return std::max<int64_t>(
        {chunkTokens, words.paddedKeySize, words.paddedValueSize});
  }

  /// -1 for a padding head.
  int64_t keyHeadOf(int64_t head) const {
    int64_t keyHead = call.keyHeads.at<int32_t>()[head];
    return keyHead >= 0 && keyHead < size.keyHeads ? keyHead : -1;
  }

  Chunk chunkAt(int64_t row, int64_t index) const {
    int64_t first = index * chunkTokens;
    return {row, first, std::min<int64_t>(chunkTokens, size.length - first)};
  }

  ChunkRecord<T> recordOf(Chunk chunk, int64_t head) const {
    int64_t index =
        (chunk.row * size.heads + head) * chunks + chunk.first / chunkTokens;
    float *next = call.workspace.at<float>() +
                  index * (isBackward() ? words.backward : words.forward);
    auto take = [&](int64_t count) {
      return std::exchange(next, next + count);
    };
    auto takeValues = [&](int64_t count) {
      return Matrix<T>{isBackward() ? reinterpret_cast<T *>(take(count))
                                    : nullptr,
                       words.paddedValueSize};
    };
    return {reinterpret_cast<Gates *>(take(words.gates)),
            {take(words.square), chunkTokens},
            {take(words.square), chunkTokens},
            takeValues(words.values),
            takeValues(words.values),
            takeValues(words.state),
            takeValues(words.state)};
  }

  /// Reads a chunk of a head, from a column on.
  void read(const Block &to, const Tensor &tensor, Chunk chunk, int64_t head,
            int64_t column = 0) const {
    to.read(headOf<T>(tensor, chunk.row, chunk.first, head).from(0, column),
            chunk.tokens, std::min(to.columns, tensor.shape[3] - column));
  }

  void write(const Block &from, const Tensor &tensor, Chunk chunk, int64_t head,
             int64_t column = 0) const {
    from.write(headOf<T>(tensor, chunk.row, chunk.first, head).from(0, column),
               chunk.tokens, std::min(from.columns, tensor.shape[3] - column));
  }

  /// Calls body(supply, chunk, keyHead) on all threads.
  template <typename Body>
  void forEachKeyChunk(Team &team, const Body &body) const {
    team.forEachUneven(size.rows * chunks * size.keyHeads,
                       [&](int64_t item, int thread) {
                         WithoutSubnormals scope;
                         BlockSupply supply(team.scratch<float>(thread));
                         int64_t index = item / size.keyHeads;
                         body(supply, chunkAt(index / chunks, index % chunks),
                              item % size.keyHeads);
                       });
  }

  const kernels::DeltaRule<Tensor> &call;
  RecurrentShape size;
  DeltaRuleRecord words;
  int64_t chunks;
  float scale;
  /// The columns of a state that one thread carries along the row.
  int64_t slice;
};

/// A chunk of a key head, with Q Kᵀ and K Kᵀ, which its value heads share.
template <typename T>
struct KeyProducts {
  void compute(Chunk chunk, int64_t keyHead) const {
    op.read(q, op.call.q, chunk, keyHead);
    op.read(k, op.call.k, chunk, keyHead);
    kTransposed.readTransposed(k);
    products.set(qk, q, kTransposed);
    products.set(kk, k, kTransposed);
  }

  const DeltaRuleOp<T> &op;
  BlockSupply &supply;
  BlockProducts<T> products{supply, op.largestExtent()};
  Block q = supply.take(chunkTokens, op.size.keySize),
        k = supply.take(chunkTokens, op.size.keySize),
        kTransposed = supply.take(k.columns, chunkTokens),
        qk = supply.take(chunkTokens, chunkTokens),
        kk = supply.take(chunkTokens, chunkTokens);
};

template <typename T>
void fillGates(const DeltaRuleOp<T> &op, Chunk chunk, int64_t head,
               Gates &gates) {
  const kernels::DeltaRule<Tensor> &call = op.call;
  std::fill_n(gates.kept, chunkTokens, 1.0F);
  std::fill_n(gates.strength, chunkTokens, 0.0F);
  for (int64_t i = 0; i < chunk.tokens; ++i) {
    int64_t token = chunk.first + i;
    bool starts = token == 0 || call.starts.at<int32_t>(chunk.row)[token] != 0;
    gates.kept[i] =
        starts ? 0 : std::exp(call.decay.at<float>(chunk.row, token)[head]);
    gates.strength[i] = call.strength.at<float>(chunk.row, token)[head];
  }
  float product = 1;
  for (int64_t i = 0; i < chunkTokens; ++i)
    gates.fromState[i] = product *= gates.kept[i];
}

/// Fills a record's gates, T and P.
template <typename T>
void prepareChunk(const KeyProducts<T> &keys, Chunk chunk, int64_t head) {
  ChunkRecord<T> record = keys.op.recordOf(chunk, head);
  Gates &gates = *record.gates;
  fillGates(keys.op, chunk, head, gates);
  HWY_ALIGN float decays[chunkTokens] = {}, weights[chunkTokens];
  for (int64_t i = 0; i < chunkTokens; ++i) {
    gates.advance(decays, i);
    for (Lanes at : over(chunkTokens)) {
      Vec decay = load(decays, at);
      store(decay * load(keys.qk[i], at) * splat(keys.op.scale),
            record.scores[i], at);
      store(decay * load(keys.kk[i], at) * splat(-gates.strength[i]), weights,
            at);
    }
    // Forward substitution: a row of T is a sum of those above it.
    multiply<false, float>({weights, 0}, record.inverse,
                           record.inverse.from(i, 0), 1, chunkTokens, i);
    record.inverse[i][i] = 1;
  }
  std::copy_n(decays, chunkTokens, gates.toEnd);
}

template <typename T>
void prepareChunks(const DeltaRuleOp<T> &op, Team &team) {
  op.forEachKeyChunk(
      team, [&](BlockSupply &supply, Chunk chunk, int64_t keyHead) HWY_ATTR {
        KeyProducts<T> keys{op, supply};
        keys.compute(chunk, keyHead);
        for (int64_t head = 0; head < op.size.heads; ++head)
          if (op.keyHeadOf(head) == keyHead)
            prepareChunk(keys, chunk, head);
      });
}

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_DELTARULE_INL_H
