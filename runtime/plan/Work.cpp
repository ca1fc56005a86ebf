#include "plan/Work.h"

#include "plan/LaunchArguments.h"
#include "plan/TrainingContract.h"

namespace sprun {

static const View &maskOf(const Launch &attention) {
  return *findNamed(attention.reads, kernelOf(attention).maskOperand)->view;
}

int64_t windowOf(const Launch &attention, const Plan &plan) {
  const View &mask = maskOf(attention);
  for (const Input &input : plan.inputs)
    if (input.window > 0 && input.shard->view->offset == mask.offset)
      return input.window;
  return 0;
}

double operationsPerPair(const Launch &launch) {
  const kernels::KernelSpec &kernel = kernelOf(launch);
  return kernel.unit == kernels::WorkUnit::OperationsPerPair
             ? kernel.work(listOperands(launch), /*visiblePairs=*/1)
             : 0;
}

static kernels::MaskOutline outlineMask(const Launch &attention,
                                        const Plan &plan) {
  const Shape &shape = maskOf(attention).shape;
  const Input *positions = findInput(plan, Role::Positions),
              *mask = findInput(plan, Role::Mask);
  return {.rows = shape[0],
          .length = shape[2],
          .longestDocument = positions ? positions->limit : 0,
          .window = windowOf(attention, plan),
          .isBidirectional = mask && !mask->is_causal};
}

double workOf(const Launch &launch, const Plan &plan) {
  const kernels::KernelSpec &kernel = kernelOf(launch);
  std::vector<kernels::NamedScalar> scalars;
  scalars.reserve(launch.scalars.size());
  for (const auto &scalar : launch.scalars)
    scalars.push_back({scalar.name, scalar.value});
  return kernel.work(listOperands(launch),
                     kernel.unit == kernels::WorkUnit::OperationsPerPair
                         ? estimateVisiblePairs(outlineMask(launch, plan))
                         : 0,
                     scalars);
}

int64_t sentBytes(const Collective &collective, const Mesh &mesh) {
  return sentBytes(collective.kind, byteCount(*collective.send),
                   mesh.groupSize(collective.axes));
}

int64_t sentBytes(CollectiveKind kind, int64_t bytes, int64_t ranks) {
  if (kind == CollectiveKind::AllGather)
    return bytes * (ranks - 1);
  // An all-reduce is a reduce-scatter and an all-gather.
  return (kind == CollectiveKind::AllReduce ? 2 : 1) *
         (bytes - (bytes + ranks - 1) / ranks);
}

} // namespace sprun
