#include "spcc/Cost/Nodes.h"

namespace spcc {

int64_t Nodes::countNeighbours(graph::AxesAttr axes) {
  int64_t &fewest = neighbours[axes];
  if (fewest > 0)
    return fewest;
  llvm::SmallDenseMap<int64_t, int64_t> membersByGroup;
  int64_t ranks = mesh.getSize(mesh.getAxes());
  for (int64_t rank = 0; rank < std::min(devicesPerNode, ranks); ++rank) {
    // A group is known by its first rank.
    int64_t first = rank, stride = ranks;
    for (auto [axis, size] : llvm::zip(mesh.getAxes(), mesh.getSizes())) {
      stride /= size;
      if (llvm::is_contained(axes.getValue(), axis))
        first -= rank / stride % size * stride;
    }
    ++membersByGroup[first];
  }
  return fewest = *llvm::min_element(llvm::make_second_range(membersByGroup));
}

plan::Stream Nodes::chooseStream(plan::CollectiveOp op) {
  return countNeighbours(op.getAxes()) < mesh.getSize(op.getAxes().getValue())
             ? plan::Stream::Network
             : plan::Stream::Communication;
}

} // namespace spcc
