// What code is generated for.

#ifndef SPCC_LIB_CODEGEN_INSTRUCTIONSET_H
#define SPCC_LIB_CODEGEN_INSTRUCTIONSET_H

#include "schema/kernels/Generated.h"

#include "llvm/ADT/STLExtras.h"

namespace spcc::codegen {

struct InstructionSet {
  /// Null if there is none of that name.
  static const InstructionSet *find(std::string_view name);

  std::string_view name;
  /// As LLVM names them.
  const char *triple, *processor, *features;
  bool isGpu = false;
  /// Without these, LLVM would call the C library.
  bool hasFmaAndFloor = true;
};

inline const InstructionSet *InstructionSet::find(std::string_view name) {
  using namespace sprun::kernels::instruction_sets;
  constexpr const char *x64 = "x86_64-unknown-linux-gnu",
                       *ptx = "nvptx64-nvidia-cuda";
  static constexpr InstructionSet all[] = {
      {avx512, x64, "x86-64", "+avx512f,+avx512vl,+avx512dq,+avx512bw"},
      {avx2, x64, "x86-64", "+avx2,+fma"},
      {sse2, x64, "x86-64", "", /*isGpu=*/false, /*hasFmaAndFloor=*/false},
      {"sm_80", ptx, "sm_80", "+ptx80", /*isGpu=*/true},
      {"sm_90", ptx, "sm_90", "+ptx81", /*isGpu=*/true}};
  const auto *found = std::ranges::find(all, name, &InstructionSet::name);
  return found == std::end(all) ? nullptr : found;
}

} // namespace spcc::codegen

#endif // SPCC_LIB_CODEGEN_INSTRUCTIONSET_H
