// FlashMask attention. schema/KernelLayout.h has the sizes of its buffers.

#ifndef SPRUN_SCHEMA_KERNELS_ATTENTION_H
#define SPRUN_SCHEMA_KERNELS_ATTENTION_H

#include "schema/KernelLayout.h"
#include "schema/kernels/Declaration.h"

namespace sprun::kernels {

inline void checkMaskTiles(const OperandLayout &mask,
                           const OperandLayout &tiles, Conditions &c) {
  auto [count, fields] = maskTilesShape(c.target, mask.shape[2]);
  c.require(tiles.shape[1] == count && tiles.shape[2] == fields,
            "tiles must have the target's shape for this mask");
}

template <typename Kernel>
void checkAttention(const Kernel &call,
                    int64_t (*workspaceWords)(Target, AttentionShape),
                    Conditions &c) {
  checkMaskTiles(call.mask, call.tiles, c);
  c.require(!call.noise == !call.dropout && !call.salts == !call.dropout,
            "noise, salts and dropout must be given together");
  double probability = call.dropout.value_or(0);
  c.require(probability >= 0 && probability < 1,
            "dropout must be at least 0 and below 1");
  checkSoftCap(call.softCap, c);
  c.require(!call.softCap || !call.dropout || !isGpu(c.target),
            "on a GPU, soft_cap and dropout must not be given together");
  std::span<const int64_t> q = call.q.shape;
  AttentionShape shape{q[0],
                       q[1],
                       q[2],
                       call.k.shape[2],
                       q[3],
                       call.q.elementBytes,
                       call.algorithm.value_or(0)};
  checkAlgorithm(call.algorithm, c);
  c.require(supportsHeadSize(c.target, shape.headSize) &&
                supportsHeadSize(c.target, call.v.shape[3]),
            "the head size must be one that the target supports");
  c.require(call.v.shape[3] <= shape.headSize,
            "the heads of v must be no wider than those of q");
  c.require(call.workspace.shape[0] >= workspaceWords(c.target, shape),
            "workspace must be large enough for these shapes");
}

template <typename Operand>
struct MaskTiles {
  static constexpr std::string_view name = "mask_tiles";
  static constexpr std::string_view summary =
      "Finds the bounds of each tile of a mask, by which attention skips "
      "tiles. Their layout is the backend's own.";

  Operand mask, tiles;

  static void declare(auto &self, auto &v) {
    v.reads("mask", self.mask, "i:b5s");
    v.writes("tiles", self.tiles, "i:btf");
  }

  void check(Conditions &c) const { checkMaskTiles(mask, tiles, c); }
};

template <typename Operand>
struct FlashMask {
  static constexpr std::string_view name = "flash_mask";
  static constexpr std::string_view summary =
      "Attention under `mask`. `lse` is each query's log-sum-exp, which is +∞ "
      "if the query sees no key. `kv_heads` maps query heads to KV heads, with "
      "-1 for a padding head. With `noise`, `salts` and `dropout`, it drops "
      "attention weights after the softmax. A `soft_cap` c takes each scaled "
      "score s to c × tanh(s / c). The heads of `v` may be narrower than those "
      "of `q`. On sm_90, `algorithm` 1 packs grouped heads and skips hidden "
      "64 × 64 blocks.";
  static constexpr WorkUnit unit = WorkUnit::OperationsPerPair;
  static constexpr std::string_view maskOperand = "mask";

  Operand q, k, v, kvHeads, mask, tiles, noise, salts, out, lse, workspace;
  double scale;
  std::optional<double> dropout, softCap;
  std::optional<int64_t> algorithm;

  static void declare(auto &self, auto &v) {
    v.reads("q", self.q, "A:bs|hd");
    v.reads("k", self.k, "A:bs|kd");
    v.reads("v", self.v, "A:bs|ke");
    v.reads("kv_heads", self.kvHeads, "i:h");
    v.reads("mask", self.mask, "i:b5s");
    v.reads("tiles", self.tiles, "i:btf");
    v.reads("noise", self.noise, "i:bs", optional);
    v.reads("salts", self.salts, "i:h", optional);
    v.writes("out", self.out, "A:bs|he");
    v.writes("lse", self.lse, "f:bhs");
    v.workspace(self.workspace);
    v.scalar("scale", self.scale);
    v.scalar("dropout", self.dropout);
    v.scalar("soft_cap", self.softCap);
    v.scalar("algorithm", self.algorithm);
  }

  void check(Conditions &c) const {
    checkAttention(*this, forwardWorkspace, c);
  }

  /// Two matrix products for each head.
  double work() const {
    return 2 * static_cast<double>(q.shape[2] * (q.shape[3] + v.shape[3]));
  }
};

template <typename Operand>
struct FlashMaskGrad {
  static constexpr std::string_view name = "flash_mask_grad";
  static constexpr std::string_view summary =
      "The gradients of `flash_mask` by `q`, `k` and `v`. On sm_80, "
      "`algorithm` 1 does five products in place of seven, with a larger "
      "workspace.";
  static constexpr WorkUnit unit = WorkUnit::OperationsPerPair;
  static constexpr std::string_view maskOperand = "mask";

  Operand q, k, v, kvHeads, mask, tiles, out, lse, dout, noise, salts, dq, dk,
      dv, workspace;
  double scale;
  std::optional<double> dropout, softCap;
  std::optional<int64_t> algorithm;

  static void declare(auto &self, auto &v) {
    v.reads("q", self.q, "A:bs|hd");
    v.reads("k", self.k, "A:bs|kd");
    v.reads("v", self.v, "A:bs|ke");
    v.reads("kv_heads", self.kvHeads, "i:h");
    v.reads("mask", self.mask, "i:b5s");
    v.reads("tiles", self.tiles, "i:btf");
    v.reads("out", self.out, "A:bs|he");
    v.reads("lse", self.lse, "f:bhs");
    v.reads("dout", self.dout, "A:bs|he");
    v.reads("noise", self.noise, "i:bs", optional);
    v.reads("salts", self.salts, "i:h", optional);
    v.writes("dq", self.dq, "A:bs|hd");
    v.writes("dk", self.dk, "A:bs|kd");
    v.writes("dv", self.dv, "A:bs|ke");
    v.workspace(self.workspace);
    v.scalar("scale", self.scale);
    v.scalar("dropout", self.dropout);
    v.scalar("soft_cap", self.softCap);
    v.scalar("algorithm", self.algorithm);
  }

  void check(Conditions &c) const {
    checkAttention(*this, backwardWorkspace, c);
  }

  /// The launch that it is the gradient of, with the same workspace.
  FlashMask<Operand> forward() const {
    return {q,     k,   v,   kvHeads,   mask,  tiles,   noise,
            salts, out, lse, workspace, scale, dropout, softCap};
  }

  /// Five matrix products for each head, one of which recomputes the scores.
  double work() const {
    return 2 *
           static_cast<double>(q.shape[2] * (3 * q.shape[3] + 2 * v.shape[3]));
  }
};

template <typename Operand>
using AttentionKernel = std::variant<MaskTiles<Operand>, FlashMask<Operand>,
                                     FlashMaskGrad<Operand>>;

} // namespace sprun::kernels

#endif // SPRUN_SCHEMA_KERNELS_ATTENTION_H
