#include "exec/Shards.h"

#include "support/BFloat16.h"

#include <ranges>

namespace sprun {

void forEachPiece(
    const Shard &shard, const Block &block,
    const std::function<void(const Block &, const View &)> &visit) {
  constexpr int64_t pieceSize = 1 << 20;
  Block piece = block;
  View view = *shard.view;
  view.strides = {1};
  for (int64_t done = 0; done < block.count; done += pieceSize) {
    piece.first = block.first + done;
    piece.count = std::min(pieceSize, block.count - done);
    view.shape = {piece.count};
    view.offset =
        shard.view->offset + (block.place + done) * sizeOf(view.dtype);
    visit(piece, view);
  }
}

void forEachRun(const Shard &shard, const Block &block,
                const std::function<void(Run)> &visit) {
  const Shape &global = shard.global_shape, &local = blockShape(shard);
  // A run spans the last dimension that is cut, and all after it.
  size_t outer = 0;
  for (size_t dim = 0; dim < global.size(); ++dim)
    if (local[dim] != global[dim] || block.extent[dim] != global[dim])
      outer = dim;
  int64_t count = elementCount(std::span(block.extent).subspan(outer));
  int64_t runs = elementCount(std::span(block.extent).first(outer));

  auto findRun = [&](int64_t number) {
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
    return run;
  };
  auto numbers = std::views::iota(int64_t{0}, count > 0 ? runs : 0);
  auto next = std::ranges::partition_point(numbers, [&](int64_t number) {
    return findRun(number).local + count <= block.first;
  });
  for (; next != numbers.end(); ++next) {
    Run run = findRun(*next);
    int64_t first = std::max(run.local, block.first);
    int64_t end = std::min(run.local + count, block.first + block.count);
    if (first >= end)
      return;
    visit({run.global + first - run.local, first - block.first, end - first});
  }
}

void fillShard(const Shard &shard, const Mesh &mesh, Executor &executor,
               int rank,
               const std::function<void(int64_t, std::span<float>)> &read) {
  std::vector<float> values;
  forEachPiece(
      shard, mesh.blockOf(shard, rank),
      [&](const Block &piece, const View &view) {
        values.assign(piece.count, 0);
        forEachRun(shard, piece, [&](Run run) {
          read(run.global, std::span(values).subspan(run.local, run.count));
        });
        if (view.dtype == DType::F32)
          return executor.write(view, std::as_bytes(std::span(values)));
        std::vector<BFloat16> rounded(values.begin(), values.end());
        executor.write(view, std::as_bytes(std::span(rounded)));
      });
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
    forEachPiece(shard, mesh.blockOf(shard, holder),
                 [&](const Block &piece, const View &view) {
                   values.resize(piece.count);
                   std::span<std::byte> bytes =
                       std::as_writable_bytes(std::span(values));
                   if (isOwn)
                     executor.read(view, values);
                   else
                     world.exchange({}, {{Incoming{holder, bytes}}}, purpose);
                   if (!world.isRoot())
                     return world.exchange({{Outgoing{0, bytes}}}, {}, purpose);
                   forEachRun(shard, piece, [&](Run run) {
                     visit(run.global,
                           std::span(values).subspan(run.local, run.count));
                   });
                 });
  }
}

} // namespace sprun
