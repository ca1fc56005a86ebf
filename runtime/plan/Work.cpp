#include "plan/Work.h"

#include "plan/TrainingContract.h"

namespace sprun {

/// The pairs of tokens in a row that see each other.
static double countPairs(const View &mask, const Plan &plan) {
  auto length = static_cast<double>(mask.shape[2]);
  double document = length, window = length;
  for (const Input &input : plan.inputs) {
    if (input.name == inputs::positions && input.limit > 0)
      document = std::min(document, static_cast<double>(input.limit));
    if (input.window > 0 && input.shard->view->offset == mask.offset)
      window = static_cast<double>(input.window);
  }
  window = std::min(window, document);
  double behind = window - window * window / (2 * document);
  return length * behind * (isBidirectional(objectiveOf(plan)) ? 2 : 1);
}

double workOf(const Launch &launch, const Plan &plan) {
  auto read = [&](std::string_view name) -> const View & {
    return *findNamed(launch.reads, name)->view;
  };
  if (launch.kernel == "matmul")
    return 2 * static_cast<double>(elementCount(read("a").shape)) *
           static_cast<double>(read("b").shape[1]);
  if (launch.kernel.starts_with("flash_mask")) {
    const Shape &q = read("q").shape;
    return (launch.kernel == "flash_mask" ? 4 : 10) *
           countPairs(read("mask"), plan) *
           static_cast<double>(q[0] * q[2] * q[3]);
  }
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
