// How a mesh's groups of ranks lie on nodes.

#ifndef SPCC_COST_NODES_H
#define SPCC_COST_NODES_H

#include "spcc/Dialect/Plan/IR/PlanOps.h"

namespace spcc {

/// Each node has consecutive ranks.
class Nodes {
public:
  Nodes(graph::MeshAttr mesh, int64_t devicesPerNode)
      : mesh(mesh), devicesPerNode(devicesPerNode) {}

  /// The ranks of a group that share the first node, in the group that has the
  /// fewest there.
  int64_t countNeighbours(graph::AxesAttr axes);

  /// `Network` if any of the collective's groups spans nodes.
  plan::Stream chooseStream(plan::CollectiveOp op);

private:
  graph::MeshAttr mesh;
  int64_t devicesPerNode;
  llvm::DenseMap<mlir::Attribute, int64_t> neighbours;
};

} // namespace spcc

#endif // SPCC_COST_NODES_H
