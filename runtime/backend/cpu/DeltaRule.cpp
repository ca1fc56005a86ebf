// The gated delta rule and its gradients. DeltaRule-inl.h has the notation.

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backend/cpu/DeltaRule.cpp"
#include <hwy/foreach_target.h>

#include "backend/cpu/DeltaRuleScans-inl.h"

HWY_BEFORE_NAMESPACE();
namespace sprun::cpu::HWY_NAMESPACE {
namespace {

using DeltaRuleCall = kernels::DeltaRule<Tensor>;
using DeltaRuleGradCall = kernels::DeltaRuleGrad<Tensor>;

/// All gradients in a chunk of a key head, from what the scans have left.
template <typename T>
struct ChunkGradients {
  void run(const DeltaRuleGradCall &call, Chunk chunk, int64_t keyHead) {
    keys.compute(chunk, keyHead);
    for (const Block &sums : {dq, dk, dqk, dkk})
      sums.clear();
    for (int64_t head = 0; head < op.size.heads; ++head) {
      if (op.keyHeadOf(head) == keyHead)
        addHead(call, chunk, head);
      else if (op.keyHeadOf(head) < 0 && keyHead == 0)
        clearHead(call, chunk, head);
    }
    keys.products.template lower<true>(dq, dqk, keys.k);
    paths.readTransposed(dqk);
    keys.products.template upper<true>(dk, paths, keys.q);
    paths.readTransposed(dkk);
    dkk.update([&](Vec value, int64_t i, Lanes at)
                   HWY_ATTR { return value + load(paths[i], at); });
    keys.products.add(dk, dkk, keys.k);
    op.write(dq, call.dq, chunk, keyHead);
    op.write(dk, call.dk, chunk, keyHead);
  }

  void clearHead(const DeltaRuleGradCall &call, Chunk chunk, int64_t head) {
    clearRows(headOf<T>(call.dv, chunk.row, chunk.first, head), chunk.tokens,
              op.size.valueSize);
    for (int64_t i = 0; i < chunk.tokens; ++i)
      for (const Tensor *grad : {&call.ddecay, &call.dstrength})
        grad->at<float>(chunk.row, chunk.first + i)[head] = 0;
  }

  void addHead(const DeltaRuleGradCall &call, Chunk chunk, int64_t head) {
    ChunkRecord<T> record = op.recordOf(chunk, head);
    op.read(outGrad, call.dout, chunk, head);
    op.read(values, call.v, chunk, head);
    x.read(record.writtenGrad, chunkTokens, x.columns);
    for (int64_t i = 0; i < chunkTokens; ++i)
      dstrength[i] = dot(x[i], values[i], x.columns);
    values.read(record.written, chunkTokens, x.columns);

    addPairs(*record.gates);
    addStates(record);
    sumPaths(record);

    x.scaleRows(record.gates->strength);
    op.write(x, call.dv, chunk, head);
    for (int64_t i = 0; i < chunk.tokens; ++i) {
      call.ddecay.at<float>(chunk.row, chunk.first + i)[head] = ddecay[i];
      call.dstrength.at<float>(chunk.row, chunk.first + i)[head] = dstrength[i];
    }
  }

  /// The terms from pairs of the chunk's tokens, through P and T.
  void addPairs(const Gates &gates) {
    valuesTransposed.readTransposed(values);
    keys.products.set(paths, outGrad, valuesTransposed);
    keys.products.set(xu, x, valuesTransposed);
    HWY_ALIGN float decays[chunkTokens] = {};
    for (int64_t i = 0; i < chunkTokens; ++i) {
      gates.advance(decays, i);
      Vec strength = splat(gates.strength[i]), sum = splat(0);
      for (Lanes at : over(chunkTokens)) {
        Vec decay = load(decays, at);
        Vec read = decay * load(paths[i], at) * splat(op.scale);
        Vec erased =
            hn::IfThenElseZero(isBefore(at, i), decay * load(xu[i], at));
        store(load(dqk[i], at) + read, dqk[i], at);
        store(hn::NegMulAdd(strength, erased, load(dkk[i], at)), dkk[i], at);
        erased *= load(keys.kk[i], at);
        sum += erased;
        store(hn::NegMulAdd(strength, erased, read * load(keys.qk[i], at)),
              paths[i], at);
      }
      dstrength[i] -= sumOf(sum);
    }
  }

  /// The terms through the states before and after the chunk.
  void addStates(const ChunkRecord<T> &record) {
    const Gates &gates = *record.gates;
    stateTransposed.readTransposed(record.state);
    keys.products.set(term, outGrad, stateTransposed);
    for (int64_t i = 0; i < chunkTokens; ++i)
      pathsIn[i] = addTerm(dq, keys.q, i, gates.fromState[i] * op.scale, 1);
    keys.products.set(term, x, stateTransposed);
    for (int64_t i = 0; i < chunkTokens; ++i) {
      float along =
          addTerm(dk, keys.k, i, -gates.fromState[i], gates.strength[i]);
      dstrength[i] += along;
      pathsIn[i] += along * gates.strength[i];
    }
    stateTransposed.readTransposed(record.stateGrad);
    keys.products.set(term, values, stateTransposed);
    for (int64_t i = 0; i < chunkTokens; ++i)
      pathsOut[i] = addTerm(dk, keys.k, i, gates.toEnd[i], 1);
  }

  /// Scales row i of `term` by `gate`, adds `weight` times it to `sums`, and
  /// returns its dot product with `primal`.
  HWY_INLINE float addTerm(const Block &sums, const Block &primal, int64_t i,
                           float gate, float weight) const {
    Vec along = splat(0);
    for (Lanes at : over(term.columns)) {
      Vec value = load(term[i], at) * splat(gate);
      along = hn::MulAdd(value, load(primal[i], at), along);
      store(hn::MulAdd(value, splat(weight), load(sums[i], at)), sums[i], at);
    }
    return sumOf(along);
  }

  /// A token's decay is a factor of each path from before it to it or beyond,
  /// so its gradient is their sum. No term cancels another, so the gradient is
  /// as exact where the decay is strong.
  void sumPaths(const ChunkRecord<T> &record) {
    float fromState =
        record.gates->carried() *
        dot(record.state.data, record.stateGrad.data, term.columns * x.columns);
    for (int64_t i = chunkTokens; i-- > 0;) {
      fromState += pathsIn[i];
      Vec fromTokens = splat(0);
      for (Lanes at : over(chunkTokens)) {
        Vec onward = load(pathsOut, at) + load(paths[i], at);
        store(onward, pathsOut, at);
        fromTokens += hn::IfThenElseZero(isBefore(at, i), onward);
      }
      ddecay[i] = fromState + sumOf(fromTokens);
    }
  }

  static HWY_INLINE hn::Mask<F32Tag> isBefore(Lanes at, int64_t token) {
    return hn::Iota(f32s, at.start) < splat(static_cast<float>(token));
  }

  const DeltaRuleOp<T> &op;
  BlockSupply &supply;
  KeyProducts<T> keys{op, supply};
  /// These four sum over the value heads.
  Block dq = supply.take(chunkTokens, op.size.keySize),
        dk = supply.take(chunkTokens, op.size.keySize),
        dqk = supply.take(chunkTokens, chunkTokens),
        dkk = supply.take(chunkTokens, chunkTokens);
  /// `values` holds V, and then U.
  Block outGrad = supply.take(chunkTokens, op.size.valueSize),
        x = supply.take(chunkTokens, op.size.valueSize),
        values = supply.take(chunkTokens, op.size.valueSize),
        valuesTransposed = supply.take(x.columns, chunkTokens),
        stateTransposed = supply.take(x.columns, op.size.keySize),
        term = supply.take(chunkTokens, op.size.keySize),
        xu = supply.take(chunkTokens, chunkTokens);
  /// The gradient of the log of each decay: from token j to token i, from the
  /// state before the chunk to a token, and from a token to the state after it.
  Block paths = supply.take(chunkTokens, chunkTokens);
  float pathsIn[chunkTokens] = {}, pathsOut[chunkTokens] = {};
  float ddecay[chunkTokens] = {}, dstrength[chunkTokens] = {};
};

template <typename T>
void deltaRule(const DeltaRuleCall &call, Team &team) {
  DeltaRuleOp<T> op(call, team.size());
  prepareChunks(op, team);
  team.forEachUneven(op.size.rows * op.size.heads * op.slices(),
                     [&](int64_t item, int thread) {
                       WithoutSubnormals scope;
                       BlockSupply supply(team.scratch<float>(thread));
                       StateScan<T>{op, supply}.run(sliceAt(op, item));
                     });
}

/// `forward` is `call.forward()`, which allocates.
template <typename T>
void deltaRuleGrad(const DeltaRuleGradCall &call, const DeltaRuleCall &forward,
                   Team &team) {
  DeltaRuleOp<T> op(forward, team.size());
  prepareChunks(op, team);
  // Neither scan needs the other. The longer ones go first.
  int64_t slices = op.size.rows * op.size.heads * op.slices();
  team.forEachUneven(2 * slices, [&](int64_t item, int thread) {
    WithoutSubnormals scope;
    BlockSupply supply(team.scratch<float>(thread));
    if (item < slices)
      StateGradScan<T>{op, supply}.run(sliceAt(op, item), call.dout);
    else
      StateScan<T>{op, supply}.run(sliceAt(op, item - slices));
  });
  op.forEachKeyChunk(team,
                     [&](BlockSupply &supply, Chunk chunk, int64_t keyHead) {
                       ChunkGradients<T>{op, supply}.run(call, chunk, keyHead);
                     });
}

template <typename T>
Task taskInType(const DeltaRuleCall &call, Team &team) {
  DeltaRuleOp<T> op(call, team.size());
  reserveFor<KeyProducts<T>>(op, team);
  reserveFor<StateScan<T>>(op, team);
  return makeTask(call, team, deltaRule<T>);
}

template <typename T>
Task taskInType(const DeltaRuleGradCall &call, Team &team) {
  DeltaRuleCall forward = call.forward();
  DeltaRuleOp<T> op(forward, team.size());
  reserveFor<StateScan<T>>(op, team);
  reserveFor<StateGradScan<T>>(op, team);
  reserveFor<ChunkGradients<T>>(op, team);
  return [call, forward, &team] { deltaRuleGrad<T>(call, forward, team); };
}

Task taskForDeltaRule(const kernels::DeltaRuleKernel<Tensor> &any, Team &team) {
  return std::visit(
      [&](const auto &call) {
        return call.v.dtype == DType::BF16 ? taskInType<BFloat16>(call, team)
                                           : taskInType<float>(call, team);
      },
      any);
}

} // namespace
} // namespace sprun::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace sprun::cpu {
HWY_EXPORT(taskForDeltaRule);
Task prepareKernel(const kernels::DeltaRuleKernel<Tensor> &call, Team &team) {
  return HWY_DYNAMIC_DISPATCH(taskForDeltaRule)(call, team);
}
} // namespace sprun::cpu
#endif
