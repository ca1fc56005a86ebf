// The delta rule's two walks along a row: of the state from the first chunk,
// and of its gradient from the last. DeltaRule-inl.h has the notation.

#if defined(SPRUN_BACKEND_CPU_DELTARULESCANS_INL_H) ==                         \
    defined(HWY_TARGET_TOGGLE)
#ifdef SPRUN_BACKEND_CPU_DELTARULESCANS_INL_H
#undef SPRUN_BACKEND_CPU_DELTARULESCANS_INL_H
#else
#define SPRUN_BACKEND_CPU_DELTARULESCANS_INL_H
#endif

#include "backend/cpu/DeltaRule-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {

/// The columns of a head's state that start at `column`.
struct StateSlice {
  int64_t row, head, column;
};

template <typename T>
StateSlice sliceAt(const DeltaRuleOp<T> &op, int64_t item) {
  int64_t head = item / op.slices();
  return {head / op.size.heads, head % op.size.heads,
          item % op.slices() * op.slice};
}

/// Writes the result, or for the backward pass each chunk's S and U.
template <typename T>
struct StateScan {
  void run(StateSlice at) const {
    int64_t keyHead = op.keyHeadOf(at.head);
    state.clear();
    out.clear();
    for (int64_t index = 0; index < op.chunks; ++index) {
      Chunk chunk = op.chunkAt(at.row, index);
      if (keyHead >= 0)
        step(chunk, at, keyHead);
      if (!op.isBackward())
        op.write(out, op.call.out, chunk, at.head, at.column);
    }
  }

  void step(Chunk chunk, StateSlice at, int64_t keyHead) const {
    ChunkRecord<T> record = op.recordOf(chunk, at.head);
    const Gates &gates = *record.gates;
    op.read(keys, op.call.k, chunk, keyHead);
    op.read(written, op.call.v, chunk, at.head, at.column);
    keysTransposed.readTransposed(keys);
    products.set(errors, keys, state);
    errors.update([&](Vec recalled, int64_t i, Lanes lanes) HWY_ATTR {
      return hn::NegMulAdd(splat(gates.fromState[i]), recalled,
                           load(written[i], lanes)) *
             splat(gates.strength[i]);
    });
    products.template lower<false>(written, record.inverse, errors);

    if (op.isBackward()) {
      state.write(record.state.from(0, at.column), state.rows, op.slice);
      written.write(record.written.from(0, at.column), chunkTokens, op.slice);
    } else {
      op.read(keys, op.call.q, chunk, keyHead);
      products.set(out, keys, state);
      out.scaleRows(gates.fromState, op.scale);
      products.template lower<true>(out, record.scores, written);
    }

    written.scaleRows(gates.toEnd);
    state.scale(gates.carried());
    products.add(state, keysTransposed, written);
  }

  const DeltaRuleOp<T> &op;
  BlockSupply &supply;
  BlockProducts<T> products{supply, op.largestExtent()};
  Block keys = supply.take(chunkTokens, op.size.keySize),
        keysTransposed = supply.take(keys.columns, chunkTokens),
        state = supply.take(keys.columns, op.slice),
        errors = supply.take(chunkTokens, op.slice),
        written = supply.take(chunkTokens, op.slice),
        out = supply.take(chunkTokens, op.slice);
};

/// Writes each chunk's X, and the gradient dS of the state after it:
///
///   X = Tᵀ (Pᵀ dout + toEnd ∘ K dS),
///   earlier dS = carried dS + scale Qᵀ (fromState ∘ dout)
///                - Kᵀ (fromState ∘ strength ∘ X).
template <typename T>
struct StateGradScan {
  void run(StateSlice at, const Tensor &dout) const {
    int64_t keyHead = op.keyHeadOf(at.head);
    if (keyHead < 0)
      return;
    stateGrad.clear();
    for (int64_t index = op.chunks; index-- > 0;) {
      Chunk chunk = op.chunkAt(at.row, index);
      op.read(outGrad, dout, chunk, at.head, at.column);
      step(chunk, at, keyHead);
    }
  }

  void step(Chunk chunk, StateSlice at, int64_t keyHead) const {
    ChunkRecord<T> record = op.recordOf(chunk, at.head);
    const Gates &gates = *record.gates;
    stateGrad.write(record.stateGrad.from(0, at.column), stateGrad.rows,
                    op.slice);
    op.read(keys, op.call.k, chunk, keyHead);
    products.set(sums, keys, stateGrad);
    sums.scaleRows(gates.toEnd);
    triangle.readTransposed(record.scores);
    products.template upper<true>(sums, triangle, outGrad);
    triangle.readTransposed(record.inverse);
    products.template upper<false>(x, triangle, sums);
    x.write(record.writtenGrad.from(0, at.column), chunkTokens, op.slice);

    stateGrad.scale(gates.carried());
    x.update([&](Vec value, int64_t i, Lanes) HWY_ATTR {
      return value * splat(-gates.fromState[i] * gates.strength[i]);
    });
    keysTransposed.readTransposed(keys);
    products.add(stateGrad, keysTransposed, x);
    outGrad.scaleRows(gates.fromState, op.scale);
    op.read(keys, op.call.q, chunk, keyHead);
    keysTransposed.readTransposed(keys);
    products.add(stateGrad, keysTransposed, outGrad);
  }

  const DeltaRuleOp<T> &op;
  BlockSupply &supply;
  BlockProducts<T> products{supply, op.largestExtent()};
  Block keys = supply.take(chunkTokens, op.size.keySize),
        keysTransposed = supply.take(keys.columns, chunkTokens),
        stateGrad = supply.take(keys.columns, op.slice),
        triangle = supply.take(chunkTokens, chunkTokens),
        outGrad = supply.take(chunkTokens, op.slice),
        sums = supply.take(chunkTokens, op.slice),
        x = supply.take(chunkTokens, op.slice);
};

} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif // SPRUN_BACKEND_CPU_DELTARULESCANS_INL_H
