// Heads of 512 are too wide for one warp's registers, so several warps take a
// slice of the columns each. Their dot products are then terms of the scores,
// which they add up through shared memory. So no product is repeated for a
// slice. A block's own tokens stay in registers, which leaves its shared memory
// within the 99 KiB of the smallest GPUs.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_SLICED_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_SLICED_CUH

#include "backend/cuda/kernels/attention/Ampere.cuh"

namespace sprun::cuda::sliced {

constexpr int warps = 8, threads = warps * warpLanes;
/// The tokens that a block meets in one step.
constexpr int streamed = 32;

struct StreamedTile : Tile<streamed, maxHeadSize> {
  __device__ __forceinline__ void start(const Attention &a, const Heads &from,
                                        int row, int token, int head) {
    load<threads>(from, row, token, head, a.length);
  }
};

/// A fragment from each warp.
struct alignas(panelRowBytes) Terms {
  float4 values[warps][streamed / 8][warpLanes];
};

/// A warp's part of its block's tokens: 16 of them, and one of `Slices` slices.
template <int Slices>
struct Part {
  static constexpr int columns = maxHeadSize / Slices;
  static constexpr int owned = warps / Slices * fragmentRows;

  static __device__ int warp() { return threadIdx.x / warpLanes; }
  static __device__ int slice() { return warp() % Slices; }
  static __device__ int top() { return warp() / Slices * fragmentRows; }
  static __device__ int firstPanel() {
    return slice() * (columns / panelColumns);
  }

  /// What is past the row, or past the head's size, becomes zeros.
  static __device__ __forceinline__ Operand<columns>
  load(const Attention &a, const Heads &from, const OwnedTokens &own) {
    int token = own.start + top() + ownRow(),
        column = firstPanel() * panelColumns + ownColumn();
    const Bf16 *first = from.at(own.row, token, own.head) + column;
    Operand<columns> x;
#pragma unroll
    for (int pair = 0; pair < columns / 4; ++pair) {
      int down = pair % 2 * 8, across = pair / 2 * 8;
      x.pairs[pair / 4][pair % 4] =
          token + down < a.length && column + across < from.size
              ? *reinterpret_cast<const uint32_t *>(
                    first + down * from.tokenStride + across)
              : 0;
    }
    return x;
  }

  /// Writes this warp's term of own × otherᵀ.
  static __device__ __forceinline__ void writeTerm(Terms &terms,
                                                   const Operand<columns> &own,
                                                   const StreamedTile &other) {
    int lane = laneIndex();
    uint32_t origin = sharedAddress(&other) + firstPanel() * other.panelBytes +
                      swizzle(lane % 8 + lane / 16 * 8, lane / 8 % 2);
    Fragment<streamed> term{};
#pragma unroll
    for (int depth = 0; depth < columns; depth += 16) {
#pragma unroll
      for (int token = 0; token < streamed; token += 16) {
        uint32_t right[4];
        loadMatrices(right, other.move(origin, token, depth));
        multiplyAdd(term.values + token / 8, own.pairs[depth / 16], right);
      }
    }
#pragma unroll
    for (int group = 0; group < term.groups; ++group) {
      const float (&x)[4] = term.values[group];
      terms.values[warp()][group][lane] = {x[0], x[1], x[2], x[3]};
    }
  }

  /// Adds up `Columns` columns, from group `first` on. Every slice's warp adds
  /// in the same order, and so gets the same bits.
  template <int Columns = streamed>
  static __device__ __forceinline__ Fragment<Columns>
  addTerms(const Terms &terms, int first = 0) {
    Fragment<Columns> sum;
#pragma unroll
    for (int group = 0; group < sum.groups; ++group) {
#pragma unroll
      for (int other = 0; other < Slices; ++other) {
        float4 term =
            terms.values[warp() - slice() + other][first + group][laneIndex()];
        const float parts[] = {term.x, term.y, term.z, term.w};
#pragma unroll
        for (int i = 0; i < 4; ++i)
          sum.values[group][i] =
              other == 0 ? parts[i] : sum.values[group][i] + parts[i];
      }
    }
    return sum;
  }

  /// No warp may still be reading `staging`.
  static __device__ __forceinline__ void
  store(const Attention &a, Fragment<columns> &sums, Floats<2> factors,
        Terms &staging, const Heads &to, const OwnedTokens &own) {
    sums.scaleRows(factors);
    storeFragment(
        sums, reinterpret_cast<std::byte *>(staging.values[warp()]), to,
        {own.row, own.start + top(), own.head, firstPanel() * panelColumns},
        a.length);
  }
};

/// The first warp walks the mask for all. Its state is in shared memory, where
/// it takes no registers. Barriers must part its steps from the others' reads.
template <typename Steps>
struct Walker {
  __device__ void begin(const Attention &a, const OwnedTokens &own) {
    if (threadIdx.x < warpLanes)
      lanes[threadIdx.x] = Steps(a, own);
    advance(a, own);
    __syncthreads();
  }

  __device__ __forceinline__ void advance(const Attention &a,
                                          const OwnedTokens &own) {
    if (threadIdx.x >= warpLanes)
      return;
    bool isFound = lanes[threadIdx.x].advance(a, own);
    if (threadIdx.x == 0)
      hasNext = isFound;
  }

  __device__ const Steps &next() const { return lanes[0]; }

  Steps lanes[warpLanes];
  bool hasNext;
};

/// `Products` is the number of dot products in a step.
template <int Slices, int Products, typename Steps>
struct Shared {
  /// K and V, or Q and dO.
  StreamedTile first, second;
  Terms terms[Products];
  float shifts[streamed], deltas[streamed];
  uint32_t ownFactors[Part<Slices>::owned], factors[streamed];
  /// Here, they take no registers in the loop.
  OwnedTokens own;
  int kvHead;
  Walker<Steps> walker;

  __device__ KeptWeights kept(const Attention &a, int firstColumn = 0) const {
    return {a.dropout, ownFactors + Part<Slices>::top(), factors + firstColumn};
  }

  __device__ void takeQueries(const AmpereArguments &a) {
    if (threadIdx.x == 0) {
      own = OwnedTokens::find<Part<Slices>::owned>(a, a.order[blockIdx.x],
                                                   &MaskTile::heavyQueries);
      kvHead = a.kvHeadOf(own.head);
    }
    __syncthreads();
    if (a.noise && threadIdx.x < Part<Slices>::owned)
      ownFactors[threadIdx.x] =
          a.queryFactor(own.row, own.head, own.start + threadIdx.x);
    walker.begin(a, own);
  }

  __device__ void takeKeys(const AmpereArguments &a) {
    if (threadIdx.x == 0)
      own = OwnedTokens::find<Part<Slices>::owned>(a, a.order[blockIdx.x],
                                                   &MaskTile::heavyKeys);
    __syncthreads();
    if (a.noise && threadIdx.x < Part<Slices>::owned)
      ownFactors[threadIdx.x] = a.keyFactor(own.row, own.start + threadIdx.x);
    walker.begin(a, own);
  }
};

} // namespace sprun::cuda::sliced

#endif // SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_SLICED_CUH
