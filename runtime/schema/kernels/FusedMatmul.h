// GEMMs with SwiGLU, or its gradient, in their epilogues.

#ifndef SPRUN_SCHEMA_KERNELS_FUSEDMATMUL_H
#define SPRUN_SCHEMA_KERNELS_FUSEDMATMUL_H

#include "schema/kernels/Declaration.h"

namespace sprun::kernels {

template <typename Operand>
struct MatmulSwiGlu {
  static constexpr std::string_view name = "matmul_swiglu";
  static constexpr std::string_view summary =
      "`gate = x weights[0]ᵀ`, `up = x weights[1]ᵀ` and `y = silu(gate) × up`. "
      "`gate` and `up` are rounded before they are used, and stored only if "
      "they are given.";
  static constexpr WorkUnit unit = WorkUnit::Operations;

  Operand x, weights, gate, up, y;

  static void declare(auto &self, auto &v) {
    v.reads("x", self.x, "A:r|k");
    v.reads("weights", self.weights, "A:2wk");
    v.writes("gate", self.gate, "A:r|w", optional);
    v.writes("up", self.up, "A:r|w", optional);
    v.writes("y", self.y, "A:r|w");
  }

  void check(Conditions &c) const {
    c.require(!gate == !up, "gate and up must be given together");
  }

  double work() const {
    return 2 * weights.elements() * static_cast<double>(x.shape[0]);
  }
};

template <typename Operand>
struct MatmulSwiGluGrad {
  static constexpr std::string_view name = "matmul_swiglu_grad";
  static constexpr std::string_view summary =
      "`swiglu_grad`, whose `dy` is `dout weights`. That product is rounded, "
      "and never stored.";
  static constexpr WorkUnit unit = WorkUnit::Operations;

  Operand dout, weights, gate, up, dgate, dup;

  static void declare(auto &self, auto &v) {
    v.reads("dout", self.dout, "A:r|k");
    v.reads("weights", self.weights, "A:kw");
    v.reads("gate", self.gate, "A:r|w");
    v.reads("up", self.up, "A:r|w");
    v.writes("dgate", self.dgate, "A:r|w");
    v.writes("dup", self.dup, "A:r|w");
  }

  double work() const {
    return 2 * weights.elements() * static_cast<double>(dout.shape[0]);
  }
};

template <typename Operand>
using FusedMatmulKernel =
    std::variant<MatmulSwiGlu<Operand>, MatmulSwiGluGrad<Operand>>;

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_FUSEDMATMUL_H
