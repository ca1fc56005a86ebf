// The delta rule's two walks along a row: of the state from the first chunk,
// and of its gradient from the last.
//
// A block carries a slice of a head's state. It holds the state transposed, so
// a warp has 16 values of all keys in its registers. The result of each product
// is then the left operand of the next, and the warps exchange nothing.

#include "backend/cuda/kernels/recurrent/DeltaRule.cuh"

namespace sprun::cuda {
namespace {

/// Nothing crosses a chunk in which a document starts, so a walk can begin at
/// any such chunk. One begins at the first in each span of this many chunks,
/// and ends where the next begins.
constexpr int spanChunks = 16;

struct ScanStage {
  KeyTile k;
  /// V, or the result's gradient.
  SliceTile values;
  ChunkRecord record;
};

struct ScanShared {
  ScanStage stages[2];
  /// There is no room for two. It arrives during a step's first products.
  KeyTile q;
};

using State = Fragment<keyColumns>;

__device__ __forceinline__ void scaleColumns(TokenPairs &x,
                                             const float *factors) {
  x.forEach([&](float &value, int group, int, int i) {
    value *= loadOwnPair(factors, group)[i];
  });
}

/// Both steps leave their results in `to`, unless it is null.
__device__ __forceinline__ void stepForward(State &state, const ScanStage &in,
                                            ScanResult *to) {
  const Gates &gates = in.record.gates;
  auto before = rounded(state);
  if (to)
    to->state.storeOwnRows(before.operand);
  TokenPairs errors = {}, written = {};
  addProduct<keyColumns>(errors, before, plain(in.k));
  forEachBeside(errors, transposed(in.values).ownRows(),
                [&](float &x, float value, int group, int, int i) {
                  x = (value - x * loadOwnPair(gates.fromState, group)[i]) *
                      loadOwnPair(gates.strength, group)[i];
                });
  addProduct<chunkTokens, Triangle::Lower>(written, rounded(errors),
                                           transposed(in.record.inverse));
  if (to)
    to->written.storeOwnRows(round(written));
  scaleColumns(written, gates.toEnd);
  state.scaleRows({gates.carried(), gates.carried()});
  addProduct<chunkTokens>(state, rounded(written), transposed(in.k));
}

__device__ __forceinline__ void stepBackward(State &grad, const ScanStage &in,
                                             const KeyTile &q, float scale,
                                             ScanResult *to) {
  const Gates &gates = in.record.gates;
  auto after = rounded(grad);
  if (to)
    to->state.storeOwnRows(after.operand);
  auto outGrad = transposed(in.values).ownRows();
  TokenPairs sums = {}, x = {};
  addProduct<keyColumns>(sums, after, plain(in.k));
  scaleColumns(sums, gates.toEnd);
  addProduct<chunkTokens, Triangle::Upper>(sums, outGrad,
                                           transposed(in.record.scores));
  addProduct<chunkTokens, Triangle::Upper>(x, rounded(sums),
                                           plain(in.record.inverse));
  if (to)
    to->written.storeOwnRows(round(x));
  x.forEach([&](float &value, int group, int, int i) {
    value *= -loadOwnPair(gates.fromState, group)[i] *
             loadOwnPair(gates.strength, group)[i];
  });
  grad.scaleRows({gates.carried(), gates.carried()});
  addProduct<chunkTokens>(grad, rounded(x), transposed(in.k));

  forEachBeside(x, outGrad,
                [&](float &value, float dout, int group, int, int i) {
                  value = dout * loadOwnPair(gates.fromState, group)[i] * scale;
                });
  awaitCopies<1>();
  addProduct<chunkTokens>(grad, rounded(x), transposed(q));
}

/// Its steps count from the row's first chunk, or from its last.
template <bool IsGradient>
struct Scan {
  __device__ HeadChunk chunkAt(int step) const {
    return {row, IsGradient ? a.chunks - 1 - step : step, head};
  }

  /// The span's first step that needs no state, or -1.
  __device__ int findBeginning(int span) const {
    int step = span * spanChunks + laneIndex();
    bool isFresh = laneIndex() < spanChunks && step < a.chunks &&
                   (step == 0 || a.recordOf(chunkAt(step)).gates.hasStart());
    auto found = static_cast<int>(__ballot_sync(allLanes, isFresh));
    return found ? span * spanChunks + __ffs(found) - 1 : -1;
  }

  __device__ __forceinline__ void fetch(ScanStage &to, int step) const {
    if (step < a.chunks) {
      HeadChunk at = chunkAt(step);
      const ChunkRecord &record = a.recordOf(at);
      a.load(to.k, a.k, at, keyHead);
      a.load(to.values, IsGradient ? a.dout : a.v, at, slice);
      copyWhole(to.record.gates, record.gates);
      copyWhole(to.record.inverse, record.inverse);
      if constexpr (IsGradient)
        copyWhole(to.record.scores, record.scores);
    }
    commitCopies();
  }

  __device__ __forceinline__ void run(int span) const {
    auto &shared = sharedAs<ScanShared>();
    int beginning = findBeginning(span);
    if (beginning < 0)
      return;
    State state = {};
    fetch(shared.stages[beginning % 2], beginning);
    for (int step = beginning; step < a.chunks; ++step) {
      HeadChunk at = chunkAt(step);
      awaitCopies<0>();
      if constexpr (IsGradient) {
        a.load(shared.q, a.q, at, keyHead);
        commitCopies();
      }
      fetch(shared.stages[(step + 1) % 2], step + 1);
      const ScanStage &in = shared.stages[step % 2];
      // The first chunk's own results are those of the walk that ends there.
      ScanResult *to = step > beginning || step == 0
                           ? &a.resultOf(at, slice, IsGradient)
                           : nullptr;
      if constexpr (IsGradient)
        stepBackward(state, in, shared.q, a.scale, to);
      else
        stepForward(state, in, to);
      if (step / spanChunks > span && in.record.gates.hasStart())
        break;
    }
    awaitCopies<0>();
  }

  const DeltaRule &a;
  int row, head, keyHead, slice;
};

/// Neither scan needs the other, so the backward pass runs both at once.
__host__ __device__ inline int scansPerHead(const DeltaRule &a) {
  return a.isBackward() ? 2 * a.slices : a.slices;
}

__global__ void __launch_bounds__(ampereThreads)
    deltaRuleScanKernel(const __grid_constant__ DeltaRule a) {
  auto block = static_cast<int>(blockIdx.x);
  int scan = block % scansPerHead(a), rest = block / scansPerHead(a);
  int head = rest % a.v.count, row = rest / a.v.count % a.rows;
  int span = rest / a.v.count / a.rows, keyHead = a.keyHeadOf(head);
  if (keyHead < 0)
    return;
  if (scan < a.slices)
    Scan<false>{a, row, head, keyHead, scan}.run(span);
  else
    Scan<true>{a, row, head, keyHead, scan - a.slices}.run(span);
}

} // namespace

void addDeltaRuleScans(const DeltaRule &a, Launcher &launcher) {
  int64_t blocks =
      divideUp(a.chunks, spanChunks) * a.rows * a.v.count * scansPerHead(a);
  size_t bytes =
      a.isBackward() ? sizeof(ScanShared) : sizeof(ScanShared::stages);
  launcher.add(deltaRuleScanKernel, {blocks, ampereThreads, bytes}, a);
}

} // namespace sprun::cuda
