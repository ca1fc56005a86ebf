// An attention call as its kernels see it, and the order of its work.

#ifndef SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_ATTENTION_CUH
#define SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_ATTENTION_CUH

#include "backend/cuda/kernels/attention/Mask.cuh"
#include "schema/Dropout.h"
#include "schema/kernels/Attention.h"

namespace sprun::cuda {

/// [rows, tokens, heads, size].
struct Heads {
  Heads() = default;
  explicit Heads(const Tensor &tensor);

  __device__ Bf16 *at(int row, int token, int head) const {
    return data + row * rowStride + token * tokenStride + head * size;
  }

  Bf16 *data = nullptr;
  int64_t rowStride = 0, tokenStride = 0;
  int count = 0, size = 0;
};

struct Attention {
  Attention(const kernels::FlashMask<Tensor> &call, Target target);
  Attention(const kernels::FlashMaskGrad<Tensor> &call, Target target);

  bool isCapped() const { return tanhScale > 0; }
  /// Models with soft caps have wide heads, so no capped kernel is built for a
  /// size of 64. Such heads take the mma.sync kernels of size 128, which need
  /// no more workspace.
  int64_t kernelHeadSize() const {
    return std::max<int64_t>(layout.paddedHeadSize(), isCapped() ? 128 : 0);
  }
  /// Keys of 192 with values of 128 have kernels that lack dropout and caps.
  bool hasLatentSizes() const {
    return kernelHeadSize() == 256 && q.size <= 192 && v.size <= 128 &&
           !noise && !isCapped();
  }
  /// Only such calls have kernels for other algorithms than 0.
  bool isPlain() const {
    return kernelHeadSize() <= 128 && !noise && !isCapped();
  }
  bool isSliced() const { return kernelHeadSize() == maxHeadSize; }
  bool usesHopper() const {
    return layout.target == Target::Sm90 && !isSliced() &&
           kernelHeadSize() == layout.paddedHeadSize();
  }

  __device__ RowMask maskOf(int row) const {
    return {mask + row * maskPlanes * length, tiles + row * tileCount, length};
  }
  /// -1 for a padding head.
  __device__ int kvHeadOf(int head) const {
    return kvHeads[head] < k.count ? kvHeads[head] : -1;
  }
  /// Where a head's queries start in `shifts` and `deltas`.
  __device__ int64_t paddedStart(int row, int head) const {
    return (int64_t{row} * q.count + head) * tileCount * maskTile;
  }
  /// For dropout. A token past the row has no weights, so any value will do.
  __device__ uint32_t noiseOf(int row, int token) const {
    return noise[int64_t{row} * length + min(token, length - 1)];
  }
  __device__ uint32_t queryFactor(int row, int head, int query) const {
    return Dropout::rowFactor(noiseOf(row, query), salts[head]);
  }
  __device__ uint32_t keyFactor(int row, int key) const {
    return Dropout::keyFactor(noiseOf(row, key));
  }

  AttentionWorkspace layout;
  Heads q, k, v, out, dout, dq, dk, dv;
  int rows, length, tileCount;
  float scale;
  /// Under a soft cap, a score is held as the tanh of its dot product times
  /// this. Otherwise this is 0, and a score is held as the dot product.
  float tanhScale;
  /// Takes a score as it is held to the softmax's input; and that times log₂ e.
  float scoreScale, exponentScale;
  /// The kernels leave its gain out of their loops: the results take it, and
  /// `deltas` are divided by it.
  Dropout dropout;
  /// Null without dropout.
  const uint32_t *noise, *salts;
  const int32_t *kvHeads, *mask;
  const MaskTile *tiles;
  float *lse;
  /// For the backward pass: each query's log-sum-exp in base 2, and its output
  /// dotted with its gradient. Both are padded to whole tiles.
  float *shifts, *deltas;
  /// The rest of the workspace.
  int32_t *spare;
};

/// Numbers the blocks of tokens of all heads. A section of heads whose operands
/// fit in the L2 cache is finished before the next starts. In a section, every
/// head's first block comes before any head's second.
struct WorkOrder {
  /// `bytes` is what each head has for all its blocks to read.
  WorkOrder(int rows, int heads, int blocks, int64_t bytes,
            int multiprocessors);

  struct Item {
    int row, head, place;
  };

  __host__ __device__ int count() const { return allHeads * blocks; }
  __device__ Item operator[](int number) const {
    // Counted from the end, so that the one short section comes first.
    int headsAfter = allHeads - 1 - number / blocks;
    int end = headsAfter < lastSection
                  ? 0
                  : headsAfter - (headsAfter - lastSection) % section;
    int first = max(allHeads - end - (end == 0 ? lastSection : section), 0);
    int width = allHeads - end - first, within = number - first * blocks;
    return at(first + within % width, within / width);
  }
  /// `head` counts through all the rows.
  __device__ Item at(int head, int place) const {
    return {head / heads, head % heads, place};
  }

  int heads, allHeads, blocks, section, lastSection;
};

/// Of query heads, or of runs of `packedHeads` of them, for `blocksPerTile`
/// blocks of queries in each tile.
WorkOrder orderQueries(const Attention &a, int blocksPerTile,
                       const Launcher &launcher, int packedHeads = 1);
/// Of KV heads, for blocks of keys.
WorkOrder orderKeys(const Attention &a, int blocksPerTile,
                    const Launcher &launcher);

/// The query heads that read one KV head. A whole warp finds them together.
class HeadGroup {
public:
  __device__ HeadGroup(const Attention &a, int kvHead) : kvHead(kvHead) {
    for (int start = 0; start < a.q.count; start += warpLanes) {
      int head = start + static_cast<int>(threadIdx.x % warpLanes);
      auto found = static_cast<int>(__ballot_sync(
          allLanes, head < a.q.count && a.kvHeads[head] == kvHead));
      if (found == 0)
        continue;
      if (first < 0)
        first = start + __ffs(found) - 1;
      last = start + 31 - __clz(found);
    }
  }

  /// `head` is not the last.
  __device__ int after(const Attention &a, int head) const {
    do
      ++head;
    while (a.kvHeads[head] != kvHead);
    return head;
  }

  /// -1 if there are none.
  int first = -1, last = -1;

private:
  int kvHead;
};

/// Calls `body` with the sizes of keys and of values that a call's kernels are
/// built for, with whether they drop weights, and with whether they cap scores.
template <int SmallestSize, int LargestSize, typename Body>
void withVariant(const Attention &a, Body body) {
  constexpr std::true_type yes;
  constexpr std::false_type no;
  Width<LargestSize> size;
  if constexpr (LargestSize > SmallestSize)
    if (a.kernelHeadSize() < LargestSize)
      return withVariant<SmallestSize, LargestSize / 2>(a, body);
  if constexpr (LargestSize == 256)
    if (a.hasLatentSizes())
      return body(Width<192>(), Width<128>(), no, no);
  if constexpr (LargestSize > 64)
    if (a.isCapped())
      return body(size, size, no, yes);
  if (a.noise)
    body(size, size, yes, no);
  else
    body(size, size, no, no);
}

/// Calls `body` with the head size of the kernels, where `a.isPlain()`.
template <typename Body>
void withPlainSize(const Attention &a, Body body) {
  if (a.kernelHeadSize() == 64)
    body(Width<64>());
  else
    body(Width<128>());
}

/// With mma.sync, for every GPU and heads of up to 256.
void addAmpereForward(const Attention &a, Launcher &launcher);
void addAmpereBackward(const Attention &a, Launcher &launcher);
/// The algorithm `fiveProducts`, whose wider kernel needs more shared memory
/// than sm_86 and sm_89 have.
bool canUseFiveProducts(const Attention &a);
void addFiveProducts(const Attention &a, Launcher &launcher);
/// With mma.sync, for heads above 256.
void addSlicedForward(const Attention &a, Launcher &launcher);
void addSlicedBackward(const Attention &a, Launcher &launcher);
/// With wgmma and TMA, where `a.usesHopper()`. The backward pass has one kernel
/// for heads of up to 128, and two for wider ones.
void addHopperForward(const Attention &a, Launcher &launcher);
void addHopperBackward(const Attention &a, Launcher &launcher);
void addWideBackward(const Attention &a, Launcher &launcher);
/// The forward pass's algorithm 1, where `a.isPlain()` too.
void addPackedForward(const Attention &a, Launcher &launcher);

} // namespace sprun::cuda

#endif // SPRUN_BACKEND_CUDA_KERNELS_ATTENTION_ATTENTION_CUH
