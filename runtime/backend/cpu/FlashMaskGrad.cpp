// FlashMask's backward pass, with no atomics and no product computed twice.
//
// A pair of tiles adds to the sums of both its queries and its keys, so two
// threads must share neither. Groups of queries and runs of keys are dealt in
// turn into n hands. In round r, the queries of hand i meet the keys of hand
// i + r, and n rounds cover every pair once. n is just large enough to give
// each thread an equal share of work.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/FlashMaskGrad.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/QueryGradPass-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

template <typename T>
void sumGradients(const Backward<T> &op, Team &team) {
  int64_t kvHeads = op.size.kvHeads, allKvHeads = op.size.rows * kvHeads;
  int64_t tiles = op.tileCount;
  int64_t hands =
      std::min(team.size() / std::gcd(team.size(), allKvHeads), tiles);
  auto blocking = AttentionBlocking::choose(op, team);
  if (hands > 1)
    for (int64_t *size : {&blocking.groupTiles, &blocking.runTiles})
      *size = std::clamp<int64_t>(tiles / hands / 2, 1, *size);
  int64_t size = blocking.groupTiles;
  for (int64_t round = 0; round < hands; ++round) {
    team.forEachUneven(allKvHeads * hands, [&](int64_t item, int thread) {
      int64_t hand = item % hands, kvHead = item / hands;
      Carver memory(team.scratch<std::byte>(thread));
      QueryGradPass<T> pass(op, blocking, memory, amxFor<T>(team, thread));
      for (int64_t index = hand * size; index < tiles; index += hands * size)
        for (int64_t head = 0; head < op.size.heads; ++head)
          if (op.kvHeadOf(head) == kvHead % kvHeads)
            pass.run({{kvHead / kvHeads, head, index},
                      std::min(size, tiles - index)},
                     (hand + round) % hands, hands);
    });
  }
}

template <typename T>
void storeGradients(const Backward<T> &op, Team &team) {
  int64_t heads = op.size.heads, tiles = op.tileCount;
  float scales[tile];
  std::ranges::fill(scales, op.scale);
  team.forEach(op.size.rows * heads * tiles, [&](int64_t item) {
    QueryTile at{item / tiles / heads, item % heads, item / heads % tiles};
    transposeOut(op.sumsOf(at), scales, op.extent(at.index), op.width,
                 op.tileOf(op.dq, at));
  });
  op.forEachKvTile(
      team, [&](int64_t row, int64_t kvHead, int64_t index) HWY_ATTR {
        Matrix<float> keySums = op.sumsOf(op.keySums, row, kvHead, index);
        Matrix<float> valueSums = op.sumsOf(op.valueSums, row, kvHead, index);
        Matrix<T> dk = op.tileOf(op.dk, row, kvHead, index);
        Matrix<T> dv = op.tileOf(op.dv, row, kvHead, index);
        for (int64_t key = 0; key < op.extent(index); ++key) {
          for (Lanes at : over(op.width))
            store(load(keySums[key], at) * splat(op.scale), dk[key], at);
          for (Lanes at : over(op.valueSize))
            store(load(valueSums[key], at), dv[key], at);
        }
      });
}

template <typename T>
void flashMaskGrad(const kernels::FlashMaskGrad<Tensor> &call, Team &team) {
  Backward<T> op(call);
  op.transposeIntoWorkspace(op.k, team);
  team.forEachPart(op.size.backward() - op.size.packed(),
                   [&](int64_t begin, int64_t end, int) {
                     std::fill(op.querySums + begin, op.querySums + end, 0);
                   });
  sumGradients(op, team);
  storeGradients(op, team);
}

Task taskForFlashMaskGrad(const kernels::FlashMaskGrad<Tensor> &call,
                          Team &team) {
  if (call.q.dtype == DType::F32)
    reserveForPass<QueryGradPass<float>>(Backward<float>(call), team);
  else
    reserveForPass<QueryGradPass<BFloat16>>(Backward<BFloat16>(call), team);
  return makeTask(call, team, flashMaskGrad<float>, flashMaskGrad<BFloat16>);
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForFlashMaskGrad);
Task prepareKernel(const kernels::FlashMaskGrad<Tensor> &call, Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForFlashMaskGrad)(call, team);
}
} // namespace sprun::cpu
#endif
