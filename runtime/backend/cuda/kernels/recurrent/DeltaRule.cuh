// A call of the gated delta rule as its kernels see it. The notation is that of
// backend/cpu/DeltaRule-inl.h.
//
// Only the scans go from chunk to chunk. What they need is computed before them
// and the rest after them, by a block for each chunk of each head.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_RECURRENT_DELTARULE_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_RECURRENT_DELTARULE_CUH

#include "backend/cuda/kernels/recurrent/Squares.cuh"
#include "schema/kernels/Recurrent.h"

namespace sprun::cuda {

constexpr int keyColumns = maxGpuStateSize;
/// A slice of a head has this many columns.
constexpr int sliceColumns = panelColumns;

using KeyTile = Tile<chunkTokens, keyColumns>;
using SliceTile = Tile<chunkTokens, sliceColumns>;
using TokenPairs = Fragment<chunkTokens>;

/// Tokens past the row's end keep the state and write nothing.
struct alignas(16) Gates {
  __device__ float carried() const { return fromState[chunkTokens - 1]; }
  __device__ bool hasStart() const { return start[chunkTokens - 1] >= 0; }

  /// Calls body(value, D[i][j], group, half, i) for a warp's rows of pairs.
  template <typename Body>
  __device__ __forceinline__ void forEachPair(TokenPairs &x, Body body) const {
    int top = warpTop() + ownRow();
    Floats<2> own = loadOwnRows(logs);
    int first[2] = {start[top], start[top + 8]};
    x.forEach([&](float &value, int group, int half, int i) {
      int column = 8 * group + ownColumn() + i;
      float decay = fastExp2(own[half] - loadOwnPair(logs, group)[i]);
      body(value, column >= first[half] && column <= top + 8 * half ? decay : 0,
           group, half, i);
    });
  }

  /// The sum of log₂ of the decays, from the token's `start` on.
  float logs[chunkTokens];
  /// Where the token's document starts in the chunk, or -1.
  int start[chunkTokens];
  float strength[chunkTokens], fromState[chunkTokens], toEnd[chunkTokens];
};

/// Whether an element of a warp's TokenPairs is on the diagonal.
__device__ inline bool isOwnPair(int group, int half, int i) {
  return 8 * group + ownColumn() + i == warpTop() + ownRow() + 8 * half;
}

/// What one scan leaves for a chunk and a slice, with values as rows.
struct ScanResult {
  /// U, or X.
  Packed<chunkTokens> written;
  /// The state before the chunk, or the gradient of the one after it.
  Packed<keyColumns> state;
};

/// The start of a chunk's record. The forward pass has no `scores`.
struct ChunkRecord {
  Gates gates;
  /// Tᵀ and P. After the scans, the gradients of K Kᵀ and of Q Kᵀ.
  Packed<chunkTokens> inverse, scores;
};

/// [rows, tokens, heads] of f32.
struct HeadScalars {
  HeadScalars() = default;
  explicit HeadScalars(const Tensor &tensor)
      : data(tensor.at<float>()), rowStride(tensor.strides[0]),
        tokenStride(tensor.strides[1]) {}

  __device__ float &at(int row, int token, int head) const {
    return data[row * rowStride + token * tokenStride + head];
  }

  float *data = nullptr;
  int64_t rowStride = 0, tokenStride = 0;
};

struct HeadChunk {
  __device__ int first() const { return index * chunkTokens; }

  int row, index, head;
};

struct DeltaRule {
  explicit DeltaRule(const kernels::DeltaRule<Tensor> &call);
  explicit DeltaRule(const kernels::DeltaRuleGrad<Tensor> &call);

  __host__ __device__ bool isBackward() const { return dout.data != nullptr; }

  /// -1 for a padding head.
  __device__ int keyHeadOf(int head) const {
    return keyHeads[head] < k.count ? max(keyHeads[head], -1) : -1;
  }

  /// A block for each chunk of each head of `heads`.
  Grid gridFor(const Heads &heads, size_t sharedBytes) const {
    return {int64_t{rows} * chunks * heads.count, ampereThreads, sharedBytes};
  }
  __device__ HeadChunk ownChunk(const Heads &heads) const {
    auto block = static_cast<int>(blockIdx.x);
    return {block / heads.count / chunks, block / heads.count % chunks,
            block % heads.count};
  }

  __device__ ChunkRecord &recordOf(HeadChunk at) const {
    int64_t index = (int64_t{at.row} * v.count + at.head) * chunks + at.index;
    return *reinterpret_cast<ChunkRecord *>(workspace + index * recordWords);
  }
  /// They follow the part of the record that this pass has.
  __device__ ScanResult &resultOf(HeadChunk at, int slice,
                                  bool isGradient = false) const {
    auto *first = reinterpret_cast<ScanResult *>(&recordOf(at).scores +
                                                 (isBackward() ? 1 : 0));
    return first[isGradient ? slices + slice : slice];
  }

  __device__ void load(KeyTile &to, const Heads &from, HeadChunk at,
                       int keyHead) const {
    to.load(from, at.row, at.first(), keyHead, length);
  }
  __device__ void load(SliceTile &to, Heads from, HeadChunk at,
                       int slice) const {
    from.data += at.head * from.size + slice * sliceColumns;
    from.size -= slice * sliceColumns;
    to.load(from, at.row, at.first(), 0, length);
  }

  /// Writes a warp's rows by way of its own rows of `staging`.
  __device__ __forceinline__ void store(const Fragment<sliceColumns> &x,
                                        SliceTile &staging, const Heads &to,
                                        HeadChunk at, int slice) const {
    storeFragment(
        x, staging.bytes + warpTop() * panelRowBytes, to,
        {at.row, at.first() + warpTop(), at.head, slice * sliceColumns},
        length);
  }

  Heads q, k, v, out, dout, dq, dk, dv;
  HeadScalars decay, strength, ddecay, dstrength;
  const int32_t *keyHeads, *starts;
  float *workspace;
  int64_t recordWords;
  int rows, length, chunks, slices;
  float scale;
};

template <typename Layout>
__device__ Layout &sharedAs() {
  // What Ada, which has the least, allows a block.
  static_assert(sizeof(Layout) <= 99 << 10);
  extern __shared__ __align__(128) std::byte recurrentShared[];
  return *reinterpret_cast<Layout *>(recurrentShared);
}

/// A warp's rows of P.
__device__ __forceinline__ TokenPairs computeScores(const KeyTile &q,
                                                    const KeyTile &k,
                                                    const Gates &gates,
                                                    float scale) {
  TokenPairs scores = {};
  addProduct<keyColumns>(scores, plain(q).ownRows(), plain(k));
  gates.forEachPair(scores, [&](float &x, float decay, int, int, int) {
    x *= decay * scale;
  });
  return scores;
}

void addDeltaRuleScans(const DeltaRule &a, Launcher &launcher);
void addDeltaRuleGradients(const DeltaRule &a, Launcher &launcher);

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_RECURRENT_DELTARULE_CUH
