// FlashMask's backward pass with mma.sync. One kernel's blocks own queries and
// the other's own keys, so each gradient is summed in one block's registers, in
// one order. The price is that both work out the scores.

#include "backend/cuda/kernels/attention/Ampere.cuh"

namespace sprun::cuda {
namespace {

/// A block keeps its own tokens' two operands, and streams the others' past.
template <int Size, int ValueSize, int Gradients, bool Drops>
struct Backward {
  /// The gradients of heads of 256 would fill the registers, so those take two
  /// blocks.
  static constexpr int splits = Size == 256 ? 2 : 1;
  static constexpr int columns = Size / splits;
  static constexpr int parts = Size == 64 && (!Drops || Gradients == 1) ? 2 : 1;
  static constexpr int owned = ampereWarps * parts * fragmentRows;
  static constexpr int streamed = Size == 128 && Gradients == 1 ? 64 : 32;
  static constexpr int blocksPerTile = maskTile / owned * splits;

  struct Block {
    __device__ Block(int tile, int place)
        : start(tile * maskTile + place % blocksPerTile / splits * owned),
          warpStart(threadIdx.x / warpLanes * parts * fragmentRows),
          firstPanel(place % splits * columns / panelColumns) {}

    int start, warpStart, firstPanel;
  };

  /// Q and dO, and K and V; which are owned depends on the kernel.
  Tile<owned, Size> ownFirst;
  Tile<owned, ValueSize> ownSecond;
  Tile<streamed, Size> first;
  Tile<streamed, ValueSize> second;
  float shifts[streamed], deltas[streamed];
  uint32_t ownFactors[owned], factors[streamed];
  /// Here, it and what follows from it take no registers in the keys' loop.
  WorkOrder::Item item;

  __device__ KeptWeights keptIn(int part, Block block, Dropout dropout) const {
    return {dropout, ownFactors + block.warpStart + part * fragmentRows,
            factors};
  }

  template <int Columns>
  __device__ __forceinline__ void
  store(Fragment<Columns> (&sums)[parts], float scale, const Heads &to,
        WorkOrder::Item place, Block block, int length) {
#pragma unroll
    for (int part = 0; part < parts; ++part) {
      sums[part].scaleRows({scale, scale});
      storeFragment(
          sums[part], ownFirst.bytes + block.warpStart * panelRowBytes, to,
          {place.row, block.start + block.warpStart + part * fragmentRows,
           place.head, block.firstPanel * panelColumns},
          length);
    }
  }
};

template <int Size, int ValueSize, bool Drops, bool Caps>
__global__ void __launch_bounds__(ampereThreads)
    ampereQueryGradKernel(const __grid_constant__ AmpereArguments a) {
  using Shared = Backward<Size, ValueSize, 1, Drops>;
  constexpr int parts = Shared::parts, keys = Shared::streamed;
  extern __shared__ __align__(panelRowBytes) std::byte ampereMemory[];
  auto &shared = *reinterpret_cast<Shared *>(ampereMemory);
  auto &q = shared.ownFirst;
  auto &dout = shared.ownSecond;
  auto &k = shared.first;
  auto &v = shared.second;

  WorkOrder::Item item = a.order[blockIdx.x];
  RowMask mask = a.maskOf(item.row);
  int tile = mask.tiles[item.place / Shared::blocksPerTile].heavyQueries;
  typename Shared::Block block(tile, item.place);
  int top = block.start + block.warpStart, kvHead = a.kvHeadOf(item.head);
  Walk<keys> walk(mask.tiles[tile].keys);
  WalkStep step;
  auto advance = [&] {
    if (!walk.findNext([&](int left) {
          return mask.classify(block.start, Shared::owned, left, keys);
        }))
      return false;
    step = walk.take();
    return true;
  };

  float shifts[2 * parts], deltas[2 * parts];
#pragma unroll
  for (int index = 0; index < 2 * parts; ++index) {
    int64_t at =
        a.paddedStart(item.row, item.head) + top + ownRow() + 8 * index;
    shifts[index] = a.shifts[at];
    deltas[index] = a.deltas[at];
  }
  Fragment<Shared::columns> dq[parts] = {};
  bool hasNext = kvHead >= 0 && advance();
  if (hasNext) {
    q.load(a.q, item.row, block.start, item.head, a.length);
    dout.load(a.dout, item.row, block.start, item.head, a.length);
    v.load(a.v, item.row, step.start, kvHead, a.length);
    if (Drops && threadIdx.x < Shared::owned)
      shared.ownFactors[threadIdx.x] =
          a.queryFactor(item.row, item.head, block.start + threadIdx.x);
  }
  while (hasNext) {
    commitCopies();
    awaitCopies<0>();
    k.load(a.k, item.row, step.start, kvHead, a.length);
    commitCopies();
    if (Drops && threadIdx.x < keys)
      shared.factors[threadIdx.x] =
          a.keyFactor(item.row, step.start + threadIdx.x);
    KeyMask<keys> keyMask(mask, top, step);
    hasNext = advance();
    Fragment<keys> scores[parts] = {}, weightGrads[parts] = {};
    addDotProducts(weightGrads, dout, block.warpStart, v);

    awaitCopies<0>();
    if (hasNext)
      v.load(a.v, item.row, step.start, kvHead, a.length);
    addDotProducts(scores, q, block.warpStart, k);
    if constexpr (Caps)
      for (auto &part : scores)
        capScores(part, a.tanhScale);
    keyMask.apply(scores);
    Operand<keys> scoreGrads[parts];
#pragma unroll
    for (int part = 0; part < parts; ++part) {
      if constexpr (Drops)
        shared.keptIn(part, block, a.dropout).dropOthers(weightGrads[part]);
      scores[part].forEach([&](float &x, int group, int half, int i) {
        float slope = Caps ? tanhSlope(x) : 1;
        x = slope *
            fastExp2(fmaf(x, a.exponentScale, -shifts[2 * part + half])) *
            (weightGrads[part].values[group][2 * half + i] -
             deltas[2 * part + half]);
      });
      scoreGrads[part] = round(scores[part]);
    }
    addWeightedSums(dq, scoreGrads, k, block.firstPanel);
  }
  shared.store(dq, a.scale * a.dropout.gain, a.dq, item, block, a.length);
}

/// Its scores are transposed, so that they are the left operand as they lie.
template <int Size, int ValueSize, bool Drops, bool Caps>
__global__ void __launch_bounds__(ampereThreads)
    ampereKeyGradKernel(const __grid_constant__ AmpereArguments a) {
  using Shared = Backward<Size, ValueSize, 2, Drops>;
  constexpr int parts = Shared::parts, queries = Shared::streamed;
  extern __shared__ __align__(panelRowBytes) std::byte ampereMemory[];
  auto &shared = *reinterpret_cast<Shared *>(ampereMemory);
  auto &k = shared.ownFirst;
  auto &v = shared.ownSecond;
  auto &q = shared.first;
  auto &dout = shared.second;

  if (threadIdx.x == 0)
    shared.item = a.order[blockIdx.x];
  __syncthreads();
  const WorkOrder::Item &item = shared.item;
  int tile =
      a.maskOf(item.row).tiles[item.place / Shared::blocksPerTile].heavyKeys;
  typename Shared::Block block(tile, item.place);
  HeadGroup group(a, item.head);
  Walk<queries> walk(a.maskOf(item.row).tiles[tile].queries);
  WalkStep step;
  int head = group.last;
  auto loadNextGradients = [&] {
    if (head != group.last) {
      head = group.after(a, head);
    } else if (walk.findNext([&](int top) {
                 return a.maskOf(item.row).classify(top, queries, block.start,
                                                    Shared::owned);
               })) {
      step = walk.take();
      head = group.first;
    } else {
      return false;
    }
    dout.load(a.dout, item.row, step.start, head, a.length);
    return true;
  };

  Fragment<Shared::columns> dk[parts] = {};
  Fragment<ValueSize / Shared::splits> dv[parts] = {};
  bool hasNext = head >= 0 && loadNextGradients();
  if (hasNext) {
    k.load(a.k, item.row, block.start, item.head, a.length);
    v.load(a.v, item.row, block.start, item.head, a.length);
    if (Drops && threadIdx.x < Shared::owned)
      shared.ownFactors[threadIdx.x] =
          a.keyFactor(item.row, block.start + threadIdx.x);
  }
  while (hasNext) {
    commitCopies();
    awaitCopies<0>();
    q.load(a.q, item.row, step.start, head, a.length);
    if (int at = 4 * threadIdx.x; at < queries) {
      int64_t query = a.paddedStart(item.row, head) + step.start + at;
      copyAsync(sharedAddress(shared.shifts + at), a.shifts + query, true);
      copyAsync(sharedAddress(shared.deltas + at), a.deltas + query, true);
    }
    if (Drops && threadIdx.x < queries)
      shared.factors[threadIdx.x] =
          a.queryFactor(item.row, head, step.start + threadIdx.x);
    commitCopies();
    Fragment<queries> scores[parts] = {}, weightGrads[parts] = {};
    addDotProducts(weightGrads, v, block.warpStart, dout);

    awaitCopies<0>();
    addDotProducts(scores, k, block.warpStart, q);
    Operand<queries> weights[parts], scoreGrads[parts];
#pragma unroll
    for (int part = 0; part < parts; ++part) {
      int key = block.start + block.warpStart + part * fragmentRows + ownRow();
      if constexpr (Caps)
        capScores(scores[part], a.tanhScale);
      if (step.isPartial)
        hideQueries(scores[part], [&](int half, int band) {
          return a.maskOf(item.row)
              .boundsOf(key + 8 * half)
              .hiddenFrom(step.start + 32 * band);
        });
      if constexpr (Caps) {
        differentiateCappedColumns(weightGrads[part], scores[part],
                                   a.exponentScale, shared.shifts,
                                   shared.deltas);
      } else {
        exponentiateColumns(scores[part], a.exponentScale, shared.shifts);
        if constexpr (Drops)
          shared.keptIn(part, block, a.dropout).negateOthers(scores[part]);
        differentiateColumns<Drops>(weightGrads[part], scores[part],
                                    shared.deltas);
      }
      weights[part] = round(scores[part]);
      scoreGrads[part] = round(weightGrads[part]);
    }
    addWeightedSums(dv, weights, dout, block.firstPanel);

    __syncthreads();
    hasNext = loadNextGradients();
    addWeightedSums(dk, scoreGrads, q, block.firstPanel);
  }
  shared.store(dk, a.scale * a.dropout.gain, a.dk, item, block, a.length);
  shared.store(dv, Drops ? a.dropout.gain : 1, a.dv, item, block, a.length);
}

template <int Size, int ValueSize, bool Drops, bool Caps>
void addKernels(const Attention &a, Launcher &launcher) {
  using Queries = Backward<Size, ValueSize, 1, Drops>;
  using Keys = Backward<Size, ValueSize, 2, Drops>;
  WorkOrder order = orderKeys(a, Keys::blocksPerTile, launcher);
  launcher.add(ampereKeyGradKernel<Size, ValueSize, Drops, Caps>,
               {order.count(), ampereThreads, sizeof(Keys)}, {a, order});
  order = orderQueries(a, Queries::blocksPerTile, launcher);
  launcher.add(ampereQueryGradKernel<Size, ValueSize, Drops, Caps>,
               {order.count(), ampereThreads, sizeof(Queries)}, {a, order});
}

} // namespace

void addAmpereBackward(const Attention &a, Launcher &launcher) {
  withVariant<64, 256>(
      a, [&](auto size, auto valueSize, auto drops, auto caps) {
        addKernels<size(), valueSize(), drops(), caps()>(a, launcher);
      });
}

} // namespace sprun::cuda
