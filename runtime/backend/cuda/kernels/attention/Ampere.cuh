// cp.async, ldmatrix and mma.sync, as the loads and GEMMs of a block of four
// warps.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_AMPERE_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_AMPERE_CUH

#include "backend/cuda/kernels/attention/Steps.cuh"

namespace sprun::cuda {

constexpr int ampereWarps = 4, ampereThreads = ampereWarps * warpLanes;

/// Writes zeros instead, and reads nothing, unless `isValid`.
__device__ inline void copyAsync(uint32_t to, const void *from, bool isValid) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to),
               "l"(from), "r"(isValid ? 16 : 0)
               : "memory");
}

__device__ inline void commitCopies() {
  asm volatile("cp.async.commit_group;" ::: "memory");
}

/// Waits until all the block's copies have landed, but for the last `Pending`
/// groups.
template <int Pending>
__device__ void awaitCopies() {
  asm volatile("cp.async.wait_group %0;" ::"n"(Pending) : "memory");
  __syncthreads();
}

__device__ inline void loadTransposed(uint32_t (&to)[4], uint32_t address) {
  asm volatile(
      "ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0,%1,%2,%3}, [%4];"
      : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
      : "r"(address)
      : "memory");
}

/// Adds a 16×16×16 product to two groups of a fragment.
__device__ inline void multiplyAdd(float (*sums)[4], const uint32_t (&a)[4],
                                   const uint32_t (&b)[4]) {
#pragma unroll
  for (int group = 0; group < 2; ++group)
    asm("mma.sync.aligned.m16n8k16.row.col.f32.bf16.bf16.f32 {%0,%1,%2,%3}, "
        "{%4,%5,%6,%7}, {%8,%9}, {%0,%1,%2,%3};"
        : "+f"(sums[group][0]), "+f"(sums[group][1]), "+f"(sums[group][2]),
          "+f"(sums[group][3])
        : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b[2 * group]),
          "r"(b[2 * group + 1]));
}

/// `Tokens` vectors of one head, in panels.
template <int Tokens, int Size>
struct alignas(panelRowBytes) Tile {
  static constexpr int panelBytes = Tokens * panelRowBytes;

  /// Starts to copy from token `start` on. What is past the row, or past the
  /// head's size, becomes zeros.
  template <int Threads = ampereThreads>
  __device__ __forceinline__ void load(const Heads &from, int row, int start,
                                       int head, int length) {
    constexpr int tokensAtOnce = Threads / 8;
    int token = threadIdx.x / 8, chunk = threadIdx.x % 8;
    const Bf16 *source = from.at(row, start + token, head) + 8 * chunk;
    uint32_t target = sharedAddress(bytes) + swizzle(token, chunk);
#pragma unroll
    for (int down = 0; down < Tokens; down += tokensAtOnce) {
#pragma unroll
      for (int panel = 0; panel < Size / panelColumns; ++panel)
        copyAsync(target + panel * panelBytes + down * panelRowBytes,
                  source + panel * panelColumns,
                  start + token + down < length &&
                      panel * panelColumns + 8 * chunk < from.size);
      source += tokensAtOnce * from.tokenStride;
    }
  }

  /// A lane's address for ldmatrix, `down` tokens and `across` columns from
  /// where `origin` points. Both are multiples of 16.
  static __device__ uint32_t move(uint32_t origin, int down, int across) {
    return (origin ^ across % panelColumns * 2) +
           across / panelColumns * panelBytes + down * panelRowBytes;
  }

  std::byte bytes[Size / panelColumns * panelBytes];
};

/// sums += a[top...] bᵀ, for `Count` fragments below each other.
template <int Count, int ATokens, int BTokens, int Size>
__device__ __forceinline__ void
addDotProducts(Fragment<BTokens> (&sums)[Count], const Tile<ATokens, Size> &a,
               int top, const Tile<BTokens, Size> &b) {
  int lane = laneIndex();
  uint32_t aOrigin = sharedAddress(&a) + swizzle(top + lane % 16, lane / 16);
  uint32_t bOrigin =
      sharedAddress(&b) + swizzle(lane % 8 + lane / 16 * 8, lane / 8 % 2);
#pragma unroll
  for (int depth = 0; depth < Size; depth += 16) {
    uint32_t left[Count][4], right[4];
#pragma unroll
    for (int part = 0; part < Count; ++part)
      loadMatrices(left[part], a.move(aOrigin, fragmentRows * part, depth));
#pragma unroll
    for (int token = 0; token < BTokens; token += 16) {
      loadMatrices(right, b.move(bOrigin, token, depth));
#pragma unroll
      for (int part = 0; part < Count; ++part)
        multiplyAdd(sums[part].values + token / 8, left[part], right);
    }
  }
}

/// sums += weights b, for the columns of b from panel `firstPanel` on.
template <int Count, int Columns, int Tokens, int Size>
__device__ __forceinline__ void
addWeightedSums(Fragment<Columns> (&sums)[Count],
                const Operand<Tokens> (&weights)[Count],
                const Tile<Tokens, Size> &b, int firstPanel = 0) {
  uint32_t origin = sharedAddress(&b) + firstPanel * b.panelBytes +
                    swizzle(laneIndex() % 16, laneIndex() / 16);
#pragma unroll
  for (int token = 0; token < Tokens; token += 16) {
#pragma unroll
    for (int column = 0; column < Columns; column += 16) {
      uint32_t right[4];
      loadTransposed(right, b.move(origin, token, column));
#pragma unroll
      for (int part = 0; part < Count; ++part)
        multiplyAdd(sums[part].values + column / 8,
                    weights[part].pairs[token / 16], right);
    }
  }
}

/// sums += aᵀ b, for the columns of a from `top` on and those of b from `left`
/// on. Each is a multiple of what the sums span.
template <int Count, int Columns, int Tokens, int ASize, int BSize>
__device__ __forceinline__ void
addOuterProducts(Fragment<Columns> (&sums)[Count], const Tile<Tokens, ASize> &a,
                 int top, const Tile<Tokens, BSize> &b, int left) {
  int lane = laneIndex();
  uint32_t aOrigin = a.move(sharedAddress(&a) +
                                swizzle(lane % 8 + lane / 16 * 8, lane / 8 % 2),
                            0, top);
  uint32_t bOrigin =
      b.move(sharedAddress(&b) + swizzle(lane % 16, lane / 16), 0, left);
#pragma unroll
  for (int token = 0; token < Tokens; token += 16) {
    uint32_t first[Count][4], second[4];
#pragma unroll
    for (int part = 0; part < Count; ++part)
      loadTransposed(first[part], a.move(aOrigin, token, fragmentRows * part));
#pragma unroll
    for (int column = 0; column < Columns; column += 16) {
      loadTransposed(second, b.move(bOrigin, token, column));
#pragma unroll
      for (int part = 0; part < Count; ++part)
        multiplyAdd(sums[part].values + column / 8, first[part], second);
    }
  }
}

struct AmpereArguments : Attention {
  WorkOrder order;
};

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_AMPERE_CUH
