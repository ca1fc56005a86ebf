// Stream capture, and the graphs that it makes.

#ifndef SPCC_TEST_EMULATOR_HOST_GPU_CAPTURE_H
#define SPCC_TEST_EMULATOR_HOST_GPU_CAPTURE_H

#include "host/gpu/Queue.h"

#include <cuda_runtime_api.h>
#include <set>
#include <thread>

namespace emulator {

/// The nodes of a graph that the next one comes after.
using Frontier = std::set<size_t>;

struct Graph {
  struct Node {
    int device;
    Work work;
    Frontier after;
  };
  std::vector<Node> nodes;
  /// Lets a library see whether a graph or a copy of it still exists.
  std::vector<std::shared_ptr<void>> tokens;

  /// Whether every node leads to one of these.
  bool endsAt(Frontier frontier) const;
  /// Returns a node that comes after all of the graph's.
  NodePtr enqueueAfter(const NodePtr &start) const;
};

struct Stream;

struct Capture {
  const Stream *origin;
  cudaStreamCaptureMode mode;
  std::thread::id thread = std::this_thread::get_id();
  Graph graph;
  bool invalidated = false, ended = false;

  /// Refuses the call, and spoils the capture.
  [[noreturn]] void invalidate(cudaError_t status, const char *why);
  void requireValid() const;
};

/// Where a stream or an event stands in a capture.
struct CapturePoint {
  std::shared_ptr<Capture> capture;
  Frontier frontier;

  bool isActive() const { return capture && !capture->ended; }
};

std::shared_ptr<Capture> beginCapture(const Stream &origin,
                                      cudaStreamCaptureMode mode);
void endCapture(Capture &capture);

cudaStreamCaptureMode &threadCaptureMode();

/// For calls that allocate or wait, which a graph would not repeat. The modes
/// of the thread and of the captures say whether they are refused.
void requireNoCapture();

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_GPU_CAPTURE_H
