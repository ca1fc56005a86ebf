#include "host/cudart/Entry.h"
#include "host/gpu/Stream.h"

using namespace emulator;

namespace {

struct Executable {
  Graph graph;
  /// Launches of one graph never overlap.
  NodePtr lastLaunch;
};

using Graphs = Handles<cudaGraph_t, Graph, cudaErrorInvalidValue>;
using Executables = Handles<cudaGraphExec_t, Executable, cudaErrorInvalidValue>;

} // namespace

cudaError_t cudaStreamBeginCapture(cudaStream_t handle,
                                   cudaStreamCaptureMode mode) {
  return runtimeCall([&] {
    Stream &stream = findStream(handle);
    require(!stream.isLegacy, cudaErrorStreamCaptureUnsupported,
            "the default stream cannot be captured");
    require(!stream.captured.isActive(), cudaErrorIllegalState,
            "the stream is already being captured");
    stream.captured = {beginCapture(stream, mode)};
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t *result) {
  return runtimeCall([&] {
    *result = nullptr;
    Stream &stream = findStream(handle);
    require(stream.captured.isActive(), cudaErrorIllegalState,
            "the stream is not being captured");
    Capture &capture = *stream.captured.capture;
    if (capture.origin != &stream)
      capture.invalidate(cudaErrorStreamCaptureUnmatched,
                         "the capture began in another stream");
    if (capture.mode != cudaStreamCaptureModeRelaxed &&
        capture.thread != std::this_thread::get_id())
      capture.invalidate(cudaErrorStreamCaptureWrongThread,
                         "the capture began in another thread");
    endCapture(capture);
    Graph graph = std::move(capture.graph);
    capture.requireValid();
    require(graph.endsAt(stream.captured.frontier),
            cudaErrorStreamCaptureUnjoined,
            "the stream has not waited for all the work of the capture");
    *result = Graphs::add(std::move(graph));
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream,
                                  cudaStreamCaptureStatus *status) {
  return runtimeCall([&] {
    const CapturePoint &point = findStream(stream).captured;
    *status = !point.isActive()            ? cudaStreamCaptureStatusNone
              : point.capture->invalidated ? cudaStreamCaptureStatusInvalidated
                                           : cudaStreamCaptureStatusActive;
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode *mode) {
  return runtimeCall([&] { std::swap(*mode, threadCaptureMode()); });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t *executable, cudaGraph_t graph,
                                 unsigned long long flags) {
  return runtimeCall([&] {
    if (flags != 0 && flags != cudaGraphInstantiateFlagUseNodePriority)
      throw fault("graph flags {:#x} are not emulated", flags);
    require(!std::getenv("SP_EMULATE_NO_GRAPHS"), cudaErrorMemoryAllocation,
            "SP_EMULATE_NO_GRAPHS is set");
    *executable = Executables::add({Graphs::get(graph)});
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t *executable,
                                          cudaGraph_t graph,
                                          unsigned long long flags) {
  return cudaGraphInstantiate(executable, graph, flags);
}

cudaError_t cudaGraphUpload(cudaGraphExec_t handle, cudaStream_t stream) {
  return runtimeCall([&] {
    Executables::get(handle);
    findStream(stream).requireNotCaptured();
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t handle, cudaStream_t streamHandle) {
  return runtimeCall([&] {
    Executable &executable = Executables::get(handle);
    Stream &stream = findStream(streamHandle);
    stream.requireNotCaptured();
    stream.tail = executable.lastLaunch = executable.graph.enqueueAfter(
        join({stream.head(), executable.lastLaunch}));
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return runtimeCall([&] { Graphs::remove(graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return runtimeCall([&] { Executables::remove(executable); });
}
