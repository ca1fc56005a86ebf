// The launch of a kernel that the compiler wrote.

#ifndef SPRUN_SCHEMA_KERNELS_GENERATED_H
#define SPRUN_SCHEMA_KERNELS_GENERATED_H

#include "schema/kernels/Declaration.h"

#include <array>
#include <string>
#include <vector>

namespace sprun::kernels {

constexpr size_t maxGeneratedReads = 16, maxGeneratedWrites = 8;

template <typename Operand>
struct Generated {
  static constexpr std::string_view name = "generated";
  static constexpr std::string_view summary =
      "Runs the plan's own kernel of this `number`, which says what operands "
      "it takes.";

  std::array<Operand, maxGeneratedReads> x;
  std::array<Operand, maxGeneratedWrites> y;
  int64_t number;

  static void declare(auto &self, auto &v) {
    static constexpr std::array<std::string_view, maxGeneratedReads> reads = {
        "x0", "x1", "x2",  "x3",  "x4",  "x5",  "x6",  "x7",
        "x8", "x9", "x10", "x11", "x12", "x13", "x14", "x15"};
    static constexpr std::array<std::string_view, maxGeneratedWrites> writes = {
        "y0", "y1", "y2", "y3", "y4", "y5", "y6", "y7"};
    for (size_t index = 0; index < reads.size(); ++index)
      v.reads(reads[index], self.x[index], "*:*", optional);
    for (size_t index = 0; index < writes.size(); ++index)
      v.writes(writes[index], self.y[index], "*:*", optional);
    v.scalar("number", self.number);
  }
};

template <typename Operand>
using GeneratedKernel = std::variant<Generated<Operand>>;

namespace instruction_sets {
constexpr std::string_view avx512 = "avx512", avx2 = "avx2", sse2 = "sse2";
} // namespace instruction_sets

/// A plan has code for each of these, in this order.
inline std::vector<std::string_view> listInstructionSets(Target target) {
  using namespace instruction_sets;
  return isGpu(target) ? std::vector{nameOf(target)}
                       : std::vector{avx512, avx2, sse2};
}

inline std::string getEntryName(int64_t number) {
  return "generated_" + std::to_string(number);
}

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_GENERATED_H
