// The arguments that the kernels of log-probabilities have for each token, for
// every backend. It is constexpr so that device code may call it.

#ifndef SPRUN_BACKEND_TARGETROWS_H
#define SPRUN_BACKEND_TARGETROWS_H

#include "backend/Tensor.h"
#include "schema/kernels/LogProbs.h"

namespace sprun {

/// Leads from the rows of a tile of logits to their tokens.
class TargetRows {
public:
  /// `perToken` is any operand with an entry for each token. All three may be
  /// left out.
  TargetRows(const Tensor &positions, const Tensor &perToken,
             const Tensor &temperatures = {})
      : positions(positions.at<int32_t>()),
        temperatures(temperatures.at<float>()),
        tokens(perToken ? perToken.shape[0] : 0) {}

  /// The row's token, or -1 for padding.
  constexpr int64_t find(int64_t row) const {
    return positions[row] >= 0 && positions[row] < tokens ? positions[row] : -1;
  }

  /// What the row's logits are multiplied by.
  constexpr float scale(int64_t row) const {
    return temperatures && find(row) >= 0 ? 1 / temperatures[find(row)] : 1;
  }

private:
  const int32_t *positions;
  const float *temperatures;
  int64_t tokens;
};

/// The gradients that log_probs_grad is given. A row has an entry for each of
/// its ids, and a last one for its label.
class LogProbGrads {
public:
  static constexpr int64_t maxEntries = maxFieldWidth + 1;

  explicit LogProbGrads(const kernels::LogProbsGrad<Tensor> &call)
      : rows(call.positions,
             call.labelGrads ? call.labelGrads
             : call.entropy  ? call.entropy
                             : call.ids,
             call.temperatures),
        labels(call.labels.at<int32_t>()), ids(call.ids.at<int32_t>()),
        labelGrads(call.labelGrads.at<float>()),
        idGrads(call.idGrads.at<float>()), entropies(call.entropy.at<float>()),
        entropyGrads(call.entropyGrads.at<float>()),
        width(call.ids ? call.ids.shape[1] : 0) {}

  constexpr int64_t entries() const { return width + 1; }

  /// Negative for an entry that has no gradient.
  constexpr int32_t id(int64_t row, int64_t entry) const {
    int64_t token = rows.find(row);
    if (token < 0)
      return -1;
    if (entry < width)
      return ids[token * width + entry];
    return labelGrads ? labels[row] : -1;
  }

  /// The sum over all the row's entries.
  constexpr float total(int64_t row) const {
    float sum = 0;
    for (int64_t entry = 0; entry < entries(); ++entry)
      if (id(row, entry) >= 0)
        sum += gradient(row, entry);
    return sum;
  }

  /// Whether no earlier entry has the same id.
  constexpr bool isFirst(int64_t row, int64_t entry) const {
    for (int64_t other = 0; other < entry; ++other)
      if (id(row, other) == id(row, entry))
        return false;
    return true;
  }

  /// The sum over this entry, and the later ones with the same id.
  constexpr float sumFrom(int64_t row, int64_t entry) const {
    float sum = 0;
    for (int64_t other = entry; other < entries(); ++other)
      if (id(row, other) == id(row, entry))
        sum += gradient(row, other);
    return sum;
  }

  constexpr float entropy(int64_t row) const { return read(entropies, row); }
  constexpr float entropyGrad(int64_t row) const {
    return read(entropyGrads, row);
  }

  TargetRows rows;

private:
  constexpr float read(const float *values, int64_t row) const {
    return values && rows.find(row) >= 0 ? values[rows.find(row)] : 0;
  }
  constexpr float gradient(int64_t row, int64_t entry) const {
    return entry < width ? idGrads[rows.find(row) * width + entry]
                         : labelGrads[rows.find(row)];
  }

  const int32_t *labels, *ids;
  const float *labelGrads, *idGrads, *entropies, *entropyGrads;
  int64_t width;
};

} // namespace sprun

#endif // SPRUN_BACKEND_TARGETROWS_H
