// Linear maps of single tokens: sums, biases, scales, dropout and RoPE.

#ifndef SPRUN_SCHEMA_KERNELS_ELEMENTWISE_H
#define SPRUN_SCHEMA_KERNELS_ELEMENTWISE_H

#include "schema/kernels/Declaration.h"

namespace sprun::kernels {

template <typename Operand>
struct Add {
  static constexpr std::string_view name = "add";
  static constexpr std::string_view summary = "`sum = a + b`.";

  Operand a, b, sum;

  static void declare(auto &self, auto &v) {
    v.reads("a", self.a, "T:r|w");
    v.reads("b", self.b, "T:r|w");
    v.writes("sum", self.sum, "T:r|w");
  }
};

template <typename Operand>
struct AddBias {
  static constexpr std::string_view name = "add_bias";
  static constexpr std::string_view summary = "`y = x + bias`.";

  Operand x, bias, y;

  static void declare(auto &self, auto &v) {
    v.reads("x", self.x, "A:r|w");
    v.reads("bias", self.bias, "f:w");
    v.writes("y", self.y, "A:r|w");
  }
};

template <typename Operand>
struct Scale {
  static constexpr std::string_view name = "scale";
  static constexpr std::string_view summary = "`y = factor × x`.";

  Operand x, y;
  double factor;

  static void declare(auto &self, auto &v) {
    v.reads("x", self.x, "T:r|w");
    v.writes("y", self.y, "T:r|w");
    v.scalar("factor", self.factor);
  }
};

template <typename Operand>
struct Dropout {
  static constexpr std::string_view name = "dropout";
  static constexpr std::string_view summary =
      "`y = x / (1 − dropout)` where the mask of `noise` and `salts` keeps an "
      "element, and 0 elsewhere. `first_feature` is the index of a row's first "
      "element among all ranks' features.";

  Operand x, noise, salts, firstFeature, y;
  double dropout;

  static void declare(auto &self, auto &v) {
    v.reads("x", self.x, "A:r|w");
    v.reads("noise", self.noise, "i:r");
    v.reads("salts", self.salts, "i:1");
    v.reads("first_feature", self.firstFeature, "i:1", optional);
    v.writes("y", self.y, "A:r|w");
    v.scalar("dropout", self.dropout);
  }

  void check(Conditions &c) const {
    c.require(dropout >= 0 && dropout < 1,
              "dropout must be at least 0 and below 1");
  }
};

template <typename Operand>
struct RotaryTable {
  static constexpr std::string_view name = "rotary_table";
  static constexpr std::string_view summary =
      "For each token, the cosines and then the sines of position × frequency. "
      "The product is taken in f32. Where `is_long` is not 0, a token takes "
      "`long_frequencies`. `gain` multiplies the table.";

  Operand positions, frequencies, isLong, longFrequencies, table;
  std::optional<double> gain;

  static void declare(auto &self, auto &v) {
    v.reads("positions", self.positions, "i:r");
    v.reads("frequencies", self.frequencies, "f:n");
    v.reads("is_long", self.isLong, "i:r", optional);
    v.reads("long_frequencies", self.longFrequencies, "f:n", optional);
    v.writes("table", self.table, "f:r|d");
    v.scalar("gain", self.gain);
  }

  void check(Conditions &c) const {
    c.require(table.shape[1] == 2 * frequencies.shape[0],
              "table must have two columns for each frequency");
    c.require(!isLong == !longFrequencies,
              "is_long and long_frequencies must be given together");
  }
};

template <typename Operand>
struct Rope {
  static constexpr std::string_view name = "rope";
  static constexpr std::string_view summary =
      "Rotates element i of each head with element i + t/2, or backwards with "
      "`inverse`, and copies the elements from t on. With `interleaved`, it "
      "rotates the last t elements instead, each with its neighbour. The heads "
      "are in groups "
      "with any stride, so it can also pack "
      "the buffer of an all-to-all.";

  Operand x, table, y;
  bool inverse;
  std::optional<bool> interleaved;

  static void declare(auto &self, auto &v) {
    v.reads("x", self.x, "A:rg|hd");
    v.reads("table", self.table, "f:r|t");
    v.writes("y", self.y, "A:rg|hd");
    v.scalar("inverse", self.inverse);
    v.scalar("interleaved", self.interleaved);
  }

  void check(Conditions &c) const {
    c.require(x.shape[3] % 2 == 0, "the head size must be even");
    c.require(table.shape[1] % 2 == 0 && table.shape[1] <= x.shape[3],
              "table must have an even width, of at most the head size");
  }
};

template <typename Operand>
using ElementwiseKernel =
    std::variant<Add<Operand>, AddBias<Operand>, Scale<Operand>,
                 Dropout<Operand>, RotaryTable<Operand>, Rope<Operand>>;

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_ELEMENTWISE_H
