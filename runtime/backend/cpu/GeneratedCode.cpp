#include "backend/cpu/GeneratedCode.h"

#include "support/Error.h"

#include <hwy/targets.h>

#include <cerrno>
#include <cstring>
#include <sys/mman.h>

namespace sprun::cpu {

static std::string_view findBestInstructionSet() {
  using namespace kernels::instruction_sets;
  int64_t supported = hwy::SupportedTargets();
  return supported & HWY_AVX3 ? avx512 : supported & HWY_AVX2 ? avx2 : sse2;
}

GeneratedCode::GeneratedCode(const Plan &plan)
    : plan(plan), code(*findNamed(plan.code, findBestInstructionSet())),
      memory(::mmap(nullptr, code.bytes.size(), PROT_READ | PROT_WRITE,
                    MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)) {
  if (memory != MAP_FAILED)
    std::ranges::copy(code.bytes, static_cast<uint8_t *>(memory));
  if (memory == MAP_FAILED ||
      ::mprotect(memory, code.bytes.size(), PROT_READ | PROT_EXEC) != 0)
    throw failure("cannot load the plan's generated kernels as executable "
                  "memory: {}",
                  std::strerror(errno));
}

GeneratedCode::~GeneratedCode() { ::munmap(memory, code.bytes.size()); }

Task GeneratedCode::prepare(const kernels::Generated<Tensor> &call,
                            Team &team) const {
  using Entry = void(std::byte *const *addresses, int64_t begin, int64_t end);
  auto *entry = reinterpret_cast<Entry *>(static_cast<std::byte *>(memory) +
                                          code.entries[call.number]);
  return [entry, &team, addresses = listAddresses(call),
          items = plan.kernels[call.number].tasks] {
    team.forEachPart(items, [&](int64_t begin, int64_t end, int) {
      entry(addresses.data(), begin, end);
    });
  };
}

} // namespace sprun::cpu
