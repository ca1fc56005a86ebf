// Sixteen rows of a matrix in a warp's registers, as both mma.sync and wgmma
// hold them, and what attention does to them between its GEMMs.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_FRAGMENT_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_FRAGMENT_CUH

#include "backend/cuda/kernels/Reduce.cuh"
#include "backend/cuda/kernels/attention/Attention.cuh"

namespace sprun::cuda {

constexpr int fragmentRows = 16;

__device__ inline int laneIndex() { return threadIdx.x % warpLanes; }
/// A lane has this row and the one 8 further on.
__device__ inline int ownRow() { return laneIndex() / 4; }
/// Of each 8 columns, it has this one and the next.
__device__ inline int ownColumn() { return laneIndex() % 4 * 2; }

/// Barrier 0 is that of __syncthreads.
__device__ inline void meetAt(int barrier, int threads) {
  asm volatile("bar.sync %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

__device__ inline void passBy(int barrier, int threads) {
  asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
}

/// `values[group][2 * half + i]` is at row `ownRow() + 8 * half` and column
/// `8 * group + ownColumn() + i`.
template <int Columns>
struct Fragment {
  static constexpr int groups = Columns / 8;
  float values[groups][4];

  /// Calls `body(value, group, half, i)`.
  template <typename Body>
  __device__ __forceinline__ void forEach(Body body) {
#pragma unroll
    for (int group = 0; group < groups; ++group)
#pragma unroll
      for (int index = 0; index < 4; ++index)
        body(values[group][index], group, index / 2, index % 2);
  }

  /// Combines the lane's part of one of its rows as a tree. In a chain, each
  /// step would wait for the one before.
  template <int First = 0, int Count = groups, typename Combine>
  __device__ __forceinline__ float reduceOwn(int half, Combine combine) const {
    if constexpr (Count == 1)
      return combine(values[First][2 * half], values[First][2 * half + 1]);
    else
      return combine(reduceOwn<First, Count / 2>(half, combine),
                     reduceOwn<First + Count / 2, Count / 2>(half, combine));
  }

  __device__ __forceinline__ void scaleRows(const Floats<2> &factors) {
    forEach([&](float &value, int, int half, int) { value *= factors[half]; });
  }
};

/// A fragment in bf16, as the left operand of a GEMM: four registers for each
/// 16 columns.
template <int Columns>
struct Operand {
  uint32_t pairs[Columns / 16][4];
};

template <int Columns>
__device__ __forceinline__ Operand<Columns> round(const Fragment<Columns> &x) {
  Operand<Columns> result;
#pragma unroll
  for (int pair = 0; pair < Columns / 4; ++pair)
    result.pairs[pair / 4][pair % 4] = packBf16(
        x.values[pair / 2][pair % 2 * 2], x.values[pair / 2][pair % 2 * 2 + 1]);
  return result;
}

/// The soft cap. It comes before the mask, since tanh(-infinity) is finite.
template <int Columns>
__device__ __forceinline__ void capScores(Fragment<Columns> &scores,
                                          float tanhScale) {
  scores.forEach([&](float &x, int, int, int) { x = fastTanh(x * tanhScale); });
}

/// For scores whose rows are queries. `words(group)` gives `hiddenFrom` for the
/// lane's two keys of a group, and the fragment starts at bit `firstBit`.
template <int Columns, typename Words>
__device__ __forceinline__ void hideKeys(Fragment<Columns> &scores,
                                         int firstBit, Words words) {
  uint32_t ownBit = 1U << (firstBit + ownRow());
#pragma unroll
  for (int group = 0; group < Columns / 8; ++group) {
    uint2 hidden = words(group);
#pragma unroll
    for (int index = 0; index < 4; ++index)
      if ((index % 2 ? hidden.y : hidden.x) & ownBit << index / 2 * 8)
        scores.values[group][index] = -INFINITY;
  }
}

/// For scores whose rows are keys. `word(half, band)` gives `hiddenFrom` for
/// one of the lane's keys and a band of 32 columns.
template <int Columns, typename Word>
__device__ __forceinline__ void hideQueries(Fragment<Columns> &scores,
                                            Word word) {
#pragma unroll
  for (int part = 0; part < Columns / 32 * 2; ++part) {
    int band = part / 2, half = part % 2;
    uint32_t hidden = word(half, band) >> ownColumn();
#pragma unroll
    for (int index = 0; index < 8; ++index)
      if (hidden & 1U << (index / 2 * 8 + index % 2))
        scores.values[band * 4 + index / 2][2 * half + index % 2] = -INFINITY;
  }
}

/// The softmax of a lane's two rows, a block of keys at a time.
class OnlineSoftmax {
public:
  /// Turns scores into weights. Returns the factors that bring what was summed
  /// with earlier weights to the same scale.
  template <int Columns>
  __device__ __forceinline__ Floats<2> update(Fragment<Columns> &scores,
                                              float exponentScale) {
    Floats<2> before = largest, shifts, factors;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      largest[half] = reduceLanes<4>(
          fmaxf(largest[half], scores.reduceOwn(half, Larger())), Larger());
      // Weights up to 2⁸ do no harm, and spare most rescaling of the sums.
      if ((largest[half] - before[half]) * exponentScale < 8)
        largest[half] = before[half];
      shifts[half] =
          largest[half] == -INFINITY ? 0 : largest[half] * exponentScale;
      // Not a fused multiply-add: an unchanged maximum must give exactly 1.
      factors[half] =
          fastExp2(__fmul_rn(before[half], exponentScale) - shifts[half]);
    }
    scores.forEach([&](float &score, int, int half, int) {
      score = fastExp2(fmaf(score, exponentScale, -shifts[half]));
    });
#pragma unroll
    for (int half = 0; half < 2; ++half)
      sums[half] =
          fmaf(sums[half], factors[half], scores.reduceOwn(half, Plus()));
    return factors;
  }

  /// Writes the log-sum-exps of the fragment that starts at query `top`, and
  /// returns the factors that normalise its output.
  __device__ __forceinline__ Floats<2> finish(const Attention &a, int row,
                                              int head, int top) const {
    float *lse = a.lse + (int64_t{row} * a.q.count + head) * a.length;
    Floats<2> factors;
#pragma unroll
    for (int half = 0; half < 2; ++half) {
      float sum = reduceLanes<4>(sums[half]);
      factors[half] = sum == 0 ? 0 : __fdividef(a.dropout.gain, sum);
      int query = top + ownRow() + 8 * half;
      if (ownColumn() == 0 && query < a.length)
        lse[query] =
            sum == 0 ? INFINITY : largest[half] * a.scoreScale + __logf(sum);
    }
    return factors;
  }

private:
  Floats<2> largest = {-INFINITY, -INFINITY}, sums = {};
};

/// The lane's two entries of a group, from a list with one for each column.
__device__ inline Floats<2> loadOwnPair(const float *list, int group) {
  float2 pair =
      *reinterpret_cast<const float2 *>(list + 8 * group + ownColumn());
  return {pair.x, pair.y};
}

/// Turns scores whose columns are queries into the forward pass's weights.
template <int Columns>
__device__ __forceinline__ void exponentiateColumns(Fragment<Columns> &scores,
                                                    float exponentScale,
                                                    const float *shifts) {
  scores.forEach([&](float &x, int group, int, int i) {
    x = fastExp2(fmaf(x, exponentScale, -loadOwnPair(shifts, group)[i]));
  });
}

/// Turns the gradients of those weights into the gradients of the scores. With
/// `Drops`, a negative weight is one that dropout takes, and it becomes 0.
template <bool Drops, int Columns>
__device__ __forceinline__ void differentiateColumns(Fragment<Columns> &grads,
                                                     Fragment<Columns> &weights,
                                                     const float *deltas) {
  grads.forEach([&](float &x, int group, int half, int i) {
    float &weight = weights.values[group][2 * half + i];
    float delta = loadOwnPair(deltas, group)[i];
    if constexpr (Drops) {
      float offset = fabsf(weight) * delta;
      weight = fmaxf(weight, 0);
      x = fmaf(weight, x, -offset);
    } else {
      x = weight * (x - delta);
    }
  });
}

/// Both of those steps for capped scores. A gradient needs its score as well as
/// its weight, and the registers have no room for all scores and all weights.
template <int Columns>
__device__ __forceinline__ void
differentiateCappedColumns(Fragment<Columns> &grads, Fragment<Columns> &scores,
                           float exponentScale, const float *shifts,
                           const float *deltas) {
  grads.forEach([&](float &x, int group, int half, int i) {
    float &score = scores.values[group][2 * half + i];
    float weight =
        fastExp2(fmaf(score, exponentScale, -loadOwnPair(shifts, group)[i]));
    x = weight * (x - loadOwnPair(deltas, group)[i]) * tanhSlope(score);
    score = weight;
  });
}

/// What the backward pass knows of a lane's two queries, where those are rows.
class RowStatistics {
public:
  /// The fragment starts at query `top`.
  __device__ RowStatistics(const Attention &a, int row, int head, int top) {
    int64_t at = a.paddedStart(row, head) + top + ownRow();
    shifts = {a.shifts[at], a.shifts[at + 8]};
    deltas = {a.deltas[at], a.deltas[at + 8]};
  }

  /// Turns scores into their gradients, given those of their weights.
  template <bool Caps, int Columns>
  __device__ __forceinline__ void
  differentiate(Fragment<Columns> &scores, const Fragment<Columns> &weightGrads,
                float exponentScale) const {
    scores.forEach([&](float &x, int group, int half, int i) {
      x = (Caps ? tanhSlope(x) : 1) *
          fastExp2(fmaf(x, exponentScale, -shifts[half])) *
          (weightGrads.values[group][2 * half + i] - deltas[half]);
    });
  }

private:
  Floats<2> shifts, deltas;
};

/// Which weights of a fragment dropout keeps, from lists of the factors of its
/// rows and of its columns. Either may be the queries.
class KeptWeights {
public:
  __device__ KeptWeights(Dropout dropout, const uint32_t *rows,
                         const uint32_t *columns)
      : dropout(dropout), rows{rows[ownRow()], rows[ownRow() + 8]},
        columns(columns + ownColumn()) {}

  template <int Columns>
  __device__ __forceinline__ void dropOthers(Fragment<Columns> &x) const {
    x.forEach([&](float &value, int group, int half, int i) {
      value = has(group, half, i) ? value : 0;
    });
  }

  /// For the backward pass, which needs the dropped weights too. Their signs
  /// mark them at no cost in registers.
  template <int Columns>
  __device__ __forceinline__ void negateOthers(Fragment<Columns> &x) const {
    x.forEach([&](float &value, int group, int half, int i) {
      value = has(group, half, i) ? value : -value;
    });
  }

private:
  __device__ bool has(int group, int half, int i) const {
    uint2 pair = *reinterpret_cast<const uint2 *>(columns + 8 * group);
    return dropout.keeps(rows[half], i ? pair.y : pair.x);
  }

  Dropout dropout;
  uint32_t rows[2];
  const uint32_t *columns;
};

/// Shared memory holds a matrix as panels of 64 columns. The 16-byte chunks of
/// row r are permuted by r mod 8, as TMA's 128-byte swizzle does it, so that no
/// access to eight rows has a bank conflict.
constexpr int panelColumns = 64, panelRowBytes = 128;

__device__ inline uint32_t swizzle(int row, int chunk) {
  return row * panelRowBytes + (chunk ^ row % 8) * 16;
}

__device__ inline uint32_t sharedAddress(const void *pointer) {
  return static_cast<uint32_t>(__cvta_generic_to_shared(pointer));
}

__device__ inline void loadMatrices(uint32_t (&to)[4], uint32_t address) {
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0,%1,%2,%3}, [%4];"
               : "=r"(to[0]), "=r"(to[1]), "=r"(to[2]), "=r"(to[3])
               : "r"(address)
               : "memory");
}

/// Sixteen columns of an operand. It takes sm_90.
__device__ inline void storeMatrices(uint32_t address,
                                     const uint32_t (&pairs)[4]) {
  asm volatile(
      "stmatrix.sync.aligned.m8n8.x4.shared.b16 [%0], {%1,%2,%3,%4};" ::"r"(
          address),
      "r"(pairs[0]), "r"(pairs[1]), "r"(pairs[2]), "r"(pairs[3])
      : "memory");
}

/// With a branch instead, a run of stores would wait for its loads one by one.
__device__ inline void storeIf(bool condition, Bf16 *to, uint4 piece) {
  asm volatile("{\n"
               ".reg .pred isWanted;\n"
               "setp.ne.b32 isWanted, %0, 0;\n"
               "@isWanted st.global.v4.b32 [%1], {%2,%3,%4,%5};\n"
               "}" ::"r"(int{condition}),
               "l"(to), "r"(piece.x), "r"(piece.y), "r"(piece.z), "r"(piece.w)
               : "memory");
}

/// Writes one panel's columns to 16 rows in shared memory.
template <int Columns>
__device__ __forceinline__ void stagePanel(const Operand<Columns> &x, int panel,
                                           std::byte *staging) {
#if __CUDA_ARCH__ >= 900
  uint32_t origin = swizzle(laneIndex() % 16, laneIndex() / 16);
#pragma unroll
  for (int across = 0; across < panelColumns; across += 16)
    storeMatrices(sharedAddress(staging) + (origin ^ 2 * across),
                  x.pairs[(panel * panelColumns + across) / 16]);
#else
#pragma unroll
  for (int pair = 0; pair < 16; ++pair)
    *reinterpret_cast<uint32_t *>(
        staging + swizzle(ownRow(), pair / 2) + pair % 2 * 8 * panelRowBytes +
        2 * ownColumn()) = x.pairs[4 * panel + pair / 4][pair % 4];
#endif
}

struct Corner {
  int row, token, head, column;
};

/// Writes a fragment to `to` in 16-byte pieces, by way of 16 rows of a panel
/// that the warp has to itself.
template <int Columns>
__device__ __forceinline__ void
storeFragment(const Fragment<Columns> &x, std::byte *staging, const Heads &to,
              Corner corner, int length) {
  int row = laneIndex() / 8, chunk = laneIndex() % 8;
  int column = corner.column + 8 * chunk;
  Bf16 *first = to.at(corner.row, corner.token + row, corner.head) + column;
  int rowsLeft = length - corner.token - row;
  int64_t stride = 4 * to.tokenStride;
  Operand<Columns> rounded = round(x);
  __syncwarp();
#pragma unroll
  for (int panel = 0; panel < Columns / panelColumns; ++panel) {
    stagePanel(rounded, panel, staging);
    __syncwarp();
    uint4 pieces[fragmentRows / 4];
#pragma unroll
    for (int index = 0; index < fragmentRows / 4; ++index)
      pieces[index] =
          *reinterpret_cast<uint4 *>(staging + swizzle(row + 4 * index, chunk));
#pragma unroll
    for (int index = 0; index < fragmentRows / 4; ++index)
      storeIf((4 * index < rowsLeft) &
                  (column + panel * panelColumns < to.size),
              first + index * stride + panel * panelColumns, pieces[index]);
    __syncwarp();
  }
}

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_FRAGMENT_CUH
