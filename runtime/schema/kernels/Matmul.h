// Matrix multiplication.

#ifndef SPRUN_SCHEMA_KERNELS_MATMUL_H
#define SPRUN_SCHEMA_KERNELS_MATMUL_H

#include "schema/kernels/Declaration.h"

namespace sprun::kernels {

inline bool isRowOrColumnMajor(const OperandLayout &matrix) {
  auto isContiguousAlong = [&](size_t fast) {
    size_t slow = 1 - fast;
    return matrix.strides[fast] == 1 &&
           (matrix.shape[slow] == 1 ||
            matrix.strides[slow] >= matrix.shape[fast]);
  };
  return isContiguousAlong(0) || isContiguousAlong(1);
}

template <typename Operand>
struct Matmul {
  static constexpr std::string_view name = "matmul";
  static constexpr std::string_view summary =
      "`c = a b`, or `c += a b` with `accumulate`. Strides express transposes. "
      "`rows_in_m` or `rows_in_k` says that this dimension holds the tokens of "
      "the rank's whole micro-batch, which has that many rows. The runtime may "
      "then skip empty rows: they add nothing to a sum, and give zeros "
      "otherwise. With `starts_sum`, the runtime overwrites `c` in a step's "
      "first micro-batch. `algorithm` is the one of the backend's candidates "
      "that was measured to be fastest.";
  static constexpr WorkUnit unit = WorkUnit::Operations;

  Operand a, b, c, scratch;
  bool accumulate;
  std::optional<int64_t> rowsInM;
  std::optional<int64_t> rowsInK;
  std::optional<bool> startsSum;
  std::optional<int64_t> algorithm;

  static void declare(auto &self, auto &v) {
    v.reads("a", self.a, "A:mk|");
    v.reads("b", self.b, "A:kn|");
    v.writesOrUpdates("c", self.c, "U:m|n", /*updateFlag=*/"accumulate");
    v.scratch(self.scratch);
    v.scalar("accumulate", self.accumulate);
    v.scalar("rows_in_m", self.rowsInM);
    v.scalar("rows_in_k", self.rowsInK);
    v.scalar("starts_sum", self.startsSum);
    v.scalar("algorithm", self.algorithm);
  }

  void check(Conditions &conditions) const {
    conditions.require(isRowOrColumnMajor(a) && isRowOrColumnMajor(b),
                       "a and b must each be row-major or column-major");
    conditions.require(c.elementBytes >= a.elementBytes,
                       "c must be f32 if a and b are");
    conditions.require(!rowsInK || !rowsInM, "rows_in_k excludes rows_in_m");
    conditions.require(!startsSum || accumulate, "starts_sum needs accumulate");
    checkAlgorithm(algorithm, conditions);
    auto divides = [](std::optional<int64_t> rows, int64_t tokens) {
      return !rows || (*rows >= 1 && tokens % *rows == 0);
    };
    conditions.require(divides(rowsInM, a.shape[0]) &&
                           divides(rowsInK, a.shape[1]),
                       "the count of rows must divide its dimension");
  }

  double work() const {
    return 2 * a.elements() * static_cast<double>(b.shape[1]);
  }
};

template <typename Operand>
using MatmulKernel = std::variant<Matmul<Operand>>;

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_MATMUL_H
