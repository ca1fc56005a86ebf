// What the test programs of the stand-ins share.

#ifndef SPCC_TEST_EMULATOR_HOST_TESTS_SUPPORT_H
#define SPCC_TEST_EMULATOR_HOST_TESTS_SUPPORT_H

#include <cstdio>
#include <cstdlib>
#include <cuda_runtime.h>
#include <span>
#include <vector>

inline void expect(bool condition, const char *what) {
  if (condition)
    return;
  std::fprintf(stderr, "failed: %s\n", what);
  // Other ranks may be threads, which must not see static destructors run.
  std::fflush(nullptr);
  std::_Exit(1);
}

inline void check(cudaError_t status) {
  expect(status == cudaSuccess, cudaGetErrorName(status));
}

template <typename Element = float>
Element *allocate(size_t count) {
  Element *memory = nullptr;
  check(cudaMalloc(&memory, count * sizeof(Element)));
  return memory;
}

inline float *allocatePinned(float value) {
  float *memory = nullptr;
  check(cudaMallocHost(&memory, sizeof(float)));
  *memory = value;
  return memory;
}

template <typename Element>
Element *upload(const std::vector<Element> &values) {
  auto *memory = allocate<Element>(values.size());
  check(cudaMemcpy(memory, values.data(), std::span(values).size_bytes(),
                   cudaMemcpyHostToDevice));
  check(cudaStreamSynchronize(nullptr));
  return memory;
}

inline float *upload(float value) { return upload(std::vector{value}); }

template <typename Element>
std::vector<Element> download(const Element *memory, size_t count) {
  std::vector<Element> values(count);
  check(cudaDeviceSynchronize());
  check(cudaMemcpy(values.data(), memory, count * sizeof(Element),
                   cudaMemcpyDeviceToHost));
  return values;
}

inline void expectValue(float actual, float expected) {
  if (actual != expected)
    std::fprintf(stderr, "got %g, not %g\n", actual, expected);
  expect(actual == expected, "a value is wrong");
}

inline void expectOnDevice(const float *memory, float expected) {
  expectValue(download(memory, 1)[0], expected);
}

inline cudaError_t copy(float *to, const float *from, cudaStream_t stream) {
  return cudaMemcpyAsync(to, from, sizeof(float), cudaMemcpyDefault, stream);
}

inline cudaStream_t makeStream(unsigned flags = cudaStreamNonBlocking) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

inline cudaEvent_t makeEvent(unsigned flags = cudaEventDisableTiming) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags));
  return event;
}

inline cudaEvent_t record(cudaStream_t stream) {
  cudaEvent_t event = makeEvent();
  check(cudaEventRecord(event, stream));
  return event;
}

inline void waitFor(cudaStream_t waiter, cudaStream_t awaited) {
  check(cudaStreamWaitEvent(waiter, record(awaited)));
}

inline void beginCapture(cudaStream_t stream) {
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
}

inline cudaGraphExec_t endCapture(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  cudaGraphExec_t executable = nullptr;
  check(cudaStreamEndCapture(stream, &graph));
  check(cudaGraphInstantiate(&executable, graph));
  check(cudaGraphDestroy(graph));
  return executable;
}

#endif // SPCC_TEST_EMULATOR_HOST_TESTS_SUPPORT_H
