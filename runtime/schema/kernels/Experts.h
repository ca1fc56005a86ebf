// Mixtures of experts: routing, and layers over rows that are sorted by expert.
//
// Sorted rows lie in buffers of a fixed capacity, n. Expert e's run is rows
// offsets[e] to offsets[e + 1]. The rows after the last run may hold anything,
// are never written, and take no time.

#ifndef SPRUN_SCHEMA_KERNELS_EXPERTS_H
#define SPRUN_SCHEMA_KERNELS_EXPERTS_H

#include "schema/kernels/Matmul.h"

#include <algorithm>

namespace sprun::kernels {

/// A set of groups fits in one word.
constexpr int64_t maxExpertGroups = 32;

/// The part of a sorted buffer that even routing fills. `expected_rows` serves
/// the cost model alone.
inline double usedShare(std::optional<int64_t> expectedRows,
                        const OperandLayout &sorted) {
  return expectedRows ? std::clamp(static_cast<double>(*expectedRows) /
                                       static_cast<double>(sorted.shape[0]),
                                   0.0, 1.0)
                      : 1;
}

inline void checkOffsets(const OperandLayout &offsets, int64_t experts,
                         Conditions &c) {
  c.require(offsets.shape[0] == experts + 1,
            "offsets must have one more element than there are experts");
}

template <typename Kernel>
void checkGatedUnit(const Kernel &call, Conditions &c) {
  c.require(call.limit.has_value() == call.alpha.has_value(),
            "limit and alpha go together");
  c.require(!call.limit || *call.limit > 0, "limit must be positive");
  c.require(!call.limit || !call.geglu.value_or(false),
            "limit and geglu must not be given together");
}

template <typename Operand>
struct TopK {
  static constexpr std::string_view name = "top_k";
  static constexpr std::string_view summary =
      "The indices of each row's k highest scores, best first. NaN is the "
      "highest, and of equal scores the lower index wins. A row whose "
      "`is_token` is 0 gets -1. With `groups`, a row is cut into that many "
      "equal groups, and only the `top_groups` whose two best scores have the "
      "highest sums take part.";

  Operand scores, isToken, choices;
  std::optional<int64_t> groups;
  std::optional<int64_t> topGroups;

  static void declare(auto &self, auto &v) {
    v.reads("scores", self.scores, "f:r|e");
    v.reads("is_token", self.isToken, "i:r", optional);
    v.writes("choices", self.choices, "i:rk");
    v.scalar("groups", self.groups);
    v.scalar("top_groups", self.topGroups);
  }

  void check(Conditions &c) const {
    int64_t experts = scores.shape[1], all = groups.value_or(1),
            kept = topGroups.value_or(1);
    c.require(groups.has_value() == topGroups.has_value(),
              "groups and top_groups go together");
    bool divides = all >= 1 && all <= maxExpertGroups && experts % all == 0 &&
                   (all == 1 || experts / all >= 2);
    c.require(divides, "groups must be from 1 to 32, and cut the scores into "
                       "equal groups of two or more");
    c.require(kept >= 1 && kept <= all, "top_groups must be from 1 to groups");
    if (divides && kept <= all)
      c.require(choices.shape[1] <= experts / all * kept,
                "k must not exceed the scores that take part");
  }
};

template <typename Operand>
struct Take {
  static constexpr std::string_view name = "take";
  static constexpr std::string_view summary =
      "Each row's values at its choices, and 0 for a choice of -1.";

  Operand values, choices, taken;

  static void declare(auto &self, auto &v) {
    v.reads("values", self.values, "f:r|e");
    v.reads("choices", self.choices, "i:rk");
    v.writes("taken", self.taken, "f:rk");
  }
};

template <typename Operand>
struct TakeGrad {
  static constexpr std::string_view name = "take_grad";
  static constexpr std::string_view summary =
      "The gradient of `take`, which is 0 where nothing was taken.";

  Operand gradient, choices, dvalues;

  static void declare(auto &self, auto &v) {
    v.reads("gradient", self.gradient, "f:rk");
    v.reads("choices", self.choices, "i:rk");
    v.writes("dvalues", self.dvalues, "f:r|e");
  }
};

template <typename Operand>
struct SortByExpert {
  static constexpr std::string_view name = "sort_by_expert";
  static constexpr std::string_view summary =
      "Sorts the choices of a rank's experts, stably. `range` is its first "
      "expert and their count, and without it the first is 0. Expert e gets "
      "the sorted rows from `offsets[e]` to `offsets[e + 1]`. `slots` has each "
      "sorted row's index in `choices`, and `places` each choice's sorted row, "
      "or -1. A token must not choose an expert twice.";

  Operand choices, range, offsets, slots, places;

  static void declare(auto &self, auto &v) {
    v.reads("choices", self.choices, "i:rk");
    v.reads("range", self.range, "i:2", optional);
    v.writes("offsets", self.offsets, "i:o");
    v.writes("slots", self.slots, "i:n");
    v.writes("places", self.places, "i:rk");
  }

  void check(Conditions &c) const {
    int64_t experts = offsets.shape[0] - 1;
    c.require(experts >= 1, "offsets must have two elements or more");
    c.require(choices.elements() < 0x1p31,
              "there must be fewer than 2^31 choices");
    c.require(slots.shape[0] >=
                  choices.shape[0] * std::min(choices.shape[1], experts),
              "slots must hold every choice that can fall on these experts");
  }
};

template <typename Operand>
struct CountChoices {
  static constexpr std::string_view name = "count_choices";
  static constexpr std::string_view summary =
      "Adds to each expert's count the number of times that it was chosen.";

  Operand choices, counts;

  static void declare(auto &self, auto &v) {
    v.reads("choices", self.choices, "i:rk");
    v.updates("counts", self.counts, "f:e");
  }
};

template <typename Operand>
struct Dispatch {
  static constexpr std::string_view name = "dispatch";
  static constexpr std::string_view summary =
      "Copies to each sorted row its token, which is row `slots[row]` / k of "
      "`x`, times that choice's weight. In this kernel and those that follow, "
      "the rows after the last offset are not touched, and `expected_rows` "
      "only tells the cost model how many come before it.";

  Operand x, slots, offsets, weights, y;
  int64_t k;
  std::optional<int64_t> expectedRows;

  static void declare(auto &self, auto &v) {
    v.reads("x", self.x, "A:r|w");
    v.reads("slots", self.slots, "i:n");
    v.reads("offsets", self.offsets, "i:o");
    v.reads("weights", self.weights, "f:rk", optional);
    v.writes("y", self.y, "A:n|w");
    v.scalar("k", self.k);
    v.scalar("expected_rows", self.expectedRows);
  }

  void check(Conditions &c) const {
    c.require(k >= 1 && k <= INT32_MAX && (!weights || weights.shape[1] == k),
              "k must be the number of a token's choices");
  }

  double work() const { return 2 * y.bytes() * usedShare(expectedRows, y); }
};

template <typename Operand>
struct GroupedMatmul {
  static constexpr std::string_view name = "grouped_matmul";
  static constexpr std::string_view summary =
      "For each expert e's rows, `c = a b[e] + bias[e]`, which `accumulate` "
      "adds to `c`. Strides express a transposed `b`.";
  static constexpr WorkUnit unit = WorkUnit::Operations;

  Operand a, b, offsets, bias, c;
  bool accumulate;
  std::optional<int64_t> expectedRows;

  static void declare(auto &self, auto &v) {
    v.reads("a", self.a, "A:n|k");
    v.reads("b", self.b, "A:ekm|");
    v.reads("offsets", self.offsets, "i:o");
    v.reads("bias", self.bias, "f:e|m", optional);
    v.writesOrUpdates("c", self.c, "A:n|m", /*updateFlag=*/"accumulate");
    v.scalar("accumulate", self.accumulate);
    v.scalar("expected_rows", self.expectedRows);
  }

  void check(Conditions &conditions) const {
    checkOffsets(offsets, b.shape[0], conditions);
    conditions.require(isRowOrColumnMajor({.shape = b.shape.subspan(1),
                                           .strides = b.strides.subspan(1)}),
                       "each matrix of b must be row-major or column-major");
  }

  double work() const {
    return 2 * a.elements() * usedShare(expectedRows, a) *
           static_cast<double>(b.shape[2]);
  }
};

template <typename Operand>
struct GroupedWeightGrad {
  static constexpr std::string_view name = "grouped_weight_grad";
  static constexpr std::string_view summary =
      "For each expert e's rows, `c[e] += aᵀ b`, and `bias[e]` gains the sum "
      "of those rows of `a`.";
  static constexpr WorkUnit unit = WorkUnit::Operations;

  Operand a, b, offsets, c, bias;
  std::optional<int64_t> expectedRows;

  static void declare(auto &self, auto &v) {
    v.reads("a", self.a, "A:n|m");
    v.reads("b", self.b, "A:n|k");
    v.reads("offsets", self.offsets, "i:o");
    v.updates("c", self.c, "f:em|k");
    v.updates("bias", self.bias, "f:e|m", optional);
    v.scalar("expected_rows", self.expectedRows);
  }

  void check(Conditions &conditions) const {
    checkOffsets(offsets, c.shape[0], conditions);
  }

  double work() const {
    return 2 * a.elements() * usedShare(expectedRows, a) *
           static_cast<double>(b.shape[1]);
  }
};

template <typename Operand>
struct GroupedGlu {
  static constexpr std::string_view name = "grouped_glu";
  static constexpr std::string_view summary =
      "`swiglu` on sorted rows. With `limit` and `alpha`, it is `y = g × "
      "sigmoid(alpha × g) × (u + 1)`, where g is `gate` clamped from above to "
      "`limit`, and u is `up` clamped to ±`limit`. With `geglu`, it is "
      "`gelu(gate) × up`, in GELU's tanh form.";

  Operand gate, up, offsets, y;
  std::optional<double> limit;
  std::optional<double> alpha;
  std::optional<int64_t> expectedRows;
  std::optional<bool> geglu;

  static void declare(auto &self, auto &v) {
    v.reads("gate", self.gate, "A:n|w");
    v.reads("up", self.up, "A:n|w");
    v.reads("offsets", self.offsets, "i:o");
    v.writes("y", self.y, "A:n|w");
    v.scalar("limit", self.limit);
    v.scalar("alpha", self.alpha);
    v.scalar("expected_rows", self.expectedRows);
    v.scalar("geglu", self.geglu);
  }

  void check(Conditions &c) const { checkGatedUnit(*this, c); }
  double work() const { return 3 * y.bytes() * usedShare(expectedRows, y); }
};

template <typename Operand>
struct GroupedGluGrad {
  static constexpr std::string_view name = "grouped_glu_grad";
  static constexpr std::string_view summary =
      "The gradients of `grouped_glu` by `gate` and by `up`.";

  Operand gate, up, dy, offsets, dgate, dup;
  std::optional<double> limit;
  std::optional<double> alpha;
  std::optional<int64_t> expectedRows;
  std::optional<bool> geglu;

  static void declare(auto &self, auto &v) {
    v.reads("gate", self.gate, "A:n|w");
    v.reads("up", self.up, "A:n|w");
    v.reads("dy", self.dy, "A:n|w");
    v.reads("offsets", self.offsets, "i:o");
    v.writes("dgate", self.dgate, "A:n|w");
    v.writes("dup", self.dup, "A:n|w");
    v.scalar("limit", self.limit);
    v.scalar("alpha", self.alpha);
    v.scalar("expected_rows", self.expectedRows);
    v.scalar("geglu", self.geglu);
  }

  void check(Conditions &c) const { checkGatedUnit(*this, c); }
  double work() const { return 5 * dy.bytes() * usedShare(expectedRows, dy); }
};

template <typename Operand>
struct Combine {
  static constexpr std::string_view name = "combine";
  static constexpr std::string_view summary =
      "Each token's sum of its sorted rows times their weights, in f32 and in "
      "the order of its choices. A place of -1 adds nothing.";

  Operand y, places, weights, out;
  std::optional<int64_t> expectedRows;

  static void declare(auto &self, auto &v) {
    v.reads("y", self.y, "A:n|w");
    v.reads("places", self.places, "i:rk");
    v.reads("weights", self.weights, "f:rk", optional);
    v.writes("out", self.out, "A:r|w");
    v.scalar("expected_rows", self.expectedRows);
  }

  double work() const {
    return y.bytes() * usedShare(expectedRows, y) + out.bytes();
  }
};

template <typename Operand>
struct CombineGrad {
  static constexpr std::string_view name = "combine_grad";
  static constexpr std::string_view summary =
      "The gradient of `combine` by the weights, which is 0 where the place is "
      "-1. Its gradient by `y` is a `dispatch`.";

  Operand y, dout, places, dweights;
  std::optional<int64_t> expectedRows;

  static void declare(auto &self, auto &v) {
    v.reads("y", self.y, "A:n|w");
    v.reads("dout", self.dout, "A:r|w");
    v.reads("places", self.places, "i:rk");
    v.writes("dweights", self.dweights, "f:rk");
    v.scalar("expected_rows", self.expectedRows);
  }

  double work() const {
    return y.bytes() * usedShare(expectedRows, y) + dout.bytes();
  }
};

template <typename Operand>
using RoutingKernel =
    std::variant<TopK<Operand>, Take<Operand>, TakeGrad<Operand>,
                 SortByExpert<Operand>, CountChoices<Operand>>;

template <typename Operand>
using SortedRowsKernel = std::variant<Dispatch<Operand>, GroupedGlu<Operand>,
                                      GroupedGluGrad<Operand>, Combine<Operand>,
                                      CombineGrad<Operand>>;

template <typename Operand>
using GroupedProductKernel =
    std::variant<GroupedMatmul<Operand>, GroupedWeightGrad<Operand>>;

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_EXPERTS_H
