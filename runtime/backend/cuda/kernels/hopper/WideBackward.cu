// FlashMask's backward pass on Hopper, for heads above 128. Shared memory has
// no room for a term of the queries' gradient beside such operands. So, as with
// mma.sync, one kernel's blocks own keys and another's own queries, and both
// work out the scores. One warp of a block walks the mask and loads.

#include "backend/cuda/kernels/hopper/WideKeyGrad.cuh"
#include "backend/cuda/kernels/hopper/WideQueryGrad.cuh"

namespace sprun::cuda {
namespace {

using namespace wide;

template <typename Block>
__global__ void __launch_bounds__(hopperThreads, 1)
    hopperWideBackwardKernel(const __grid_constant__ Arguments a) {
  extern __shared__ __align__(1024) std::byte hopperMemory[];
  auto &block = *reinterpret_cast<Block *>(hopperMemory);
  if (threadIdx.x == 0) {
    block.initialise(a);
    publishSharedStores();
  }
  __syncthreads();
  int warp = uniform(threadIdx.x / warpLanes);
  if (warp < groupWarps) {
    keepRegisters<40>();
    if (warp == 0)
      block.produce(a);
  } else {
    takeRegisters<232>();
    block.consume(a, warp - groupWarps);
  }
}

template <typename Block>
void addBlocks(const Attention &a, const WorkOrder &order, Launcher &launcher) {
  auto map = [&](const Heads &heads, int tokens) {
    return makeTensorMap(heads, a.rows, a.length, tokens);
  };
  launcher.add(hopperWideBackwardKernel<Block>,
               {order.count(), hopperThreads, sizeof(Block)},
               {a, order, map(a.q, Block::queries), map(a.dout, Block::queries),
                map(a.k, Block::keys), map(a.v, Block::keys)});
}

} // namespace

void addWideBackward(const Attention &a, Launcher &launcher) {
  withVariant<256, 256>(a, [&](auto size, auto valueSize, auto drops,
                               auto caps) {
    using Keys = KeyGradBlock<size(), valueSize(), drops(), caps()>;
    using Queries = QueryGradBlock<size(), valueSize(), drops(), caps()>;
    addBlocks<Keys>(a, orderKeys(a, maskTile / Keys::keys, launcher), launcher);
    addBlocks<Queries>(a, orderQueries(a, 1, launcher), launcher);
  });
}

} // namespace sprun::cuda
