#include "backend/cuda/Graphs.h"

#include "backend/cuda/Check.h"
#include "support/Text.h"

#include <cstdlib>

namespace sprun::cuda {
namespace {

/// A graph's own launch costs about as much as a few kernels'.
constexpr size_t leastLaunches = 4;

using Graph = Owned<cudaGraph_t, cudaGraphDestroy>;
using Executable = Owned<cudaGraphExec_t, cudaGraphExecDestroy>;

/// A graph would hide its layers' ranges from a profiler, which NVTX finds by
/// the second variable.
bool areGraphsWanted() {
  const char *setting = std::getenv("SPRUN_CUDA_GRAPHS");
  std::string_view value = setting ? setting : "";
  if (value.empty())
    return !std::getenv("NVTX_INJECTION64_PATH");
  if (value != "0" && value != "1")
    throw badInput("SPRUN_CUDA_GRAPHS must be 0 or 1, not '{}'",
                   printable(value));
  return value == "1";
}

Graph recordGraph(std::span<const Task> launches, cudaStream_t stream) {
  // The relaxed mode lets cuBLASLt load its kernels as it first meets them.
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeRelaxed),
        "starting a graph");
  cudaGraph_t graph = nullptr;
  try {
    for (const Task &launch : launches)
      launch();
  } catch (const Error &) {
    if (cudaStreamEndCapture(stream, &graph) == cudaSuccess)
      static_cast<void>(cudaGraphDestroy(graph));
    throw;
  }
  check(cudaStreamEndCapture(stream, &graph), "ending a graph");
  return Graph(graph);
}

Executable instantiate(const Graph &graph, cudaStream_t stream) {
  cudaGraphExec_t created = nullptr;
  check(cudaGraphInstantiate(&created, graph.get(), 0), "preparing a graph");
  Executable executable(created);
  // Otherwise its first launch would take memory in the middle of a step.
  check(cudaGraphUpload(created, stream), "uploading a graph");
  return executable;
}

} // namespace

Graphs::Graphs(const World &world)
    : world(world), isEnabled(areGraphsWanted()) {}

Task Graphs::capture(std::span<const Task> launches, cudaStream_t stream) {
  if (!isEnabled || launches.size() < leastLaunches)
    return {};
  Task task;
  capturing = true;
  try {
    std::shared_ptr graph = instantiate(recordGraph(launches, stream), stream);
    task = [graph, stream] {
      check(cudaGraphLaunch(graph.get(), stream), "launching a graph");
    };
  } catch (const Error &error) {
    isEnabled = false;
    // cuBLASLt would take the stale error for one of its own launches'.
    static_cast<void>(cudaGetLastError());
    fmt::print(stderr,
               "sprun: warning: {} launches kernels one by one, as it cannot "
               "make a CUDA graph. {}\n",
               world.nameOf(world.rank()), error.what());
  }
  capturing = false;
  return task;
}

} // namespace sprun::cuda
