// The gated delta rule and its gradients, as plain loops over tokens in f64.

#ifndef SPCC_TEST_UNIT_CONFORMANCE_DELTARULEREFERENCE_H
#define SPCC_TEST_UNIT_CONFORMANCE_DELTARULEREFERENCE_H

#include "Recurrent.h"

namespace sprun {

struct DeltaRuleInputs {
  Array starts, keyHeads, q, k, v, decay, strength, dout;
  double scale;
};

class DeltaRuleReference {
public:
  explicit DeltaRuleReference(const DeltaRuleInputs &in)
      : out(in.v.values.size()), dq(in.q.values.size()), dk(dq), dv(out),
        ddecay(in.decay.values.size()), dstrength(ddecay), in(in),
        keySize(in.k.shape[3]), valueSize(in.v.shape[3]) {
    int64_t tokens = std::ssize(in.starts.values);
    for (int64_t head = 0; head < in.v.shape[2]; ++head) {
      if (in.keyHeads[head] < 0)
        continue;
      std::vector<Step> steps;
      Values state(keySize * valueSize), stateGrad = state;
      for (int64_t token = 0; token < tokens; ++token)
        forward(steps.emplace_back(locate(token, head)), state);
      for (int64_t token = tokens; token-- > 0;)
        backward(steps[token], stateGrad);
    }
  }

  Values out, dq, dk, dv, ddecay, dstrength;

private:
  struct Step {
    /// Where the token's gates, key and value are.
    int64_t gate, key, value;
    double kept;
    /// The state after its decay, and v - Sᵀk.
    Values decayed, error;
  };

  Step locate(int64_t token, int64_t head) const {
    int64_t gate = token * in.v.shape[2] + head;
    auto keyHead = static_cast<int64_t>(in.keyHeads[head]);
    return {gate, (token * in.k.shape[2] + keyHead) * keySize, gate * valueSize,
            isStart(in.starts, token) ? 0 : std::exp(in.decay[gate])};
  }

  /// Calls body(index in the state, index in k, column).
  template <typename Body>
  void forEachEntry(const Step &step, Body body) const {
    for (int64_t i = 0; i < keySize; ++i)
      for (int64_t j = 0; j < valueSize; ++j)
        body(i * valueSize + j, step.key + i, j);
  }

  void forward(Step &step, Values &state) {
    step.error =
        tabulate(valueSize, [&](int64_t j) { return in.v[step.value + j]; });
    forEachEntry(step, [&](int64_t at, int64_t key, int64_t j) {
      state[at] *= step.kept;
      step.error[j] -= state[at] * in.k[key];
    });
    step.decayed = state;
    forEachEntry(step, [&](int64_t at, int64_t key, int64_t j) {
      state[at] += in.strength[step.gate] * in.k[key] * step.error[j];
      out[step.value + j] += in.scale * state[at] * in.q[key];
    });
  }

  void backward(const Step &step, Values &stateGrad) {
    double strength = in.strength[step.gate];
    forEachEntry(step, [&](int64_t at, int64_t key, int64_t j) {
      double read = in.scale * in.dout[step.value + j];
      dq[key] +=
          read * (step.decayed[at] + strength * in.k[key] * step.error[j]);
      stateGrad[at] += read * in.q[key];
      dk[key] += stateGrad[at] * strength * step.error[j];
      dstrength[step.gate] += stateGrad[at] * in.k[key] * step.error[j];
      dv[step.value + j] += stateGrad[at] * strength * in.k[key];
    });
    forEachEntry(step, [&](int64_t at, int64_t key, int64_t j) {
      dk[key] -= dv[step.value + j] * step.decayed[at];
      stateGrad[at] -= dv[step.value + j] * in.k[key];
      ddecay[step.gate] += stateGrad[at] * step.decayed[at];
      stateGrad[at] *= step.kept;
    });
  }

  const DeltaRuleInputs &in;
  int64_t keySize, valueSize;
};

} // namespace sprun

#endif // SPCC_TEST_UNIT_CONFORMANCE_DELTARULEREFERENCE_H
