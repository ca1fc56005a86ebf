// The cpu module. It does each piece of work at once, in the order given, which
// a plan guarantees to be a valid order of all streams. So it has no events to
// keep and nothing to wait for.

#include "backend/cpu/Collectives.h"
#include "backend/cpu/GeneratedCode.h"
#include "backend/cpu/Kernels.h"
#include "support/Text.h"

#include <hwy/targets.h>
#include <oneapi/dnnl/dnnl.h>

#include <cerrno>
#include <cstring>
#include <sys/mman.h>

namespace sprun::cpu {
namespace {

/// SPRUN_CPU_ISA limits the kernels to an older instruction set.
void limitInstructionSet() {
  const char *setting = std::getenv("SPRUN_CPU_ISA");
  std::string_view name = setting ? setting : "";
  if (name.empty())
    return;
  auto limitTo = [](int64_t target, dnnl_cpu_isa_t forGemms) {
    // Highway's better targets have the lower bits.
    hwy::DisableTargets(target - 1);
    dnnl_set_max_cpu_isa(forGemms);
  };
  if (name == kernels::instruction_sets::sse2)
    limitTo(HWY_SSE2, dnnl_cpu_isa_sse41);
  else if (name == kernels::instruction_sets::avx2)
    limitTo(HWY_AVX2, dnnl_cpu_isa_avx2);
  else if (name == kernels::instruction_sets::avx512)
    limitTo(HWY_AVX3, dnnl_cpu_isa_avx512_core);
  else
    throw badInput("SPRUN_CPU_ISA must be sse2, avx2 or avx512, not '{}'",
                   printable(name));
}

class CpuBackend final : public Backend {
public:
  explicit CpuBackend(const BackendOptions &options)
      : world(options.world), team(options.share.threads) {
    limitInstructionSet();
    if (takesAmxPath())
      team.useAmx();
  }

  ~CpuBackend() override {
    for (std::span<std::byte> mapping : mappings)
      ::munmap(mapping.data(), mapping.size());
  }

  std::byte *allocate(int64_t bytes) override {
    void *memory = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE,
                          MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED)
      throw failure("cannot allocate {}: {}", formatBytes(bytes),
                    std::strerror(errno));
    ::madvise(memory, bytes, MADV_HUGEPAGE);
    return mappings.emplace_back(static_cast<std::byte *>(memory), bytes)
        .data();
  }

  std::byte *allocateOnHost(int64_t bytes) override { return allocate(bytes); }

  void loadCode(const Plan &plan) override { generated.emplace(plan); }

  Task prepare(const KernelCall &call, Stream) override {
    return std::visit([&](const auto &kernel) { return prepareOne(kernel); },
                      call);
  }

  Task prepare(CollectiveCall call, Stream) override {
    return prepareCollective(std::move(call), world, team);
  }

  Task prepare(TransferCall call, Stream) override {
    return [call] { std::copy_n(call.from, call.bytes, call.to); };
  }

  void record(uint32_t, Stream) override {}
  void wait(uint32_t, Stream) override {}
  void synchronize() override {}

  void stamp(Stream) override {
    if (stamps.empty())
      sinceFirstStamp = {};
    stamps.push_back(sinceFirstStamp.seconds());
  }
  std::vector<double> takeStamps() override {
    return std::exchange(stamps, {});
  }

  std::string describe() const override {
    return formatCount(team.size(), "thread");
  }

  void upload(std::byte *to, std::span<const std::byte> from, Stream) override {
    // Weights are the first to touch their pages, and threads share the faults.
    constexpr size_t hugePage = 2 << 20;
    team.forEach(static_cast<int64_t>((from.size() + hugePage - 1) / hugePage),
                 [&](int64_t page) {
                   size_t start = page * hugePage;
                   std::copy_n(from.data() + start,
                               std::min(hugePage, from.size() - start),
                               to + start);
                 });
  }

  void download(std::span<std::byte> to, const std::byte *from,
                Stream) override {
    std::copy_n(from, to.size(), to.data());
  }

private:
  Task prepareOne(const kernels::Generated<Tensor> &call) {
    return generated->prepare(call, team);
  }
  Task prepareOne(const auto &call) { return prepareKernel(call, team); }

  World &world;
  Team team;
  std::optional<GeneratedCode> generated;
  std::vector<std::span<std::byte>> mappings;
  Stopwatch sinceFirstStamp;
  std::vector<double> stamps;
};

} // namespace
} // namespace sprun::cpu

extern "C" [[gnu::visibility("default")]] sprun::Backend *
sprunCreateCpuBackend(const sprun::BackendOptions &options) {
  return new sprun::cpu::CpuBackend(options);
}
