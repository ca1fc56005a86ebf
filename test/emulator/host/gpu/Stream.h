// Streams, and the order that they give to work.

#ifndef SPCC_TEST_EMULATOR_HOST_GPU_STREAM_H
#define SPCC_TEST_EMULATOR_HOST_GPU_STREAM_H

#include "host/gpu/Capture.h"
#include "host/gpu/Handles.h"

namespace emulator {

struct Stream {
  int device;
  unsigned flags = cudaStreamDefault;
  int priority = 0;
  bool isLegacy = false;
  /// The last work that was queued.
  NodePtr tail;
  CapturePoint captured;

  /// Queues the work, or adds it to the capture.
  void submit(Work work);
  /// A node after all that work queued now would come after. The legacy stream
  /// and the blocking streams wait for each other.
  NodePtr head() const;
  /// Refuses while the stream is being captured.
  void requireNotCaptured() const;
};

using Streams = Handles<cudaStream_t, Stream, cudaErrorInvalidResourceHandle>;

/// Knows the default stream too.
Stream &findStream(cudaStream_t handle);
Stream &findStreamOn(int device, cudaStream_t handle);

/// Its work still runs, when the device is synchronized.
void destroyStream(cudaStream_t handle);
/// A node after all that is queued on the device.
NodePtr allWorkOf(int device);

} // namespace emulator

#endif // SPCC_TEST_EMULATOR_HOST_GPU_STREAM_H
