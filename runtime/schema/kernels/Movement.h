// Copies, gathers and scatters.

#ifndef SPRUN_SCHEMA_KERNELS_MOVEMENT_H
#define SPRUN_SCHEMA_KERNELS_MOVEMENT_H

#include "schema/Nf4.h"
#include "schema/kernels/Declaration.h"

#include <algorithm>

namespace sprun::kernels {

template <typename Operand>
struct Copy {
  static constexpr std::string_view name = "copy";
  static constexpr std::string_view summary =
      "`to = from`, for any strides. It converts between f32 and bf16.";

  Operand from, to;

  static void declare(auto &self, auto &v) {
    v.reads("from", self.from, "*:*");
    v.writes("to", self.to, "*:*");
  }

  void check(Conditions &c) const {
    c.require(std::ranges::equal(from.shape, to.shape),
              "from and to must have the same shape");
    c.require(from.isInteger == to.isInteger,
              "from and to must both be i32, or neither");
    c.require(from.elementBytes > 1 && to.elementBytes > 1,
              "from and to must not be in FP8");
  }
};

template <typename Operand>
struct Zero {
  static constexpr std::string_view name = "zero";
  static constexpr std::string_view summary = "`to = 0`.";

  Operand to;

  static void declare(auto &self, auto &v) { v.writes("to", self.to, "T:r|w"); }
};

template <typename Operand>
struct Gather {
  static constexpr std::string_view name = "gather";
  static constexpr std::string_view summary =
      "`to[o, i] = from[o, indices[i]]`, or zeros for an index out of range.";

  Operand from, indices, range, to;

  static void declare(auto &self, auto &v) {
    v.reads("from", self.from, "T:on|w");
    v.reads("indices", self.indices, "i:m");
    v.reads("range", self.range, "i:2", optional);
    v.writes("to", self.to, "T:om|w");
  }

  /// Only the rows that it gathers are read.
  double work() const { return 2 * to.bytes(); }
};

template <typename Operand>
struct ScatterAdd {
  static constexpr std::string_view name = "scatter_add";
  static constexpr std::string_view summary =
      "`to[o, indices[i]] += from[o, i]`, in the order of i. An index that is "
      "out of range or equal to `skip` adds nothing.";

  Operand from, indices, range, to;
  int64_t skip;

  static void declare(auto &self, auto &v) {
    v.reads("from", self.from, "T:om|w");
    v.reads("indices", self.indices, "i:m");
    v.reads("range", self.range, "i:2", optional);
    v.updates("to", self.to, "U:on|w");
    v.scalar("skip", self.skip);
  }

  /// Only the rows that it adds to are read and written.
  double work() const { return 3 * from.bytes(); }
};

template <typename Operand>
struct WidenNf4 {
  static constexpr std::string_view name = "widen_nf4";
  static constexpr std::string_view summary =
      "Dequantises NF4. Each row of `records` has an f32 scale, and then a "
      "4-bit code for each element of its row of `to`.";

  Operand records, to;

  static void declare(auto &self, auto &v) {
    v.reads("records", self.records, "i:rn");
    v.writes("to", self.to, "A:rw");
  }

  void check(Conditions &c) const {
    c.require(nf4::isSpan(to.shape[1]) &&
                  records.shape[1] == nf4::countRecordWords(to.shape[1]),
              "a row of to must divide 64 and fill a record");
  }
};

template <typename Operand>
using MovementKernel =
    std::variant<Copy<Operand>, Zero<Operand>, Gather<Operand>,
                 ScatterAdd<Operand>, WidenNf4<Operand>>;

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_MOVEMENT_H
