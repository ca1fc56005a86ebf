// collective-bench TARGET GPUS WIDTH
//
// With a thread for each GPU, measures the memory that NCCL takes, and the time
// of GEMMs of WIDTH³ beside an all-gather, with and without multiprocessors
// left to it. It prints the first GPU's figures as JSON.

#include "../unit/conformance/ThreadWorld.h"
#include "backend/Backend.h"
#include "support/BFloat16.h"
#include "support/Json.h"
#include "support/Random.h"

#include <thread>

using namespace sprun;

static Json measure(Target target, World &world, int64_t width) {
  constexpr int gemms = 8, repeats = 5;
  int gpus = world.size();
  std::unique_ptr<Backend> backend =
      loadBackend({target, world, {gpus, world.rank(), /*threads=*/1}});
  CollectiveGroup group{std::vector<int>(gpus), /*hasAllToAll=*/true};
  std::iota(group.ranks.begin(), group.ranks.end(), 0);
  backend->connect({&group, 1});

  // Random operands draw the power that real ones do.
  auto draw = [&](DType dtype, const Shape &shape) {
    std::vector<BFloat16> values(elementCount(shape) * sizeOf(dtype) / 2);
    for (size_t index = 0; index < values.size(); ++index)
      values[index] = BFloat16(index < 4099 ? Random(0).normal(index)
                                            : float(values[index - 4099]));
    std::byte *data = backend->allocate(elementCount(shape) * sizeOf(dtype));
    backend->upload(data, std::as_bytes(std::span(values)), Stream::Compute);
    return Tensor{data, dtype, shape,
                  shape.size() == 1 ? Shape{1} : Shape{shape[1], 1}};
  };
  kernels::Matmul<Tensor> product{
      .a = draw(DType::BF16, {width, width}),
      .b = draw(DType::BF16, {width, width}),
      .c = draw(DType::BF16, {width, width}),
      .scratch = draw(DType::F32, {traitsOf(target).scratchWords}),
      .accumulate = false};
  int64_t block = 32 * width * width / gpus;
  Task gather = backend->prepare(
      CollectiveCall{CollectiveKind::AllGather, group.ranks,
                     draw(DType::BF16, {block}),
                     draw(DType::BF16, {block * gpus}), "the benchmark"},
      Stream::Communication);
  Task filling = backend->prepare(product, Stream::Compute);
  Task sparing = backend->prepareBesideCollective(product, Stream::Compute);

  auto time = [&](const Task &collective, const Task &gemm) {
    std::vector<double> seconds;
    for (int repeat = 0; repeat < repeats; ++repeat) {
      // This brings the ranks into step.
      gather();
      backend->synchronize();
      Stopwatch stopwatch;
      collective();
      for (int index = 0; index < gemms; ++index)
        gemm();
      backend->synchronize();
      seconds.push_back(stopwatch.seconds());
    }
    std::ranges::sort(seconds);
    return seconds[repeats / 2];
  };
  Task nothing = [] {};
  Json seconds = {{"all_gather", time(gather, nothing)},
                  {"filling_gemms", time(nothing, filling)},
                  {"sparing_gemms", time(nothing, sparing)},
                  {"all_gather_and_filling_gemms", time(gather, filling)},
                  {"all_gather_and_sparing_gemms", time(gather, sparing)}};
  Reserve reserve(target, gpus);
  reserve.addGroup(gpus, group.hasAllToAll);
  DeviceMemory memory = *backend->measureMemory();
  return {{"seconds", seconds},
          {"taken_bytes", {{"driver", memory.driver()}, {"nccl", memory.nccl}}},
          {"reserved_bytes",
           {{"driver", reserve.driver()}, {"nccl", reserve.nccl()}}}};
}

int main(int argc, char **argv) {
  return runMain("collective-bench", [&] {
    if (argc != 4 || !findTarget(argv[1]))
      throw badInput("usage: collective-bench TARGET GPUS WIDTH");
    int gpus = std::stoi(argv[2]);
    Mailboxes mail;
    std::vector<std::jthread> threads(gpus);
    for (int rank = 0; rank < gpus; ++rank)
      threads[rank] = std::jthread([&, rank] {
        ThreadWorld world(mail, rank, gpus);
        Json results = measure(*findTarget(argv[1]), world, std::stoi(argv[3]));
        if (world.isRoot())
          fmt::print("{}\n", results.dump());
      });
    return ExitStatus::Done;
  });
}
