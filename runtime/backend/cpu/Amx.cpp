#include "backend/cpu/Amx.h"

#include "backend/cpu/OneDnn.h"
#include "support/Error.h"
#include "support/Text.h"

#include <hwy/aligned_allocator.h>
#include <omp.h>

#include <cstdlib>
#include <map>

namespace sprun::cpu {
namespace {

std::optional<OneDnnMatmul> makeForOneThread(const AmxShape &shape) {
  using Type = dnnl::memory::data_type;
  using Layout = OneDnnMatmul::Layout;
  using Sizes = dnnl::memory::dims;
  Type type = shape.isBf16 ? Type::bf16 : Type::f32;
  Sizes right = {shape.depth, shape.columns};
  static_assert(amxPanelWidth == 64, "the format's name has the width");
  Layout panel = shape.isBf16
                     ? Layout(right, type, dnnl::memory::format_tag::BA16a64b2a)
                     : Layout(right, type, Sizes{amxPanelWidth, 1});
  int threads = omp_get_max_threads();
  omp_set_num_threads(1);
  std::optional<OneDnnMatmul> gemm = OneDnnMatmul::make(
      {{shape.rows, shape.depth}, type, Sizes{shape.aStride, 1}}, panel,
      {{shape.rows, shape.columns}, Type::f32, Sizes{shape.cStride, 1}},
      shape.accumulates);
  omp_set_num_threads(threads);
  return gemm;
}

} // namespace

bool takesAmxPath() {
  const char *setting = std::getenv("SPRUN_CPU_AMX");
  std::string_view choice = setting ? setting : "";
  if (choice == "0" || choice == "1")
    return choice == "1";
  if (!choice.empty())
    throw badInput("SPRUN_CPU_AMX must be 0 or 1, not '{}'", printable(choice));
  // This also asks Linux for leave to use the units. An instruction set has the
  // bits of those that it extends.
  constexpr auto amx = dnnl_cpu_isa_avx512_core_amx;
  return (dnnl_get_effective_cpu_isa() & amx) == amx;
}

struct AmxProducts::State {
  std::map<AmxShape, std::optional<OneDnnMatmul>> gemms;
  hwy::AlignedVector<std::byte> scratch;
};

AmxProducts::AmxProducts() : state(std::make_unique<State>()) {}
AmxProducts::~AmxProducts() = default;

bool AmxProducts::multiply(const AmxShape &shape, void *a, void *b, float *c) {
  auto [entry, isNew] = state->gemms.try_emplace(shape);
  std::optional<OneDnnMatmul> &gemm = entry->second;
  if (isNew) {
    gemm = makeForOneThread(shape);
    if (gemm && gemm->scratchBytes() > std::ssize(state->scratch))
      state->scratch.resize(gemm->scratchBytes());
  }
  if (gemm)
    gemm->run(a, b, c, state->scratch.data());
  return gemm.has_value();
}

} // namespace sprun::cpu
