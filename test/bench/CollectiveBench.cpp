// collective-bench TARGET GPUS WIDTH
//
// With a thread for each GPU, measures the memory that NCCL takes, and the time
// of GEMMs of WIDTH³ beside an all-gather, with and without multiprocessors
// left to it. It times all that again on the copy engines, and compares what
// arrives. It prints the first GPU's figures as JSON.

#include "../unit/conformance/ThreadWorld.h"
#include "backend/Backend.h"
#include "support/BFloat16.h"
#include "support/Hash.h"
#include "support/Json.h"
#include "support/Random.h"

#include <thread>

using namespace sprun;

/// Of the end of each rank's block.
static std::string hashEnds(Backend &backend, const Tensor &blocks, int gpus) {
  int64_t block = elementCount(blocks.shape) / gpus * sizeOf(blocks.dtype);
  std::vector<std::byte> end(std::min<int64_t>(block, 1 << 16));
  Hasher hasher;
  for (int rank = 1; rank <= gpus; ++rank) {
    backend.download(end, blocks.data + rank * block - end.size(),
                     Stream::Compute);
    backend.synchronize();
    hasher.add<std::byte>(end);
  }
  return formatHash(hasher.finish());
}

static Json measure(Target target, World &world, int64_t width,
                    bool usesCopyEngines) {
  constexpr int gemms = 8, repeats = 5;
  int gpus = world.size();
  std::unique_ptr<Backend> backend = loadBackend(
      {target, world, {gpus, world.rank(), /*threads=*/1}, usesCopyEngines});
  CollectiveGroup group{std::vector<int>(gpus), /*hasAllToAll=*/true};
  std::iota(group.ranks.begin(), group.ranks.end(), 0);
  backend->connect({&group, 1});

  // Random operands draw the power that real ones do.
  int seed = 100 * world.rank();
  auto draw = [&](DType dtype, const Shape &shape) {
    ++seed;
    std::vector<BFloat16> values(elementCount(shape) * sizeOf(dtype) / 2);
    for (size_t index = 0; index < values.size(); ++index)
      values[index] = BFloat16(index < 4099 ? Random(seed).normal(index)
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
  Tensor own = draw(DType::BF16, {block}),
         gathered = draw(DType::BF16, {block * gpus}),
         toSwap = draw(DType::BF16, {block * gpus});
  backend->connect({&group, 1});
  auto prepare = [&](CollectiveKind kind, const Tensor &from,
                     const Tensor &to) {
    return backend->prepare(
        CollectiveCall{kind, group.ranks, from, to, "the benchmark"},
        Stream::Communication);
  };
  Task gather = prepare(CollectiveKind::AllGather, own, gathered);
  Task swap = prepare(CollectiveKind::AllToAll, toSwap, gathered);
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
  Json seconds = {{"all_to_all", time(swap, nothing)},
                  {"all_gather", time(gather, nothing)},
                  {"filling_gemms", time(nothing, filling)},
                  {"sparing_gemms", time(nothing, sparing)},
                  {"all_gather_and_filling_gemms", time(gather, filling)},
                  {"all_gather_and_sparing_gemms", time(gather, sparing)}};
  Json received = {hashEnds(*backend, gathered, gpus)};
  swap();
  backend->synchronize();
  received.push_back(hashEnds(*backend, gathered, gpus));
  Reserve reserve(target, gpus);
  reserve.addGroup(gpus, group.hasAllToAll);
  DeviceMemory memory = *backend->measureMemory();
  return {{"seconds", seconds},
          {"received", received},
          {"taken_bytes", {{"driver", memory.driver()}, {"nccl", memory.nccl}}},
          {"reserved_bytes",
           {{"driver", reserve.driver()}, {"nccl", reserve.nccl()}}}};
}

static Json compare(Target target, World &world, int64_t width) {
  Json results = measure(target, world, width, /*usesCopyEngines=*/false);
  try {
    results["copy_engines"] =
        measure(target, world, width, /*usesCopyEngines=*/true);
  } catch (const Error &error) {
    if (error.status() != ExitStatus::BadInput)
      throw;
    results["no_copy_engines"] = error.what();
  }
  return results;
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
        Json results = compare(*findTarget(argv[1]), world, std::stoi(argv[3]));
        if (world.isRoot())
          fmt::print("{}\n", results.dump());
      });
    return ExitStatus::Done;
  });
}
