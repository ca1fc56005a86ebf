#include "host/tests/Scenario.h"

static void produceAndConsume(cudaStream_t consumer, float *source,
                              float *middle, float *result, bool skipsWait) {
  cudaStream_t producer = makeStream();
  waitFor(producer, consumer);
  check(copy(middle, source, producer));
  if (!skipsWait)
    waitFor(consumer, producer);
  check(copy(result, middle, consumer));
  // This wait comes too late to count.
  waitFor(consumer, producer);
}

static void missingWait(bool planted) {
  float *result = allocate(1);
  produceAndConsume(makeStream(), upload(7), allocate(1), result, planted);
  expectOnDevice(result, 7);
}

static void missingWaitInGraph(bool planted) {
  float *source = allocatePinned(0), *middle = allocate(1),
        *result = allocate(1);
  cudaStream_t stream = makeStream();
  beginCapture(stream);
  produceAndConsume(stream, source, middle, result, planted);
  cudaGraphExec_t graph = endCapture(stream);
  for (float value : {7, 8}) {
    *source = value;
    check(cudaGraphLaunch(graph, stream));
    expectOnDevice(result, value);
  }
}

static void overwriteBeforeRead(bool planted) {
  float *shared = upload(1), *next = upload(2), *result = allocate(1);
  cudaStream_t reader = makeStream(), writer = makeStream();
  check(copy(result, shared, reader));
  if (!planted)
    waitFor(writer, reader);
  check(copy(shared, next, writer));
  expectOnDevice(result, 1);
}

static void staleEvent(bool planted) {
  float *source = upload(7), *middle = allocate(1), *result = allocate(1);
  cudaStream_t producer = makeStream(), consumer = makeStream();
  cudaEvent_t event = record(producer);
  check(copy(middle, source, producer));
  if (!planted)
    check(cudaEventRecord(event, producer));
  check(cudaStreamWaitEvent(consumer, event));
  check(cudaEventRecord(event, producer));
  check(copy(result, middle, consumer));
  expectOnDevice(result, 7);
}

static void pinnedReuse(bool planted) {
  float *pinned = allocatePinned(1), *result = allocate(1);
  cudaStream_t stream = makeStream();
  check(copy(result, pinned, stream));
  if (!planted)
    check(cudaEventSynchronize(record(stream)));
  *pinned = 2;
  expectOnDevice(result, 1);
}

static void ignoredQuery(bool planted) {
  float *pinned = allocatePinned(0);
  cudaStream_t stream = makeStream();
  check(copy(pinned, upload(7), stream));
  while (cudaStreamQuery(stream) == cudaErrorNotReady && !planted) {
  }
  expectValue(*pinned, 7);
}

static void defaultStream(bool planted) {
  float *memory = allocate(1), *result = allocate(1), value = 7;
  check(cudaMemcpy(memory, &value, sizeof(value), cudaMemcpyHostToDevice));
  value = 8;
  check(copy(result, memory,
             makeStream(planted ? cudaStreamNonBlocking : cudaStreamDefault)));
  expectOnDevice(result, 7);
}

static void unwrittenMemory(bool planted) {
  size_t count = size_t(16) << 30;
  float *last = allocate(count) + count - 1;
  if (!planted)
    check(cudaMemset(last, 0, sizeof(float)));
  expectOnDevice(last, 0);
}

static void copyPastEnd(bool planted) {
  float *from = upload(std::vector<float>{1, 2, 3, 4, 5, 6}), *to = allocate(4);
  size_t width = 2 * sizeof(float);
  check(cudaMemcpy2DAsync(to, width, from + (planted ? 2 : 1),
                          3 * sizeof(float), width, 2, cudaMemcpyDeviceToDevice,
                          makeStream()));
  expect(download(to, 4) == std::vector<float>{2, 3, 5, 6},
         "the rows are wrong");
}

static void allocationInCapture(bool planted) {
  cudaStream_t stream = makeStream();
  float *memory = planted ? nullptr : allocate(1);
  beginCapture(stream);
  check(cudaMemsetAsync(planted ? allocate(1) : memory, 0, sizeof(float),
                        stream));
  check(cudaGraphLaunch(endCapture(stream), stream));
  expectOnDevice(memory, 0);
}

static void unjoinedCapture(bool planted) {
  float *source = upload(7), *result = allocate(1);
  cudaStream_t origin = makeStream(), branch = makeStream();
  beginCapture(origin);
  waitFor(branch, origin);
  check(copy(result, source, branch));
  if (!planted)
    waitFor(origin, branch);
  check(cudaGraphLaunch(endCapture(origin), origin));
  expectOnDevice(result, 7);
}

static void notEmulated(bool planted) {
  check(planted ? cudaCtxResetPersistingL2Cache() : cudaDeviceSynchronize());
}

static const bool added =
    addScenarios({{"missing-wait", missingWait},
                  {"missing-wait-in-graph", missingWaitInGraph},
                  {"overwrite-before-read", overwriteBeforeRead},
                  {"stale-event", staleEvent},
                  {"pinned-reuse", pinnedReuse},
                  {"ignored-query", ignoredQuery},
                  {"default-stream", defaultStream},
                  {"unwritten-memory", unwrittenMemory},
                  {"copy-past-end", copyPastEnd},
                  {"allocation-in-capture", allocationInCapture},
                  {"unjoined-capture", unjoinedCapture},
                  {"not-emulated", notEmulated}});
