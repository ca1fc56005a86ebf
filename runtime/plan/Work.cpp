#include "plan/Work.h"

#include "plan/TrainingContract.h"

namespace sprun {

int64_t windowOf(const Launch &attention, const Plan &plan) {
  const View &mask = *findNamed(attention.reads, "mask")->view;
  for (const Input &input : plan.inputs)
    if (input.window > 0 && input.shard->view->offset == mask.offset)
      return input.window;
  return 0;
}

double operationsPerPair(const Launch &launch) {
  if (!launch.kernel.starts_with("flash_mask"))
    return 0;
  const Shape &q = findNamed(launch.reads, "q")->view->shape;
  return (launch.kernel == "flash_mask" ? 4 : 10) *
         static_cast<double>(q[2] * q[3]);
}

/// The pairs of tokens that see each other, if each row is one document.
static double countPairs(const Launch &attention, const Plan &plan) {
  const Shape &q = findNamed(attention.reads, "q")->view->shape;
  auto length = static_cast<double>(q[1]);
  double document = length, window = length;
  if (const Input *positions = findNamed(plan.inputs, inputs::positions);
      positions && positions->limit > 0)
    document = std::min(document, static_cast<double>(positions->limit));
  if (int64_t tokens = windowOf(attention, plan))
    window = static_cast<double>(tokens);
  window = std::min(window, document);
  double behind = window - window * window / (2 * document);
  return static_cast<double>(q[0]) * length * behind *
         (isBidirectional(objectiveOf(plan)) ? 2 : 1);
}

double workOf(const Launch &launch, const Plan &plan) {
  auto read = [&](std::string_view name) -> const View & {
    return *findNamed(launch.reads, name)->view;
  };
  if (launch.kernel == "matmul")
    return 2 * static_cast<double>(elementCount(read("a").shape)) *
           static_cast<double>(read("b").shape[1]);
  if (double operations = operationsPerPair(launch); operations > 0)
    return operations * countPairs(launch, plan);
  // These two touch only some rows of their table.
  if (launch.kernel == "gather")
    return 2 * static_cast<double>(byteCount(*launch.writes.front().view));
  if (launch.kernel == "scatter_add")
    return 3 * static_cast<double>(byteCount(read("from")));
  double bytes = 0;
  for (const auto *arguments : {&launch.reads, &launch.writes})
    for (const Argument &argument : *arguments)
      bytes += argument.name == "scratch"
                   ? 0
                   : static_cast<double>(byteCount(*argument.view));
  return bytes;
}

int64_t sentBytes(const Collective &collective, const Mesh &mesh) {
  int64_t ranks = mesh.groupSize(collective.axes),
          bytes = byteCount(*collective.send);
  if (collective.kind == CollectiveKind::AllGather)
    return bytes * (ranks - 1);
  // An all-reduce is a reduce-scatter and an all-gather.
  return (collective.kind == CollectiveKind::AllReduce ? 2 : 1) *
         (bytes - (bytes + ranks - 1) / ranks);
}

} // namespace sprun
