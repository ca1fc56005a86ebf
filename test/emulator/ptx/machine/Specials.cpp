#include "machine/Specials.h"

#include "machine/Block.h"

namespace emulator::ptx {
namespace {

template <unsigned Axis>
uint32_t threadIndex(const Warp &warp, unsigned lane) {
  const Extents &size = warp.grid.launch.block;
  uint32_t thread = warp.index * warpSize + lane;
  for (unsigned axis = 0; axis != Axis; ++axis)
    thread /= size[axis];
  return thread < size[Axis] ? thread : thread % size[Axis];
}

template <unsigned Axis>
uint32_t blockSize(const Warp &warp, unsigned) {
  return warp.grid.launch.block[Axis];
}

template <unsigned Axis>
uint32_t blockIndex(const Warp &warp, unsigned) {
  return warp.block.index[Axis];
}

template <unsigned Axis>
uint32_t gridSize(const Warp &warp, unsigned) {
  return warp.grid.launch.grid[Axis];
}

uint32_t zero(const Warp &, unsigned) { return 0; }

} // namespace

decltype(Special::value) findSpecial(std::string_view name) {
  static const std::map<std::string_view, decltype(Special::value)> specials{
      {"%tid.x", threadIndex<0>},
      {"%tid.y", threadIndex<1>},
      {"%tid.z", threadIndex<2>},
      {"%ntid.x", blockSize<0>},
      {"%ntid.y", blockSize<1>},
      {"%ntid.z", blockSize<2>},
      {"%ctaid.x", blockIndex<0>},
      {"%ctaid.y", blockIndex<1>},
      {"%ctaid.z", blockIndex<2>},
      {"%nctaid.x", gridSize<0>},
      {"%nctaid.y", gridSize<1>},
      {"%nctaid.z", gridSize<2>},
      {"%cluster_ctaid.x", zero},
      {"%cluster_ctaid.y", zero},
      {"%cluster_ctaid.z", zero},
      {"%cluster_ctarank", zero},
      {"%laneid", [](const Warp &, unsigned lane) { return lane; }},
      {"%lanemask_lt",
       [](const Warp &, unsigned lane) { return (Mask{1} << lane) - 1; }},
      {"%dynamic_smem_size", [](const Warp &warp, unsigned) {
         return uint32_t(warp.grid.launch.dynamicSharedBytes);
       }}};
  auto found = specials.find(name);
  return found == specials.end() ? nullptr : found->second;
}

} // namespace emulator::ptx
