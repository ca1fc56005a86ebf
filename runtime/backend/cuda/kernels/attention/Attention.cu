// FlashMask's forward and backward launches: the set-up that the Ampere and the
// Hopper kernels share.

#include "backend/cuda/Kernels.h"
#include "backend/cuda/kernels/Reduce.cuh"
#include "backend/cuda/kernels/attention/Attention.cuh"

namespace sprun::cuda {

Heads::Heads(const Tensor &tensor) {
  data = tensor.at<Bf16>();
  count = static_cast<int>(tensor.shape[2]);
  size = static_cast<int>(tensor.shape[3]);
  // The stride of a dimension of extent 1 is arbitrary, and TMA checks it.
  tokenStride = tensor.shape[1] > 1 ? tensor.strides[1] : count * size;
  rowStride =
      tensor.shape[0] > 1 ? tensor.strides[0] : tokenStride * tensor.shape[1];
}

static AttentionShape shapeOf(const Tensor &q, const Tensor &k) {
  return {q.shape[0], q.shape[1], q.shape[2],
          k.shape[2], q.shape[3], sizeof(Bf16)};
}

Attention::Attention(const kernels::FlashMask<Tensor> &call, Target target)
    : layout{shapeOf(call.q, call.k), target}, q(call.q), k(call.k), v(call.v),
      out(call.out), rows(static_cast<int>(layout.rows)),
      length(static_cast<int>(layout.length)),
      tileCount(static_cast<int>(maskTileCount(length))),
      scale(static_cast<float>(call.scale)),
      tanhScale(call.softCap ? static_cast<float>(call.scale / *call.softCap)
                             : 0),
      scoreScale(static_cast<float>(call.softCap.value_or(call.scale))),
      exponentScale(scoreScale * log2OfE), dropout(call.dropout.value_or(0)),
      noise(call.noise.at<uint32_t>()), salts(call.salts.at<uint32_t>()),
      kvHeads(call.kvHeads.at<int32_t>()), mask(call.mask.at<int32_t>()),
      tiles(call.tiles.at<MaskTile>()), lse(call.lse.at<float>()),
      shifts(call.workspace.at<float>()), deltas(shifts),
      spare(call.workspace.at<int32_t>()) {}

Attention::Attention(const kernels::FlashMaskGrad<Tensor> &call, Target target)
    : Attention(call.forward(), target) {
  layout.algorithm = call.algorithm.value_or(0);
  dout = Heads(call.dout);
  dq = Heads(call.dq);
  dk = Heads(call.dk);
  dv = Heads(call.dv);
  deltas = shifts + layout.queries();
  spare = reinterpret_cast<int32_t *>(deltas + layout.queries());
}

WorkOrder::WorkOrder(int rows, int heads, int blocks, int64_t bytes,
                     int multiprocessors)
    : heads(heads), allHeads(rows * heads), blocks(blocks) {
  constexpr int64_t cacheBytes = 24 << 20;
  // Under a causal mask the heaviest block takes twice the average. A section
  // must keep the GPU busy for that long, or the last one leaves a tail.
  int64_t wanted =
      std::max(cacheBytes / bytes, divideUp(2 * multiprocessors, blocks));
  section = static_cast<int>(
      divideUp(allHeads, std::max<int64_t>(allHeads / wanted, 1)));
  // Global tokens make a block far heavier still.
  lastSection = 2 * section;
}

WorkOrder orderQueries(const Attention &a, int blocksPerTile,
                       const Launcher &launcher, int packedHeads) {
  int heads = a.q.count / packedHeads;
  int64_t keysAndValues =
      int64_t{2} * a.length * (a.k.size + a.v.size) * a.k.count;
  return {a.rows, heads, a.tileCount * blocksPerTile,
          divideUp(keysAndValues, heads), launcher.multiprocessors};
}

WorkOrder orderKeys(const Attention &a, int blocksPerTile,
                    const Launcher &launcher) {
  int64_t queriesAndGradients = int64_t{8} * a.length * a.q.size * a.q.count;
  return {a.rows, a.k.count, a.tileCount * blocksPerTile,
          divideUp(queriesAndGradients, a.k.count), launcher.multiprocessors};
}

namespace {

constexpr int lanesPerQuery = 8, queriesPerBlock = 32;

__global__ void __launch_bounds__(lanesPerQuery *queriesPerBlock)
    queryStatisticsKernel(const __grid_constant__ Attention a) {
  // Neighbouring blocks take the heads of the same tokens, which lie together.
  int head = blockIdx.x % a.q.count, block = blockIdx.x / a.q.count;
  int blocksPerRow = a.tileCount * (maskTile / queriesPerBlock);
  int row = block / blocksPerRow;
  int query =
      block % blocksPerRow * queriesPerBlock + threadIdx.x / lanesPerQuery;
  int first = threadIdx.x % lanesPerQuery * 8;
  // A query past the row sees nothing.
  float delta = 0, lse = INFINITY;
  if (query < a.length) {
    lse = a.lse[(int64_t{row} * a.q.count + head) * a.length + query];
#pragma unroll 2
    for (int at = first; at < a.out.size; at += lanesPerQuery * 8) {
      Floats<8> out = load<8>(a.out.at(row, query, head) + at);
      Floats<8> dout = load<8>(a.dout.at(row, query, head) + at);
      for (int i = 0; i < 8; ++i)
        delta += out[i] * dout[i];
    }
    // With five products, no tile of keys may come to a query that sees
    // nothing.
    if (lse == INFINITY)
      for (int at = first; at < a.q.size; at += lanesPerQuery * 8)
        store(a.dq.at(row, query, head) + at, Floats<8>{});
  }
  delta = reduceLanes<lanesPerQuery>(delta);
  if (first != 0)
    return;
  int64_t at = a.paddedStart(row, head) + query;
  a.deltas[at] = delta / a.dropout.gain;
  a.shifts[at] = lse * log2OfE;
}

void requireAligned(std::initializer_list<Tensor> tensors,
                    const Launcher &launcher) {
  for (const Tensor &tensor : tensors)
    launcher.require(hasAlignedRows(tensor), "heads aligned to 16 bytes");
}

void requireSupported(const kernels::FlashMask<Tensor> &call,
                      const Launcher &launcher) {
  requireAligned({call.q, call.k, call.v, call.out, call.tiles, call.workspace},
                 launcher);
  launcher.require(call.scale > 0, "a positive scale");
}

constexpr int64_t packedForward = 1;

bool canPackForward(const Attention &a) {
  return a.usesHopper() && a.isPlain();
}

} // namespace

int64_t countAlgorithms(const kernels::FlashMask<Tensor> &call, Target target) {
  return canPackForward({call, target}) ? packedForward + 1 : 1;
}

int64_t countAlgorithms(const kernels::FlashMaskGrad<Tensor> &call,
                        Target target) {
  return canUseFiveProducts({call, target}) ? fiveProducts + 1 : 1;
}

void addKernel(const kernels::FlashMask<Tensor> &call, Launcher &launcher) {
  requireSupported(call, launcher);
  Attention a(call, launcher.target);
  if (call.algorithm == packedForward && canPackForward(a))
    addPackedForward(a, launcher);
  else if (a.usesHopper())
    addHopperForward(a, launcher);
  else
    (a.isSliced() ? addSlicedForward : addAmpereForward)(a, launcher);
}

void addKernel(const kernels::FlashMaskGrad<Tensor> &call, Launcher &launcher) {
  requireAligned({call.dout, call.dq, call.dk, call.dv}, launcher);
  requireSupported(call.forward(), launcher);
  Attention a(call, launcher.target);
  launcher.require(call.workspace.shape[0] >= a.layout.backward(),
                   "the workspace of its algorithm");
  launcher.add(
      queryStatisticsKernel,
      {a.layout.queries() / queriesPerBlock, lanesPerQuery * queriesPerBlock},
      a);
  if (call.algorithm == fiveProducts && canUseFiveProducts(a))
    addFiveProducts(a, launcher);
  else if (a.usesHopper())
    (a.layout.hasQuerySums() ? addHopperBackward : addWideBackward)(a,
                                                                    launcher);
  else
    (a.isSliced() ? addSlicedBackward : addAmpereBackward)(a, launcher);
}

} // namespace sprun::cuda
