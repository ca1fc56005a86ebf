// The gradient's norm, and the optimizer's step.

#ifndef SPRUN_SCHEMA_KERNELS_OPTIMIZER_H
#define SPRUN_SCHEMA_KERNELS_OPTIMIZER_H

#include "schema/kernels/Declaration.h"

namespace sprun::kernels {

template <typename Operand>
struct SumSquares {
  static constexpr std::string_view name = "sum_squares";
  static constexpr std::string_view summary = "`sum += Σx²`.";

  Operand x, sum, scratch;

  static void declare(auto &self, auto &v) {
    v.reads("x", self.x, "f:n");
    v.updates("sum", self.sum, "f:1");
    v.scratch(self.scratch);
  }
};

template <typename Operand>
struct Sqrt {
  static constexpr std::string_view name = "sqrt";
  static constexpr std::string_view summary = "`y = √x`.";

  Operand x, y;

  static void declare(auto &self, auto &v) {
    v.reads("x", self.x, "f:1");
    v.writes("y", self.y, "f:1");
  }
};

template <typename Operand>
struct AdamW {
  static constexpr std::string_view name = "adamw";
  static constexpr std::string_view summary =
      "Scales the gradient by min(1, clip / (`norm` + 1e-6)), takes PyTorch's "
      "AdamW step, and also writes the new weights to `rounded`. `decay` turns "
      "weight decay on. It writes nothing if `norm` or `loss` is not finite. "
      "`vectors` are the weights of the gradient's last elements, which are "
      "neither decayed nor rounded.";

  Operand gradient, norm, loss, settings, master, first, second, rounded,
      vectors;
  bool decay;

  static void declare(auto &self, auto &v) {
    v.reads("gradient", self.gradient, "f:n");
    v.reads("norm", self.norm, "f:1");
    v.reads("loss", self.loss, "f:1", optional);
    v.reads("settings", self.settings, "f:8");
    v.updates("master", self.master, "f:m");
    v.updates("first", self.first, "f:n");
    v.updates("second", self.second, "f:n");
    v.writes("rounded", self.rounded, "T:m", optional);
    v.updates("vectors", self.vectors, "f:v", optional);
    v.scalar("decay", self.decay);
  }

  void check(Conditions &c) const {
    c.require(master.shape[0] + (vectors ? vectors.shape[0] : 0) ==
                  gradient.shape[0],
              "master and vectors must together be as long as gradient");
  }
};

template <typename Operand>
using OptimizerKernel =
    std::variant<SumSquares<Operand>, Sqrt<Operand>, AdamW<Operand>>;

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_OPTIMIZER_H
