// The delta rule's gradients, from what the scans have left. One kernel has the
// terms from pairs of a chunk's tokens, and the next adds those through the
// states.
//
// A token's decay is a factor of each path from before it to it or beyond, so
// its gradient is their sum. No term cancels another, so the gradient is as
// exact where the decay is strong.

#include "backend/cuda/kernels/recurrent/DeltaRule.cuh"

namespace sprun::cuda {
namespace {

/// The view of a matrix of ones below the diagonal, for Triangle::Lower.
struct EarlierTokens {
  __device__ __forceinline__ Square operator()(int row, int column) const {
    uint32_t ones = packBf16(1, 1);
    if (column < row)
      return {ones, ones, ones, ones};
    uint32_t diagonal = packBf16(ownColumn() < ownRow() ? 1 : 0,
                                 ownColumn() + 1 < ownRow() ? 1 : 0);
    return {diagonal, ones, 0, diagonal};
  }
};

/// For each token, sums the warp's paths [i][j] with j < token <= i.
__device__ __forceinline__ void sumCrossingPaths(const TokenPairs &paths,
                                                 float *sums) {
  TokenPairs fromEarlier = {};
  addProduct<chunkTokens, Triangle::Lower>(fromEarlier, rounded(paths),
                                           EarlierTokens());
  int row = warpTop() + ownRow();
#pragma unroll
  for (int index = 0; index < chunkTokens / 4; ++index) {
    int token = index / 2 * 8 + ownColumn() + index % 2;
    const float *own = fromEarlier.values[index / 2] + index % 2;
    float sum = (row >= token ? own[0] : 0) + (row + 8 >= token ? own[2] : 0);
#pragma unroll
    for (int distance = 4; distance < warpLanes; distance *= 2)
      sum += __shfl_xor_sync(allLanes, sum, distance);
    if (ownRow() == 0)
      sums[token] = sum;
  }
}

/// Sums the lanes' parts of each of the warp's rows into a list.
__device__ __forceinline__ void storeRowSums(const Floats<2> &parts,
                                             float *list) {
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    float sum = reduceLanes<4>(parts[half]);
    if (ownColumn() == 0)
      list[warpTop() + ownRow() + 8 * half] = sum;
  }
}

/// Whether this thread's index is that of a token of the chunk.
__device__ inline bool hasOwnToken(const DeltaRule &a, HeadChunk at) {
  return static_cast<int>(threadIdx.x) <
         min(chunkTokens, a.length - at.first());
}
__device__ inline float &ownScalar(const HeadScalars &scalars, HeadChunk at) {
  return scalars.at(at.row, at.first() + static_cast<int>(threadIdx.x),
                    at.head);
}

struct PairGradShared {
  KeyTile q, k;
  SliceTile v, dout;
  Packed<chunkTokens> u, x;
  Gates gates;
  float ddecay[ampereWarps][chunkTokens], dstrength[chunkTokens];
};

/// Writes dv, the first terms of ddecay and dstrength, and into the record the
/// gradients of Q Kᵀ and K Kᵀ.
__global__ void __launch_bounds__(ampereThreads)
    deltaRulePairGradKernel(const __grid_constant__ DeltaRule a) {
  auto &shared = sharedAs<PairGradShared>();
  HeadChunk at = a.ownChunk(a.v);
  int keyHead = a.keyHeadOf(at.head);
  if (keyHead < 0) {
    for (int slice = 0; slice < a.slices; ++slice)
      a.store(Fragment<sliceColumns>{}, shared.v, a.dv, at, slice);
    if (hasOwnToken(a, at))
      ownScalar(a.ddecay, at) = ownScalar(a.dstrength, at) = 0;
    return;
  }
  ChunkRecord &record = a.recordOf(at);
  a.load(shared.q, a.q, at, keyHead);
  a.load(shared.k, a.k, at, keyHead);
  copyWhole(shared.gates, record.gates);

  TokenPairs read = {}, erased = {};
  Floats<2> dstrength = {}, strength = {};
  for (int slice = 0; slice < a.slices; ++slice) {
    __syncthreads();
    a.load(shared.v, a.v, at, slice);
    a.load(shared.dout, a.dout, at, slice);
    copyWhole(shared.u, a.resultOf(at, slice).written);
    copyWhole(shared.x, a.resultOf(at, slice, true).written);
    commitCopies();
    awaitCopies<0>();
    auto x = transposed(shared.x).ownRows();
    addProduct<sliceColumns>(read, plain(shared.dout).ownRows(),
                             transposed(shared.u));
    addProduct<sliceColumns>(erased, x, transposed(shared.u));
    Fragment<sliceColumns> dv = {};
    forEachBeside(dv, x,
                  [](float &to, float from, int, int, int) { to = from; });
    forEachBeside(dv, plain(shared.v).ownRows(),
                  [&](float own, float value, int, int half, int) {
                    dstrength[half] += own * value;
                  });
    strength = loadOwnRows(shared.gates.strength);
    dv.scaleRows(strength);
    a.store(dv, shared.v, a.dv, at, slice);
  }

  TokenPairs paths = {}, kk = {};
  addProduct<keyColumns>(paths, plain(shared.q).ownRows(), plain(shared.k));
  addProduct<keyColumns>(kk, plain(shared.k).ownRows(), plain(shared.k));
  shared.gates.forEachPair(
      paths, [&](float &path, float decay, int group, int half, int i) {
        float &dqk = read.values[group][2 * half + i];
        float &dkk = erased.values[group][2 * half + i];
        float overlap = kk.values[group][2 * half + i];
        dqk *= decay * a.scale;
        dkk *= isOwnPair(group, half, i) ? 0 : -decay;
        dstrength[half] += dkk * overlap;
        dkk *= strength[half];
        path = path * dqk + overlap * dkk;
      });
  record.scores.storeOwnRows(round(read));
  record.inverse.storeOwnRows(round(erased));
  sumCrossingPaths(paths, shared.ddecay[threadIdx.x / warpLanes]);
  storeRowSums(dstrength, shared.dstrength);
  __syncthreads();
  if (hasOwnToken(a, at)) {
    float sum = 0;
    for (const auto &ofWarp : shared.ddecay)
      sum += ofWarp[threadIdx.x];
    ownScalar(a.ddecay, at) = sum;
    ownScalar(a.dstrength, at) = shared.dstrength[threadIdx.x];
  }
}

/// For one slice of the keys, and one of the values.
struct KeyGradShared {
  SliceTile q, k, dout;
  Packed<chunkTokens> u, x;
  Packed<sliceColumns> state, stateGrad;
  ChunkRecord record;
  /// The paths from the state before the chunk to a token, from a token to the
  /// state after it, and each warp's part of those between the two states.
  float pathsIn[chunkTokens], pathsOut[chunkTokens], pathsThrough[ampereWarps];
  float dstrength[chunkTokens];
};

using KeySlice = Fragment<sliceColumns>;

/// Adds the rows of `left` `state`, times `factors`, to `sums`. Adds their dot
/// products with those of `primal` to `along`.
template <typename Left>
__device__ __forceinline__ void
addStateTerm(KeySlice &sums, const Floats<2> &factors, const Left &left,
             const Packed<sliceColumns> &state, const SliceTile &primal,
             Floats<2> &along) {
  KeySlice term = {};
  addProduct<sliceColumns>(term, left, transposed(state));
  forEachBeside(term, plain(primal).ownRows(),
                [&](float x, float beside, int group, int half, int i) {
                  along[half] += x * beside;
                  sums.values[group][2 * half + i] += x * factors[half];
                });
}

/// This thread's part of the sum of the elements' products.
__device__ inline float dotStates(const Packed<sliceColumns> &a,
                                  const Packed<sliceColumns> &b) {
  float sum = 0;
#pragma unroll 1
  for (int at = 8 * static_cast<int>(threadIdx.x);
       at < sliceColumns * sliceColumns; at += 8 * ampereThreads) {
    Floats<8> x = load<8>(reinterpret_cast<const Bf16 *>(&a) + at);
    Floats<8> y = load<8>(reinterpret_cast<const Bf16 *>(&b) + at);
    for (int i = 0; i < 8; ++i)
      sum += x[i] * y[i];
  }
  return sum;
}

/// The terms of one value head through its states. It fetches the record too.
__device__ __forceinline__ void addStateTerms(const DeltaRule &a, HeadChunk at,
                                              int keySlice,
                                              KeyGradShared &shared,
                                              KeySlice &dq, KeySlice &dk) {
  const Gates &gates = shared.record.gates;
  Floats<2> read = {}, erased = {}, written = {};
  float through = 0;
  copyWhole(shared.record, a.recordOf(at));
  for (int slice = 0; slice < a.slices; ++slice) {
    const ScanResult &forward = a.resultOf(at, slice);
    const ScanResult &backward = a.resultOf(at, slice, true);
    if (slice > 0)
      __syncthreads();
    a.load(shared.dout, a.dout, at, slice);
    copyWhole(shared.u, forward.written);
    copyWhole(shared.x, backward.written);
    copyWhole(shared.state, forward.state.panel(keySlice));
    copyWhole(shared.stateGrad, backward.state.panel(keySlice));
    commitCopies();
    awaitCopies<0>();
    addStateTerm(dq, loadOwnRows(gates.fromState, a.scale),
                 plain(shared.dout).ownRows(), shared.state, shared.q, read);
    Floats<2> factors = loadOwnRows(gates.fromState, -1);
    for (int half = 0; half < 2; ++half)
      factors[half] *= loadOwnRows(gates.strength)[half];
    addStateTerm(dk, factors, transposed(shared.x).ownRows(), shared.state,
                 shared.k, erased);
    addStateTerm(dk, loadOwnRows(gates.toEnd), transposed(shared.u).ownRows(),
                 shared.stateGrad, shared.k, written);
    through += dotStates(shared.state, shared.stateGrad);
  }
  for (int half = 0; half < 2; ++half) {
    float fromState = loadOwnRows(gates.fromState)[half];
    erased[half] *= -fromState;
    read[half] = read[half] * fromState * a.scale +
                 erased[half] * loadOwnRows(gates.strength)[half];
    written[half] *= loadOwnRows(gates.toEnd)[half];
  }
  storeRowSums(read, shared.pathsIn);
  storeRowSums(written, shared.pathsOut);
  storeRowSums(erased, shared.dstrength);
  through = reduceLanes(through) * gates.carried();
  if (laneIndex() == 0)
    shared.pathsThrough[threadIdx.x / warpLanes] = through;
}

__device__ inline void finishScalars(const DeltaRule &a, HeadChunk at,
                                     const KeyGradShared &shared) {
  if (!hasOwnToken(a, at))
    return;
  float sum = 0;
  for (float part : shared.pathsThrough)
    sum += part;
#pragma unroll 8
  for (unsigned token = 0; token < chunkTokens; ++token)
    sum += (token < threadIdx.x ? shared.pathsOut : shared.pathsIn)[token];
  ownScalar(a.ddecay, at) += sum;
  ownScalar(a.dstrength, at) += shared.dstrength[threadIdx.x];
}

/// A block has a chunk of a key head. The registers have room for one slice of
/// dq and dk, over which it sums the value heads in order.
__global__ void __launch_bounds__(ampereThreads)
    deltaRuleKeyGradKernel(const __grid_constant__ DeltaRule a) {
  auto &shared = sharedAs<KeyGradShared>();
  const auto &dqk = shared.record.scores, &dkk = shared.record.inverse;
  HeadChunk own = a.ownChunk(a.k);
  for (int keySlice = 0; keySlice * sliceColumns < a.k.size; ++keySlice) {
    a.load(shared.q, a.q, own, keySlice);
    a.load(shared.k, a.k, own, keySlice);
    commitCopies();
    KeySlice dq = {}, dk = {};
    for (int head = 0; head < a.v.count; ++head) {
      if (a.keyHeads[head] != own.head)
        continue;
      HeadChunk at{own.row, own.index, head};
      addStateTerms(a, at, keySlice, shared, dq, dk);
      auto q = transposed(shared.q), k = transposed(shared.k);
      addProduct<chunkTokens>(dq, plain(dqk).ownRows(), k);
      addProduct<chunkTokens>(dk, transposed(dqk).ownRows(), q);
      addProduct<chunkTokens>(dk, plain(dkk).ownRows(), k);
      addProduct<chunkTokens>(dk, transposed(dkk).ownRows(), k);
      __syncthreads();
      finishScalars(a, at, shared);
    }
    a.store(dq, shared.dout, a.dq, own, keySlice);
    a.store(dk, shared.dout, a.dk, own, keySlice);
    // For an unused key head, nothing has waited for the copies yet.
    awaitCopies<0>();
  }
}

} // namespace

void addDeltaRuleGradients(const DeltaRule &a, Launcher &launcher) {
  launcher.add(deltaRulePairGradKernel, a.gridFor(a.v, sizeof(PairGradShared)),
               a);
  launcher.add(deltaRuleKeyGradKernel, a.gridFor(a.k, sizeof(KeyGradShared)),
               a);
}

} // namespace sprun::cuda
