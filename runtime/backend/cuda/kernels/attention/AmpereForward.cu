// FlashMask's forward pass with mma.sync. A block takes a tile of queries. V
// arrives while it works out the scores, and the next K while it uses V.

#include "backend/cuda/kernels/attention/Ampere.cuh"

namespace sprun::cuda {
namespace {

template <int Size, int ValueSize>
struct Forward {
  /// A warp's fragments. Two halve the reads of K and V, where they fit.
  static constexpr int parts = ValueSize <= 128 ? 2 : 1;
  static constexpr int queries = ampereWarps * parts * fragmentRows;
  /// As many as leave the scores room in the registers.
  static constexpr int keys = ValueSize == 128 ? 32 : 64;
  static constexpr int blocksPerTile = maskTile / queries;

  Tile<queries, Size> q;
  Tile<keys, Size> k;
  Tile<keys, ValueSize> v;
  /// Here, they and what follows from them take no registers in the loop.
  int row, head, kvHead, top;
  uint32_t queryFactors[queries], keyFactors[keys];
};

template <int Size, int ValueSize, bool Drops, bool Caps>
__global__ void __launch_bounds__(ampereThreads)
    ampereForwardKernel(const __grid_constant__ AmpereArguments a) {
  using Shared = Forward<Size, ValueSize>;
  constexpr int parts = Shared::parts, keys = Shared::keys;
  extern __shared__ __align__(panelRowBytes) std::byte ampereMemory[];
  auto &shared = *reinterpret_cast<Shared *>(ampereMemory);

  if (threadIdx.x == 0) {
    auto [row, head, place] = a.order[blockIdx.x];
    int tile = a.maskOf(row).tiles[place / Shared::blocksPerTile].heavyQueries;
    shared.row = row;
    shared.head = head;
    shared.kvHead = a.kvHeadOf(head);
    shared.top =
        tile * maskTile + place % Shared::blocksPerTile * Shared::queries;
  }
  __syncthreads();
  const int &row = shared.row, &top = shared.top, &kvHead = shared.kvHead;
  int warpTop = threadIdx.x / warpLanes * parts * fragmentRows;
  Walk<keys> walk(a.maskOf(row).tiles[top / maskTile].keys);
  WalkStep step;
  auto advance = [&] {
    if (!walk.findNext([&](int left) {
          return a.maskOf(row).classify(top, Shared::queries, left, keys);
        }))
      return false;
    step = walk.take();
    return true;
  };

  Fragment<ValueSize> sums[parts] = {};
  OnlineSoftmax softmax[parts];
  bool hasNext = kvHead >= 0 && advance();
  if (hasNext) {
    shared.q.load(a.q, row, top, shared.head, a.length);
    shared.k.load(a.k, row, step.start, kvHead, a.length);
    if (Drops && threadIdx.x < Shared::queries)
      shared.queryFactors[threadIdx.x] =
          a.queryFactor(row, shared.head, top + threadIdx.x);
  }
  while (hasNext) {
    commitCopies();
    awaitCopies<0>();
    shared.v.load(a.v, row, step.start, kvHead, a.length);
    commitCopies();
    if (Drops && threadIdx.x < keys)
      shared.keyFactors[threadIdx.x] =
          a.keyFactor(row, step.start + threadIdx.x);
    // These come first, while the scores' registers are free.
    KeyMask<keys> keyMask(a.maskOf(row), top + warpTop, step);
    hasNext = advance();
    Fragment<keys> scores[parts] = {};
    addDotProducts(scores, shared.q, warpTop, shared.k);

    awaitCopies<0>();
    if (hasNext)
      shared.k.load(a.k, row, step.start, kvHead, a.length);
    if constexpr (Caps)
      for (auto &part : scores)
        capScores(part, a.tanhScale);
    keyMask.apply(scores);
    Operand<keys> weights[parts];
#pragma unroll
    for (int part = 0; part < parts; ++part) {
      Floats<2> factors = softmax[part].update(scores[part], a.exponentScale);
      // After the first few blocks, a row's maximum seldom changes.
      if (__any_sync(allLanes, factors[0] != 1 || factors[1] != 1))
        sums[part].scaleRows(factors);
      if constexpr (Drops)
        KeptWeights(a.dropout,
                    shared.queryFactors + warpTop + part * fragmentRows,
                    shared.keyFactors)
            .dropOthers(scores[part]);
      weights[part] = round(scores[part]);
    }
    addWeightedSums(sums, weights, shared.v);
  }

#pragma unroll
  for (int part = 0; part < parts; ++part) {
    int first = top + warpTop + part * fragmentRows;
    sums[part].scaleRows(softmax[part].finish(a, row, shared.head, first));
    storeFragment(sums[part], shared.q.bytes + warpTop * panelRowBytes, a.out,
                  {row, first, shared.head, 0}, a.length);
  }
}

} // namespace

void addAmpereForward(const Attention &a, Launcher &launcher) {
  withVariant<64, 256>(a, [&](auto size, auto valueSize, auto drops,
                              auto caps) {
    using Shared = Forward<size(), valueSize()>;
    WorkOrder order = orderQueries(a, Shared::blocksPerTile, launcher);
    launcher.add(ampereForwardKernel<size(), valueSize(), drops(), caps()>,
                 {order.count(), ampereThreads, sizeof(Shared)}, {a, order});
  });
}

} // namespace sprun::cuda
