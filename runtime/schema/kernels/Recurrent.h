// Short convolutions and the gated delta rule, which mix along the sequence
// and start anew at each document. schema/RecurrentLayout.h has the sizes of
// their workspaces.

#ifndef SPRUN_SCHEMA_KERNELS_RECURRENT_H
#define SPRUN_SCHEMA_KERNELS_RECURRENT_H

#include "schema/RecurrentLayout.h"
#include "schema/kernels/Declaration.h"

namespace sprun::kernels {

/// Added to a head's sum of squares before it is scaled to unit length.
constexpr float unitLengthEpsilon = 1e-6F;

template <typename Kernel>
void checkShortConv(const Kernel &call, Conditions &c) {
  int64_t size = call.weight.shape[1], taps = call.weight.shape[2];
  c.require(taps >= 1 && taps <= maxConvTaps, "weight must have 1 to 4 taps");
  c.require(!isGpu(c.target) || size % 8 == 0,
            "on a GPU, the head size must be a multiple of 8");
  c.require(!call.unitLength || supportsStateSize(c.target, size),
            "with unit_length, the head size must be one that the target "
            "supports");
}

template <typename Operand>
struct ShortConv {
  static constexpr std::string_view name = "short_conv";
  static constexpr std::string_view summary =
      "A causal convolution of each channel along the sequence. The last of "
      "`weight`'s taps is for the present token. `filters` maps heads to "
      "distinct heads of `weight`, with -1 for a padding head, whose result is "
      "0. `starts` is nonzero at a document's first token, and no tap reaches "
      "across it. `silu` then applies SiLU, and after that `unit_length` "
      "divides each head by √(its sum of squares + 1e-6).";

  Operand x, weight, filters, starts, y;
  bool silu, unitLength;

  static void declare(auto &self, auto &v) {
    v.reads("x", self.x, "A:bs|hd");
    v.reads("weight", self.weight, "f:ndt");
    v.reads("filters", self.filters, "i:h");
    v.reads("starts", self.starts, "i:bs");
    v.writes("y", self.y, "A:bs|hd");
    v.scalar("silu", self.silu);
    v.scalar("unit_length", self.unitLength);
  }

  void check(Conditions &c) const { checkShortConv(*this, c); }
};

template <typename Operand>
struct ShortConvGrad {
  static constexpr std::string_view name = "short_conv_grad";
  static constexpr std::string_view summary =
      "`dx` is the gradient of `short_conv` by `x`, and must not be in the "
      "memory of an operand. It adds the weight's gradient to `dweight`.";

  Operand x, weight, filters, starts, dy, dx, dweight, workspace;
  bool silu, unitLength;

  static void declare(auto &self, auto &v) {
    v.reads("x", self.x, "A:bs|hd");
    v.reads("weight", self.weight, "f:ndt");
    v.reads("filters", self.filters, "i:h");
    v.reads("starts", self.starts, "i:bs");
    v.reads("dy", self.dy, "A:bs|hd");
    v.writes("dx", self.dx, "A:bs|hd");
    v.updates("dweight", self.dweight, "f:ndt", optional);
    v.workspace(self.workspace);
    v.scalar("silu", self.silu);
    v.scalar("unit_length", self.unitLength);
  }

  void check(Conditions &c) const {
    checkShortConv(*this, c);
    c.require(workspace.shape[0] >=
                  shortConvGradWorkspace(c.target, x.shape[0], x.shape[1],
                                         x.shape[2], x.shape[3],
                                         weight.shape[2]),
              "workspace must be large enough for these shapes");
  }
};

template <typename Kernel>
RecurrentShape recurrentShapeOf(const Kernel &call, int64_t elementBytes) {
  return {call.v.shape[0], call.v.shape[1], call.v.shape[2], call.k.shape[2],
          call.k.shape[3], call.v.shape[3], elementBytes};
}

template <typename Kernel>
void checkDeltaRule(const Kernel &call,
                    int64_t (*workspaceWords)(Target, RecurrentShape),
                    Conditions &c) {
  RecurrentShape shape = recurrentShapeOf(call, call.v.elementBytes);
  c.require(supportsStateSize(c.target, shape.keySize) &&
                supportsStateSize(c.target, shape.valueSize),
            "the sizes of keys and values must be ones that the target "
            "supports");
  c.require(call.workspace.shape[0] >= workspaceWords(c.target, shape),
            "workspace must be large enough for these shapes");
}

/// A chunk's forward pass has three products with the state, and four with a
/// triangle of tokens by tokens.
template <typename Kernel>
double countDeltaRuleOperations(const Kernel &call) {
  auto keySize = static_cast<double>(call.k.shape[3]);
  auto valueSize = static_cast<double>(call.v.shape[3]);
  return call.decay.elements() *
         (6 * keySize * valueSize + 2 * chunkTokens * (keySize + valueSize));
}

template <typename Operand>
struct DeltaRule {
  static constexpr std::string_view name = "delta_rule";
  static constexpr std::string_view summary =
      "The gated delta rule. Each head has a state S of keys by values, which "
      "is 0 before a token at which `starts` is nonzero. A token multiplies S "
      "by exp(`decay`), adds `strength` × k (v − Sᵀk)ᵀ to it, and gives `out` "
      "= `scale` × Sᵀq. `decay` is at most 0. `key_heads` maps the heads of "
      "`v` to those of `q` and `k`, with -1 for a padding head, whose result "
      "is 0.";
  static constexpr WorkUnit unit = WorkUnit::Operations;

  Operand q, k, v, keyHeads, decay, strength, starts, out, workspace;
  double scale;

  static void declare(auto &self, auto &v) {
    v.reads("q", self.q, "A:bs|kd");
    v.reads("k", self.k, "A:bs|kd");
    v.reads("v", self.v, "A:bs|he");
    v.reads("key_heads", self.keyHeads, "i:h");
    v.reads("decay", self.decay, "f:bs|h");
    v.reads("strength", self.strength, "f:bs|h");
    v.reads("starts", self.starts, "i:bs");
    v.writes("out", self.out, "A:bs|he");
    v.workspace(self.workspace);
    v.scalar("scale", self.scale);
  }

  void check(Conditions &c) const {
    checkDeltaRule(*this, deltaRuleWorkspace, c);
  }

  double work() const { return countDeltaRuleOperations(*this); }
};

template <typename Operand>
struct DeltaRuleGrad {
  static constexpr std::string_view name = "delta_rule_grad";
  static constexpr std::string_view summary =
      "The gradients of `delta_rule` by `q`, `k`, `v`, `decay` and `strength`. "
      "It computes the states again.";
  static constexpr WorkUnit unit = WorkUnit::Operations;

  Operand q, k, v, keyHeads, decay, strength, starts, dout, dq, dk, dv, ddecay,
      dstrength, workspace;
  double scale;

  static void declare(auto &self, auto &v) {
    v.reads("q", self.q, "A:bs|kd");
    v.reads("k", self.k, "A:bs|kd");
    v.reads("v", self.v, "A:bs|he");
    v.reads("key_heads", self.keyHeads, "i:h");
    v.reads("decay", self.decay, "f:bs|h");
    v.reads("strength", self.strength, "f:bs|h");
    v.reads("starts", self.starts, "i:bs");
    v.reads("dout", self.dout, "A:bs|he");
    v.writes("dq", self.dq, "A:bs|kd");
    v.writes("dk", self.dk, "A:bs|kd");
    v.writes("dv", self.dv, "A:bs|he");
    v.writes("ddecay", self.ddecay, "f:bs|h");
    v.writes("dstrength", self.dstrength, "f:bs|h");
    v.workspace(self.workspace);
    v.scalar("scale", self.scale);
  }

  void check(Conditions &c) const {
    checkDeltaRule(*this, deltaRuleGradWorkspace, c);
  }

  /// The launch that it is the gradient of, without its result.
  DeltaRule<Operand> forward() const {
    return {q, k, v, keyHeads, decay, strength, starts, {}, workspace, scale};
  }

  /// The forward pass again, and two products for each of its own.
  double work() const { return 3 * countDeltaRuleOperations(*this); }
};

template <typename Operand>
using ShortConvKernel =
    std::variant<ShortConv<Operand>, ShortConvGrad<Operand>>;

template <typename Operand>
using DeltaRuleKernel =
    std::variant<DeltaRule<Operand>, DeltaRuleGrad<Operand>>;

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_RECURRENT_H
