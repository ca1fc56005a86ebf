#include "plan/Mesh.h"

#include "plan/BufferUses.h"
#include <ranges>

namespace sprun {

Mesh::Mesh(const Plan &plan) {
  for (const schema::MeshAxisT &axis : std::views::reverse(plan.mesh)) {
    axes.emplace_back(axis.name, static_cast<int>(axis.size), ranks);
    ranks *= axes.back().size;
  }
}

bool Mesh::hasAxis(std::string_view name) const {
  return findNamed(axes, name) != nullptr;
}

int Mesh::groupSize(AxisNames names) const {
  int size = 1;
  for (const std::string &name : names)
    size *= axis(name).size;
  return size;
}

int Mesh::indexOf(int rank, AxisNames names) const {
  int index = 0;
  for (const std::string &name : names)
    index =
        index * axis(name).size + rank / axis(name).stride % axis(name).size;
  return index;
}

std::vector<int> Mesh::groupOf(int rank, AxisNames names) const {
  std::vector<int> group = {rank};
  for (const std::string &name : names) {
    const Axis &along = axis(name);
    int own = rank / along.stride % along.size;
    std::vector<int> wider;
    for (int member : group)
      for (int index = 0; index < along.size; ++index)
        wider.push_back(member + (index - own) * along.stride);
    group = std::move(wider);
  }
  return group;
}

int64_t Mesh::offsetOf(const View &view, int rank) const {
  return view.offset + view.shift_bytes * indexOf(rank, view.shift_axes);
}

int64_t Mesh::endOf(const View &view) const {
  return view.offset + view.shift_bytes * (groupSize(view.shift_axes) - 1) +
         spanBytes(view);
}

Block Mesh::blockOf(const Shard &shard, int rank) const {
  Block block;
  for (size_t dim = 0; dim < shard.axes.size(); ++dim) {
    int64_t local = blockShape(shard)[dim];
    block.start.push_back(local * indexOf(rank, shard.axes[dim].names));
    block.extent.push_back(std::clamp<int64_t>(
        shard.global_shape[dim] - block.start.back(), 0, local));
  }
  block.count = elementCount(blockShape(shard));
  if (shard.cut) {
    int64_t size = countHeld(shard);
    int64_t own = size * indexOf(rank, shard.cut->axes) - shard.cut->start;
    block.first = std::clamp<int64_t>(own, 0, block.count);
    block.count = std::clamp<int64_t>(own + size, 0, block.count) - block.first;
    block.place = block.first - own;
  }
  return block;
}

static std::vector<std::string> listShardingAxes(const Shard &shard) {
  std::vector<std::string> names;
  for (const schema::AxesT &dim : shard.axes)
    names.insert(names.end(), dim.names.begin(), dim.names.end());
  if (shard.cut)
    names.insert(names.end(), shard.cut->axes.begin(), shard.cut->axes.end());
  return names;
}

std::vector<int> Mesh::holdersOf(const Shard &shard, int rank) const {
  return groupOf(rank, listShardingAxes(shard));
}

std::vector<std::string> Mesh::replicaAxesOf(const Shard &shard) const {
  std::vector<std::string> sharding = listShardingAxes(shard), names;
  for (const Axis &each : axes)
    if (std::ranges::count(sharding, each.name) == 0)
      names.push_back(each.name);
  return names;
}

} // namespace sprun
