// FlashMask with mma.sync for heads of up to 512. The three kernels take the
// same steps as those for narrower heads.

#include "backend/cuda/kernels/attention/Sliced.cuh"

namespace sprun::cuda {
namespace {

using namespace sliced;

/// As few as the registers allow: a block then has more tokens of its own, and
/// the others are read less often.
template <bool Drops>
constexpr int forwardSlices = Drops ? 4 : 2;
constexpr int backwardSlices = 4, backwardOwned = Part<backwardSlices>::owned;
template <int Slices>
using ForwardMemory =
    Shared<Slices, 1, KeySteps<Part<Slices>::owned, streamed>>;
using QueryGradMemory =
    Shared<backwardSlices, 2, KeySteps<backwardOwned, streamed>>;
using KeyGradMemory =
    Shared<backwardSlices, 2, QuerySteps<streamed, backwardOwned>>;
static_assert(std::max(sizeof(QueryGradMemory), sizeof(KeyGradMemory)) <=
              99 << 10);

template <bool Drops, bool Caps>
__global__ void __launch_bounds__(threads)
    slicedForwardKernel(const __grid_constant__ AmpereArguments a) {
  using Own = Part<forwardSlices<Drops>>;
  extern __shared__ __align__(panelRowBytes) std::byte ampereMemory[];
  auto &shared =
      *reinterpret_cast<ForwardMemory<forwardSlices<Drops>> *>(ampereMemory);
  auto &k = shared.first, &v = shared.second;
  shared.takeQueries(a);
  const OwnedTokens &own = shared.own;

  WalkStep step;
  auto loadNext = [&] {
    if (!shared.walker.hasNext)
      return false;
    step = shared.walker.next().step;
    k.start(a, a.k, own.row, step.start, shared.kvHead);
    return true;
  };
  bool hasNext = shared.kvHead >= 0 && loadNext();
  Operand<Own::columns> q = Own::load(a, a.q, own);
  Fragment<Own::columns> sums[1] = {};
  OnlineSoftmax softmax;
  while (hasNext) {
    commitCopies();
    awaitCopies<0>();
    v.start(a, a.v, own.row, step.start, shared.kvHead);
    commitCopies();
    if (Drops && threadIdx.x < streamed)
      shared.factors[threadIdx.x] =
          a.keyFactor(own.row, step.start + threadIdx.x);
    KeyMask<streamed> keyMask(a.maskOf(own.row), own.start + Own::top(), step);
    shared.walker.advance(a, own);
    Own::writeTerm(shared.terms[0], q, k);

    awaitCopies<0>();
    hasNext = loadNext();
    Fragment<streamed> scores[] = {Own::addTerms(shared.terms[0])};
    if constexpr (Caps)
      capScores(scores[0], a.tanhScale);
    keyMask.apply(scores);
    Floats<2> factors = softmax.update(scores[0], a.exponentScale);
    if (__any_sync(allLanes, factors[0] != 1 || factors[1] != 1))
      sums[0].scaleRows(factors);
    if constexpr (Drops)
      shared.kept(a).dropOthers(scores[0]);
    Operand<streamed> weights[] = {round(scores[0])};
    addWeightedSums(sums, weights, v, Own::firstPanel());
  }
  __syncthreads();
  Own::store(a, sums[0],
             softmax.finish(a, own.row, own.head, own.start + Own::top()),
             shared.terms[0], a.out, own);
}

template <bool Drops, bool Caps>
__global__ void __launch_bounds__(threads)
    slicedQueryGradKernel(const __grid_constant__ AmpereArguments a) {
  using Own = Part<backwardSlices>;
  extern __shared__ __align__(panelRowBytes) std::byte ampereMemory[];
  auto &shared = *reinterpret_cast<QueryGradMemory *>(ampereMemory);
  auto &k = shared.first, &v = shared.second;
  shared.takeQueries(a);
  const OwnedTokens &own = shared.own;

  WalkStep step;
  auto loadNext = [&] {
    if (!shared.walker.hasNext)
      return false;
    step = shared.walker.next().step;
    v.start(a, a.v, own.row, step.start, shared.kvHead);
    return true;
  };
  bool hasNext = shared.kvHead >= 0 && loadNext();
  Operand<Own::columns> q = Own::load(a, a.q, own),
                        dout = Own::load(a, a.dout, own);
  RowStatistics statistics(a, own.row, own.head, own.start + Own::top());
  Fragment<Own::columns> dq[1] = {};
  while (hasNext) {
    commitCopies();
    awaitCopies<0>();
    k.start(a, a.k, own.row, step.start, shared.kvHead);
    commitCopies();
    if (Drops && threadIdx.x < streamed)
      shared.factors[threadIdx.x] =
          a.keyFactor(own.row, step.start + threadIdx.x);
    KeyMask<streamed> keyMask(a.maskOf(own.row), own.start + Own::top(), step);
    shared.walker.advance(a, own);
    Own::writeTerm(shared.terms[1], dout, v);

    awaitCopies<0>();
    hasNext = loadNext();
    Own::writeTerm(shared.terms[0], q, k);

    __syncthreads();
    Fragment<streamed> scores[] = {Own::addTerms(shared.terms[0])};
    Fragment<streamed> weightGrads = Own::addTerms(shared.terms[1]);
    if constexpr (Caps)
      capScores(scores[0], a.tanhScale);
    keyMask.apply(scores);
    if constexpr (Drops)
      shared.kept(a).dropOthers(weightGrads);
    statistics.differentiate<Caps>(scores[0], weightGrads, a.exponentScale);
    Operand<streamed> scoreGrads[] = {round(scores[0])};
    addWeightedSums(dq, scoreGrads, k, Own::firstPanel());
  }
  __syncthreads();
  float scale = a.scale * a.dropout.gain;
  Own::store(a, dq[0], {scale, scale}, shared.terms[0], a.dq, own);
}

/// The keys' kernel has no registers for all of a step's scores. So each
/// slice's warp takes 8 queries, and leaves their rounded weights and scores'
/// gradients in place of a term that only it has read.
template <bool Drops, bool Caps>
__device__ __forceinline__ void
shareOwnColumns(const Attention &a, KeyGradMemory &shared, WalkStep step) {
  using Own = Part<backwardSlices>;
  static_assert(8 * backwardSlices == streamed);
  int first = 8 * Own::slice();
  Fragment<8> scores = Own::addTerms<8>(shared.terms[0], Own::slice());
  Fragment<8> grads = Own::addTerms<8>(shared.terms[1], Own::slice());
  if constexpr (Caps)
    capScores(scores, a.tanhScale);
  if (step.isPartial)
    scores.forEach([&](float &score, int, int half, int i) {
      int key = shared.own.start + Own::top() + ownRow() + 8 * half;
      uint32_t hidden =
          a.maskOf(shared.own.row).boundsOf(key).hiddenFrom(step.start);
      if (hidden >> (first + ownColumn() + i) & 1)
        score = -INFINITY;
    });
  const float *shifts = shared.shifts + first, *deltas = shared.deltas + first;
  if constexpr (Caps) {
    differentiateCappedColumns(grads, scores, a.exponentScale, shifts, deltas);
  } else {
    exponentiateColumns(scores, a.exponentScale, shifts);
    if constexpr (Drops)
      shared.kept(a, first).negateOthers(scores);
    differentiateColumns<Drops>(grads, scores, deltas);
  }
  auto pack = [](const Fragment<8> &x, int half) {
    return __uint_as_float(
        packBf16(x.values[0][2 * half], x.values[0][2 * half + 1]));
  };
  shared.terms[0].values[Own::warp()][Own::slice()][laneIndex()] = {
      pack(scores, 0), pack(scores, 1), pack(grads, 0), pack(grads, 1)};
}

__device__ __forceinline__ void gatherColumns(const KeyGradMemory &shared,
                                              Operand<streamed> &weights,
                                              Operand<streamed> &scoreGrads) {
  using Own = Part<backwardSlices>;
#pragma unroll
  for (int slice = 0; slice < backwardSlices; ++slice) {
    float4 packed =
        shared.terms[0]
            .values[Own::warp() - Own::slice() + slice][slice][laneIndex()];
    int depth = slice / 2, pair = slice % 2 * 2;
    weights.pairs[depth][pair] = __float_as_uint(packed.x);
    weights.pairs[depth][pair + 1] = __float_as_uint(packed.y);
    scoreGrads.pairs[depth][pair] = __float_as_uint(packed.z);
    scoreGrads.pairs[depth][pair + 1] = __float_as_uint(packed.w);
  }
}

template <bool Drops, bool Caps>
__global__ void __launch_bounds__(threads)
    slicedKeyGradKernel(const __grid_constant__ AmpereArguments a) {
  using Own = Part<backwardSlices>;
  extern __shared__ __align__(panelRowBytes) std::byte ampereMemory[];
  auto &shared = *reinterpret_cast<KeyGradMemory *>(ampereMemory);
  auto &q = shared.first, &dout = shared.second;
  shared.takeKeys(a);
  const OwnedTokens &own = shared.own;

  const auto &next = shared.walker.next();
  auto loadNextGradients = [&] {
    if (!shared.walker.hasNext)
      return false;
    dout.start(a, a.dout, own.row, next.step.start, next.head);
    return true;
  };
  bool hasNext = loadNextGradients();
  Operand<Own::columns> k = Own::load(a, a.k, own), v = Own::load(a, a.v, own);
  Fragment<Own::columns> dk[1] = {}, dv[1] = {};
  while (hasNext) {
    WalkStep step = next.step;
    commitCopies();
    awaitCopies<0>();
    q.start(a, a.q, own.row, step.start, next.head);
    if (int at = 4 * threadIdx.x; at < streamed) {
      int64_t query = a.paddedStart(own.row, next.head) + step.start + at;
      copyAsync(sharedAddress(shared.shifts + at), a.shifts + query, true);
      copyAsync(sharedAddress(shared.deltas + at), a.deltas + query, true);
    }
    if (Drops && threadIdx.x < streamed)
      shared.factors[threadIdx.x] =
          a.queryFactor(own.row, next.head, step.start + threadIdx.x);
    commitCopies();
    Own::writeTerm(shared.terms[1], v, dout);

    awaitCopies<0>();
    shared.walker.advance(a, own);
    Own::writeTerm(shared.terms[0], k, q);

    __syncthreads();
    shareOwnColumns<Drops, Caps>(a, shared, step);

    __syncthreads();
    Operand<streamed> weights[1], scoreGrads[1];
    gatherColumns(shared, weights[0], scoreGrads[0]);
    addWeightedSums(dv, weights, dout, Own::firstPanel());

    __syncthreads();
    hasNext = loadNextGradients();
    addWeightedSums(dk, scoreGrads, q, Own::firstPanel());
  }
  float gain = a.dropout.gain;
  Own::store(a, dk[0], {a.scale * gain, a.scale * gain}, shared.terms[0], a.dk,
             own);
  Own::store(a, dv[0], {gain, gain}, shared.terms[0], a.dv, own);
}

} // namespace

void addSlicedForward(const Attention &a, Launcher &launcher) {
  withVariant<maxHeadSize, maxHeadSize>(a, [&](auto, auto, auto drops,
                                               auto caps) {
    constexpr int slices = forwardSlices<drops()>;
    WorkOrder order = orderQueries(a, maskTile / Part<slices>::owned, launcher);
    launcher.add(slicedForwardKernel<drops(), caps()>,
                 {order.count(), threads, sizeof(ForwardMemory<slices>)},
                 {a, order});
  });
}

void addSlicedBackward(const Attention &a, Launcher &launcher) {
  constexpr int blocksPerTile = maskTile / backwardOwned;
  withVariant<maxHeadSize, maxHeadSize>(a, [&](auto, auto, auto drops,
                                               auto caps) {
    WorkOrder order = orderKeys(a, blocksPerTile, launcher);
    launcher.add(slicedKeyGradKernel<drops(), caps()>,
                 {order.count(), threads, sizeof(KeyGradMemory)}, {a, order});
    order = orderQueries(a, blocksPerTile, launcher);
    launcher.add(slicedQueryGradKernel<drops(), caps()>,
                 {order.count(), threads, sizeof(QueryGradMemory)}, {a, order});
  });
}

} // namespace sprun::cuda
