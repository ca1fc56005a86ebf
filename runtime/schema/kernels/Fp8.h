// GEMMs in FP8. A matrix is E4M3 codes, and a power of two for each row that
// multiplies them. Generated kernels make both.

#ifndef SPRUN_SCHEMA_KERNELS_FP8_H
#define SPRUN_SCHEMA_KERNELS_FP8_H

#include "schema/kernels/Declaration.h"

namespace sprun::kernels {

/// The codes in a row come in multiples of this, as cuBLASLt needs.
constexpr int64_t fp8Multiple = 16;

/// In words. A CPU multiplies bf16 copies of the operands.
constexpr int64_t fp8MatmulWorkspace(Target target, int64_t m, int64_t n,
                                     int64_t k) {
  return isGpu(target) ? 0 : (m + n) * k / 2;
}

template <typename Operand>
struct Fp8Matmul {
  static constexpr std::string_view name = "fp8_matmul";
  static constexpr std::string_view summary =
      "`c = a bᵀ`, with each row of `a` and of `b` times its scale. Either "
      "both have a scale for each row, or each has one for all rows. "
      "`fast_accumulation` lets a GPU keep fewer bits of the sum. The other "
      "scalars are as for `matmul`.";
  static constexpr WorkUnit unit = WorkUnit::Operations;

  Operand a, aScales, b, bScales, c, workspace, scratch;
  bool accumulate, fastAccumulation;
  std::optional<bool> startsSum;
  std::optional<int64_t> algorithm;

  static void declare(auto &self, auto &v) {
    v.reads("a", self.a, "e:m|k");
    v.reads("a_scales", self.aScales, "f:p");
    v.reads("b", self.b, "e:n|k");
    v.reads("b_scales", self.bScales, "f:q");
    v.writesOrUpdates("c", self.c, "U:m|n", /*updateFlag=*/"accumulate");
    v.workspace(self.workspace, optional);
    v.scratch(self.scratch);
    v.scalar("accumulate", self.accumulate);
    v.scalar("fast_accumulation", self.fastAccumulation);
    v.scalar("starts_sum", self.startsSum);
    v.scalar("algorithm", self.algorithm);
  }

  void check(Conditions &conditions) const {
    int64_t m = a.shape[0], n = b.shape[0], k = a.shape[1];
    conditions.require(traitsOf(conditions.target).supportsFp8,
                       "the target must have FP8");
    conditions.require((aScales.shape[0] == m && bScales.shape[0] == n) ||
                           (aScales.shape[0] == 1 && bScales.shape[0] == 1),
                       "a and b must have a scale for each row, or one each");
    conditions.require(k % fp8Multiple == 0 && n % fp8Multiple == 0,
                       "the extents of b must be multiples of 16");
    conditions.require((workspace ? workspace.shape[0] : 0) >=
                           fp8MatmulWorkspace(conditions.target, m, n, k),
                       "workspace must be large enough for these shapes");
    conditions.require(!startsSum || accumulate, "starts_sum needs accumulate");
    checkAlgorithm(algorithm, conditions);
  }

  double work() const {
    return 2 * a.elements() * static_cast<double>(b.shape[0]);
  }
};

template <typename Operand>
struct Fp8Transpose {
  static constexpr std::string_view name = "fp8_transpose";
  static constexpr std::string_view summary =
      "`to` is the transpose of `from`, and then zeros. A GEMM that sums over "
      "the rows of `from` can take no scale for each, so all get the largest, "
      "which fills `to_scales`, and the codes shrink to match. With the "
      "`partner` scales of the GEMM's other operand, a row's scale is the "
      "product of both. Each operand then takes half of every exponent, and "
      "the one that `rounds_up` takes the odd part.";

  Operand from, scales, partner, to, toScales, scratch;
  bool roundsUp;

  static void declare(auto &self, auto &v) {
    v.reads("from", self.from, "e:rw");
    v.reads("scales", self.scales, "f:r");
    v.reads("partner", self.partner, "f:r", optional);
    v.writes("to", self.to, "e:wp");
    v.writes("to_scales", self.toScales, "f:s");
    v.scratch(self.scratch);
    v.scalar("rounds_up", self.roundsUp);
  }

  void check(Conditions &c) const {
    c.require(traitsOf(c.target).supportsFp8, "the target must have FP8");
    c.require(to.shape[0] % fp8Multiple == 0 &&
                  to.shape[1] % fp8Multiple == 0 &&
                  to.shape[1] >= from.shape[0],
              "the extents of to must be multiples of 16 that hold from");
  }
};

template <typename Operand>
using Fp8Kernel = std::variant<Fp8Matmul<Operand>, Fp8Transpose<Operand>>;

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_FP8_H
