// Attention under a dense mask and its gradients, as plain loops in f64.

#ifndef SPCC_TEST_UNIT_CONFORMANCE_ATTENTIONREFERENCE_H
#define SPCC_TEST_UNIT_CONFORMANCE_ATTENTIONREFERENCE_H

#include "Device.h"
#include "plan/TrainingContract.h"
#include "schema/Dropout.h"

namespace sprun {

struct AttentionProblem {
  int64_t headSize, length, rows = 1;
  /// For each query head; -1 is padding.
  Values kvHeadOf = {0, 0};
  int64_t kvHeads = 1;
  double dropout = 0;
  std::optional<double> softCap;
  int64_t valueSize = headSize;

  int64_t heads() const { return std::ssize(kvHeadOf); }
  /// The widest heads' scores would otherwise be so large that their rounding
  /// in f32 showed.
  double scale() const { return headSize > 256 ? 0.1 : 0.3; }
};

struct AttentionInputs {
  Array q, k, v, dout, noise, salts;
};

struct AttentionReference : AttentionInputs {
  AttentionReference(const AttentionInputs &inputs,
                     const AttentionProblem &problem, const Array &mask)
      : AttentionInputs(inputs), problem(problem), size(problem.headSize),
        valueSize(problem.valueSize), out(dout.values.size()),
        dq(q.values.size()), dk(k.values.size()), dv(v.values.size()) {
    int64_t length = problem.length;
    for (int64_t token = 0; token < problem.rows * length; ++token) {
      int64_t row = token / length, query = token % length;
      std::vector<int64_t> keys;
      for (int64_t key = 0; key < length; ++key) {
        auto bound = [&](MaskPlane plane) {
          return static_cast<int64_t>(
              mask[(row * maskPlanes + plane) * length + key]);
        };
        if ((!bound(Causal) || query >= key) &&
            (query < bound(FirstStart) || query >= bound(FirstEnd)) &&
            (query < bound(SecondStart) || query >= bound(SecondEnd)))
          keys.push_back(row * length + key);
      }
      for (int64_t head = 0; head < problem.heads(); ++head)
        if (problem.kvHeadOf[head] >= 0)
          attend(token, head, keys);
    }
  }

  /// In these two, i and j count vectors of `width` elements.
  static double dot(const Values &a, int64_t i, const Values &b, int64_t j,
                    int64_t width) {
    return std::inner_product(&a[i * width], &a[i * width] + width,
                              &b[j * width], 0.0);
  }

  static void addTo(Values &sum, int64_t i, double factor, const Array &x,
                    int64_t j, int64_t width) {
    for (int64_t d = 0; d < width; ++d)
      sum[i * width + d] += factor * x[j * width + d];
  }

  double dropoutFactor(int64_t query, int64_t head, int64_t key) const {
    auto bits = [](double x) { return static_cast<uint32_t>(std::llround(x)); };
    bool isKept =
        Dropout(problem.dropout)
            .keeps(Dropout::rowFactor(bits(noise[query]), bits(salts[head])),
                   Dropout::keyFactor(bits(noise[key])));
    return isKept ? 1 / (1 - problem.dropout) : 0;
  }

  /// The softmax's input, and its derivative by the dot product.
  std::pair<double, double> score(int64_t i, int64_t j) const {
    double scale = problem.scale();
    double scaled = scale * dot(q.values, i, k.values, j, size);
    if (!problem.softCap)
      return {scaled, scale};
    double tanh = std::tanh(scaled / *problem.softCap);
    return {*problem.softCap * tanh, scale * (1 - tanh * tanh)};
  }

  /// Tokens are numbered through all the rows.
  void attend(int64_t query, int64_t head, const std::vector<int64_t> &keys) {
    int64_t i = query * problem.heads() + head;
    auto kvHead = static_cast<int64_t>(problem.kvHeadOf[head]);
    std::vector<std::tuple<int64_t, double, double, double>> weights;
    double total = 0;
    for (int64_t key : keys) {
      int64_t j = key * problem.kvHeads + kvHead;
      auto [value, slope] = score(i, j);
      double weight = std::exp(value);
      weights.emplace_back(j, weight, slope, dropoutFactor(query, head, key));
      total += weight;
    }
    for (auto [j, weight, slope, factor] : weights)
      addTo(out, i, factor * weight / total, v, j, valueSize);
    double delta = dot(dout.values, i, out, i, valueSize);
    for (auto [j, weight, slope, factor] : weights) {
      double p = weight / total;
      double ds =
          slope * p *
          (factor * dot(dout.values, i, v.values, j, valueSize) - delta);
      addTo(dv, j, factor * p, dout, i, valueSize);
      addTo(dq, i, ds, k, j, size);
      addTo(dk, j, ds, q, i, size);
    }
  }

  const AttentionProblem &problem;
  int64_t size, valueSize;
  Values out, dq, dk, dv;
};

} // namespace sprun

#endif // SPCC_TEST_UNIT_CONFORMANCE_ATTENTIONREFERENCE_H
