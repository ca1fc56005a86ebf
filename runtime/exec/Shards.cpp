#include "exec/Shards.h"

namespace sprun {

void forEachRun(const Shard &shard, const Block &block,
                const std::function<void(Run)> &visit) {
  const Shape &global = shard.global_shape, &local = shard.view->shape;
  // A run spans the last dimension that is cut, and all after it.
  size_t outer = 0;
  for (size_t dim = 0; dim < global.size(); ++dim)
    if (local[dim] != global[dim] || block.extent[dim] != global[dim])
      outer = dim;
  int64_t count = elementCount(std::span(block.extent).subspan(outer));
  int64_t runs = elementCount(std::span(block.extent).first(outer));

  for (int64_t number = 0; number < runs && count > 0; ++number) {
    Run run{0, 0, count};
    int64_t rest = number, globalStride = 1, localStride = 1;
    for (size_t dim = global.size(); dim-- > 0;) {
      int64_t index = 0;
      if (dim < outer) {
        index = rest % block.extent[dim];
        rest /= block.extent[dim];
      }
      run.global += (block.start[dim] + index) * globalStride;
      run.local += index * localStride;
      globalStride *= global[dim];
      localStride *= local[dim];
    }
    visit(run);
  }
}

void gatherToRoot(
    const Shard &shard, const Mesh &mesh, Executor &executor, World &world,
    const std::function<void(int64_t, std::span<const float>)> &visit) {
  constexpr std::string_view purpose = "the collection of a tensor";
  std::vector<float> values;
  for (int holder : mesh.holdersOf(shard)) {
    bool isOwn = holder == world.rank();
    if (!isOwn && !world.isRoot())
      continue;
    values.resize(elementCount(shard.view->shape));
    std::span<std::byte> bytes = std::as_writable_bytes(std::span(values));
    if (isOwn)
      executor.read(*shard.view, values);
    else
      world.exchange({}, {{Incoming{holder, bytes}}}, purpose);
    if (!world.isRoot())
      return world.exchange({{Outgoing{0, bytes}}}, {}, purpose);
    forEachRun(shard, mesh.blockOf(shard, holder), [&](Run run) {
      visit(run.global, std::span(values).subspan(run.local, run.count));
    });
  }
}

} // namespace sprun
