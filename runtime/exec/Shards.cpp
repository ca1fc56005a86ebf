#include "exec/Shards.h"

#include "support/BFloat16.h"

#include <ranges>

namespace sprun {

constexpr int64_t pieceSize = 1 << 20;

/// How many of a block's elements, with their padding, come before a row-major
/// index of the tensor.
static int64_t countBefore(const Shard &shard, const Block &block,
                           int64_t index) {
  const Shape &global = shard.global_shape, &local = blockShape(shard);
  if (index == elementCount(global))
    return elementCount(local);
  int64_t count = 0;
  for (size_t dim = 0; dim < global.size(); ++dim) {
    int64_t stride = elementCount(std::span(global).subspan(dim + 1));
    int64_t within = index / stride - block.start[dim];
    count += std::clamp<int64_t>(within, 0, block.extent[dim]) *
             elementCount(std::span(local).subspan(dim + 1));
    if (within < 0 || within >= block.extent[dim])
      break;
    index %= stride;
  }
  return count;
}

Block narrowBlock(Block block, int64_t first, int64_t end) {
  first = std::clamp(first, block.first, block.first + block.count);
  block.count = std::clamp(end, first, block.first + block.count) - first;
  block.place += first - std::exchange(block.first, first);
  return block;
}

void forEachPiece(
    const Shard &shard, const Block &block,
    const std::function<void(const Block &, const View &)> &visit) {
  Block piece = block;
  View view = *shard.view;
  view.strides = {1};
  auto countInView = [span = shard.nf4_span](int64_t elements) {
    return span > 0 ? elements / span * nf4::countRecordWords(span) : elements;
  };
  for (int64_t done = 0; done < block.count; done += pieceSize) {
    piece.first = block.first + done;
    piece.count = std::min(pieceSize, block.count - done);
    view.shape = {countInView(piece.count)};
    view.offset = shard.view->offset +
                  countInView(block.place + done) * sizeOf(view.dtype);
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

void gatherStretch(const Shard &shard, const Mesh &mesh, Executor &executor,
                   World &world, const Stretch &stretch,
                   std::span<float> values) {
  constexpr std::string_view purpose = "the collection of a tensor";
  bool isWanted = world.rank() == stretch.rank;
  std::vector<float> held;
  auto take = [&](int holder, const Block &piece, const View &view) {
    held.resize(piece.count);
    std::span<std::byte> bytes = std::as_writable_bytes(std::span(held));
    if (holder == world.rank())
      executor.read(view, held);
    else
      world.exchange({}, {{Incoming{holder, bytes}}}, purpose);
    if (!isWanted)
      return world.exchange({{Outgoing{stretch.rank, bytes}}}, {}, purpose);
    forEachRun(shard, piece, [&](Run run) {
      std::copy_n(&held[run.local], run.count,
                  &values[run.global - stretch.start]);
    });
  };
  for (int holder : mesh.holdersOf(shard, stretch.rank)) {
    if (!isWanted && holder != world.rank())
      continue;
    Block block = mesh.blockOf(shard, holder);
    forEachPiece(
        shard,
        narrowBlock(block, countBefore(shard, block, stretch.start),
                    countBefore(shard, block, stretch.start + stretch.count)),
        std::bind_front(take, holder));
  }
}

void gatherToRoot(const Shard &shard, const Mesh &mesh, Executor &executor,
                  World &world, const RunSink &visit) {
  std::vector<float> values;
  int64_t size = elementCount(shard.global_shape);
  for (int64_t start = 0; start < size; start += pieceSize) {
    Stretch stretch{0, start, std::min(pieceSize, size - start)};
    values.resize(world.isRoot() ? stretch.count : 0);
    gatherStretch(shard, mesh, executor, world, stretch, values);
    if (world.isRoot())
      visit(start, values);
  }
}

} // namespace sprun
