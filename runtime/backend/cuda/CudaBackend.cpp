// The cuda module: one GPU, and a CUDA stream for each of the plan's.

#include "backend/cuda/GeneratedCode.h"
#include "backend/cuda/Gpu.h"
#include "backend/cuda/Graphs.h"
#include "backend/cuda/Kernels.h"
#include "backend/cuda/Matmul.h"
#include "backend/cuda/Transfers.h"

// Some small installations of CUDA lack it, and only profilers need it.
#if __has_include(<nvtx3/nvToolsExt.h>)
#include <nvtx3/nvToolsExt.h>
#endif

namespace sprun::cuda {
namespace {

/// A launch blocks, with no deadline, once a stream's queue is full. So the
/// host leaves a mark after each lap of tasks, and stays a few laps ahead.
constexpr size_t tasksPerLap = 64, lapsAhead = 4;

struct Queue {
  explicit Queue(bool isUrgent) {
    int least = 0, greatest = 0;
    check(cudaDeviceGetStreamPriorityRange(&least, &greatest),
          "creating a stream");
    cudaStream_t created = nullptr;
    check(cudaStreamCreateWithPriority(&created, cudaStreamNonBlocking,
                                       isUrgent ? greatest : least),
          "creating a stream");
    stream.reset(created);
    std::ranges::generate(laps, [] { return makeEvent(); });
  }

  Owned<cudaStream_t, cudaStreamDestroy> stream;
  std::array<Event, lapsAhead> laps;
  Event drained = makeEvent();
  size_t lapsDone = 0, tasksInLap = 0;
};

/// A kernel that has several declares its count in Kernels.h.
int64_t countOwnAlgorithms(const auto &call, Target target) {
  if constexpr (requires { countAlgorithms(call, target); })
    return countAlgorithms(call, target);
  else
    return 1;
}

class CudaBackend final : public Backend {
public:
  explicit CudaBackend(const BackendOptions &options)
      : target(options.target), gpu(takeGpu(options)), graphs(options.world),
        collectives(std::make_unique<Collectives>(options.world, gpu,
                                                  options.usesCopyEngines)),
        transfers(*collectives) {}

  /// Freeing memory waits for the GPU, so stuck collectives must end first.
  ~CudaBackend() override { collectives.reset(); }

  std::byte *allocate(int64_t bytes) override {
    checkFreeMemory(gpu, bytes);
    allocatedBytes += bytes;
    if (collectives->communicators.usesCopyEngines)
      return collectives->communicators.allocate(bytes);
    void *memory = nullptr;
    check(cudaMalloc(&memory, bytes), "allocating the arena");
    allocations.emplace_back(memory);
    return static_cast<std::byte *>(memory);
  }

  std::byte *allocateOnHost(int64_t bytes) override {
    void *memory = nullptr;
    check(cudaHostAlloc(&memory, bytes, cudaHostAllocDefault),
          "pinning the host's memory for --offload");
    pinned.emplace_back(memory);
    return static_cast<std::byte *>(memory);
  }

  void loadCode(const Plan &plan) override { generated.emplace(plan); }

  Task prepare(const KernelCall &call, Stream stream) override {
    return prepareOn(gpu.multiprocessors, call, stream);
  }

  int64_t countAlgorithms(const KernelCall &call) override {
    return std::visit(
        [&]<typename Kernel>(const Kernel &kernel) -> int64_t {
          if constexpr (std::constructible_from<Product, Kernel>)
            return matmuls.countAlgorithms(Product(kernel));
          else
            return countOwnAlgorithms(kernel, target);
        },
        call);
  }

  Task prepareBesideCollective(const KernelCall &call, Stream stream) override {
    int spared = std::min(collectives->communicators.settings.channels,
                          gpu.multiprocessors / 4);
    return prepareOn(gpu.multiprocessors - spared, call, stream);
  }

  Task prepare(CollectiveCall call, Stream stream) override {
    return paced(collectives->prepare(std::move(call), get(stream)), stream);
  }

  Task prepare(TransferCall call, Stream stream) override {
    return paced(
        [call, queue = get(stream)] {
          check(cudaMemcpyAsync(call.to, call.from, call.bytes,
                                cudaMemcpyDefault, queue),
                "copying between the GPU and the host");
        },
        stream);
  }

  Task combine(std::span<const Task> launches, Stream stream) override {
    Task graph = graphs.capture(launches, get(stream));
    return graph ? paced(std::move(graph), stream, launches.size()) : Task();
  }

  void connect(std::span<const CollectiveGroup> groups) override {
    for (const CollectiveGroup &group : groups) {
      int64_t before = askForMemory().free;
      collectives->communicators.connect(group);
      ncclBytes += before - askForMemory().free;
    }
  }

  std::optional<DeviceMemory> measureMemory() const override {
    DeviceMemory memory = askForMemory();
    return {{memory.total, memory.free, allocatedBytes, ncclBytes}};
  }

  void record(uint32_t event, Stream stream) override {
    cuda::record(getEvent(event), get(stream));
  }

  void wait(uint32_t event, Stream stream) override {
    check(cudaStreamWaitEvent(get(stream), getEvent(event).get(), 0),
          "waiting for an event");
  }

  void upload(std::byte *to, std::span<const std::byte> from,
              Stream stream) override {
    transfers.upload(to, from, get(stream));
  }

  void download(std::span<std::byte> to, const std::byte *from,
                Stream stream) override {
    transfers.download(to, from, get(stream));
  }

  void synchronize() override {
    for (Queue &queue : queues) {
      cuda::record(queue.drained, queue.stream.get());
      collectives->await(queue.drained);
    }
    transfers.finish();
  }

  void catchUp() override {
    collectives->await(lastCatchUp);
    cuda::record(lastCatchUp, get(Stream::Compute));
  }

  void stamp(Stream stream) override {
    cuda::record(stamps.emplace_back(makeEvent(cudaEventDefault)), get(stream));
  }

  std::vector<double> takeStamps() override {
    std::vector<double> seconds;
    for (const Event &event : stamps) {
      float milliseconds = 0;
      check(cudaEventElapsedTime(&milliseconds, stamps.front().get(),
                                 event.get()),
            "timing the work on the GPU");
      seconds.push_back(milliseconds / 1e3);
    }
    stamps.clear();
    return seconds;
  }

#ifdef NVTX_VERSION
  void openRange(const std::string &name) override {
    nvtxRangePushA(name.c_str());
  }
  void closeRange() override { nvtxRangePop(); }
#endif

  double peakRate() const override { return findPeakRate(gpu); }
  std::string describe() const override { return gpu.name; }
  std::string identify() const override { return gpu.identity; }

private:
  Task prepareOn(int multiprocessors, const KernelCall &call, Stream stream) {
    auto prepareOne = [&](const auto &kernel) {
      return prepareKernel(kernel, multiprocessors, get(stream));
    };
    return paced(std::visit(prepareOne, call), stream);
  }

  template <typename Kernel>
    requires std::constructible_from<Product, Kernel>
  Task prepareKernel(const Kernel &call, int multiprocessors,
                     cudaStream_t stream) {
    return matmuls.prepare(
        Product(call),
        multiprocessors < gpu.multiprocessors ? multiprocessors : 0, stream);
  }

  template <typename Kernel>
  Task prepareKernel(const Kernel &call, int multiprocessors,
                     cudaStream_t stream) {
    Launcher launcher(std::string(Kernel::name), target, multiprocessors,
                      stream);
    if constexpr (std::is_same_v<Kernel, kernels::Generated<Tensor>>)
      generated->add(call, launcher);
    else
      addKernel(call, launcher);
    return std::move(launcher).finish();
  }

  Queue &queueOf(Stream stream) { return queues[static_cast<size_t>(stream)]; }
  cudaStream_t get(Stream stream) { return queueOf(stream).stream.get(); }

  const Event &getEvent(uint32_t number) {
    Event &event = events[number];
    if (!event)
      event = makeEvent();
    return event;
  }

  Task paced(Task task, Stream stream, size_t weight = 1) {
    return [this, &queue = queueOf(stream), task = std::move(task), weight] {
      task();
      if (graphs.isCapturing())
        return;
      queue.tasksInLap += weight;
      if (queue.tasksInLap < tasksPerLap)
        return;
      queue.tasksInLap = 0;
      const Event &lap = queue.laps[queue.lapsDone++ % lapsAhead];
      collectives->await(lap);
      cuda::record(lap, queue.stream.get());
    };
  }

  Target target;
  Gpu gpu;
  std::optional<GeneratedCode> generated;
  Graphs graphs;
  /// Communication goes first when both have blocks to start, as peers wait. It
  /// pre-empts nothing, which is why some kernels leave room for it.
  std::array<Queue, 4> queues = {Queue(false), Queue(true), Queue(false),
                                 Queue(true)};
  std::map<uint32_t, Event> events;
  std::vector<Event> stamps;
  Event lastCatchUp = makeEvent();
  std::vector<Owned<void *, cudaFree>> allocations;
  std::vector<Owned<void *, cudaFreeHost>> pinned;
  int64_t allocatedBytes = 0, ncclBytes = 0;
  Matmuls matmuls;
  std::unique_ptr<Collectives> collectives;
  Transfers transfers;
};

} // namespace
} // namespace sprun::cuda

extern "C" [[gnu::visibility("default")]] sprun::Backend *
sprunCreateCudaBackend(const sprun::BackendOptions &options) {
  return new sprun::cuda::CudaBackend(options);
}
