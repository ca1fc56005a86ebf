// Normalisation layers, and the gradient of a bias.

#ifndef SPRUN_SCHEMA_KERNELS_NORM_H
#define SPRUN_SCHEMA_KERNELS_NORM_H

#include "schema/kernels/Declaration.h"

namespace sprun::kernels {

template <typename Operand>
struct RmsNorm {
  static constexpr std::string_view name = "rms_norm";
  static constexpr std::string_view summary =
      "`y` is the RMS norm of `x`, times `weight`. With `residual`, it first "
      "stores `sum = x + residual` and normalises that.";

  Operand x, residual, weight, sum, y;
  double epsilon;

  static void declare(auto &self, auto &v) {
    v.reads("x", self.x, "A:r|hw");
    v.reads("residual", self.residual, "A:r|hw", optional);
    v.reads("weight", self.weight, "f:w");
    v.writes("sum", self.sum, "A:r|hw", optional);
    v.writes("y", self.y, "A:r|hw");
    v.scalar("epsilon", self.epsilon);
  }

  void check(Conditions &c) const {
    c.require(!residual == !sum, "residual and sum must be given together");
  }
};

template <typename Operand>
struct RmsNormGrad {
  static constexpr std::string_view name = "rms_norm_grad";
  static constexpr std::string_view summary =
      "`dx` is the gradient of `rms_norm` by its input, plus `residual` if "
      "that is given. It adds the weight's gradient to `dweight`.";

  Operand x, weight, dy, residual, dx, dweight, scratch;
  double epsilon;

  static void declare(auto &self, auto &v) {
    v.reads("x", self.x, "A:r|hw");
    v.reads("weight", self.weight, "f:w");
    v.reads("dy", self.dy, "A:r|hw");
    v.reads("residual", self.residual, "A:r|hw", optional);
    v.writes("dx", self.dx, "A:r|hw");
    v.updates("dweight", self.dweight, "f:w");
    v.scratch(self.scratch);
    v.scalar("epsilon", self.epsilon);
  }
};

template <typename Operand>
struct LayerNorm {
  static constexpr std::string_view name = "layer_norm";
  static constexpr std::string_view summary =
      "As `rms_norm`, but it subtracts the mean first and adds `bias` last.";

  Operand x, residual, weight, bias, sum, y;
  double epsilon;

  static void declare(auto &self, auto &v) {
    v.reads("x", self.x, "A:r|1w");
    v.reads("residual", self.residual, "A:r|1w", optional);
    v.reads("weight", self.weight, "f:w");
    v.reads("bias", self.bias, "f:w");
    v.writes("sum", self.sum, "A:r|1w", optional);
    v.writes("y", self.y, "A:r|1w");
    v.scalar("epsilon", self.epsilon);
  }

  void check(Conditions &c) const {
    c.require(!residual == !sum, "residual and sum must be given together");
  }
};

template <typename Operand>
struct LayerNormGrad {
  static constexpr std::string_view name = "layer_norm_grad";
  static constexpr std::string_view summary =
      "As `rms_norm_grad`, for `layer_norm`. The bias's gradient is left to "
      "`sum_rows`.";

  Operand x, weight, dy, residual, dx, dweight, scratch;
  double epsilon;

  static void declare(auto &self, auto &v) {
    v.reads("x", self.x, "A:r|1w");
    v.reads("weight", self.weight, "f:w");
    v.reads("dy", self.dy, "A:r|1w");
    v.reads("residual", self.residual, "A:r|1w", optional);
    v.writes("dx", self.dx, "A:r|1w");
    v.updates("dweight", self.dweight, "f:w");
    v.scratch(self.scratch);
    v.scalar("epsilon", self.epsilon);
  }
};

template <typename Operand>
struct SumRows {
  static constexpr std::string_view name = "sum_rows";
  static constexpr std::string_view summary = "Adds every row of `x` to `sum`.";

  Operand x, sum, scratch;

  static void declare(auto &self, auto &v) {
    v.reads("x", self.x, "T:r|w");
    v.updates("sum", self.sum, "f:w");
    v.scratch(self.scratch);
  }
};

/// The same arguments in layer norm's struct, for a backend that computes both
/// norms with one function. There is no bias.
template <typename Operand>
LayerNorm<Operand> asLayerNorm(const RmsNorm<Operand> &call) {
  return {.x = call.x,
          .residual = call.residual,
          .weight = call.weight,
          .sum = call.sum,
          .y = call.y,
          .epsilon = call.epsilon};
}
template <typename Operand>
LayerNormGrad<Operand> asLayerNorm(const RmsNormGrad<Operand> &call) {
  return {.x = call.x,
          .weight = call.weight,
          .dy = call.dy,
          .residual = call.residual,
          .dx = call.dx,
          .dweight = call.dweight,
          .scratch = call.scratch,
          .epsilon = call.epsilon};
}

template <typename Operand>
using NormKernel =
    std::variant<RmsNorm<Operand>, RmsNormGrad<Operand>, LayerNorm<Operand>,
                 LayerNormGrad<Operand>, SumRows<Operand>>;

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_NORM_H
