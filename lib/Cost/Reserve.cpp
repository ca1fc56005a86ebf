#include "spcc/Cost/Reserve.h"

#include "plan/Reserve.h"
#include "spcc/Dialect/Plan/IR/PlanOps.h"

using namespace mlir;

namespace spcc {

int64_t getReserveBytes(ModuleOp module, sprun::Target target) {
  DenseMap<graph::AxesAttr, bool> hasAllToAll;
  for (auto program : module.getOps<plan::ProgramOp>())
    for (auto collective : program.getOps<plan::CollectiveOp>())
      hasAllToAll[collective.getAxes()] |=
          collective.getKind() == plan::CollectiveKind::AllToAll;
  graph::MeshAttr mesh = graph::getMesh(module);
  sprun::Reserve reserve(target, mesh.getSize(mesh.getAxes()));
  for (auto [axes, has] : hasAllToAll)
    reserve.addGroup(mesh.getSize(axes.getValue()), has);
  return reserve.total();
}

} // namespace spcc
