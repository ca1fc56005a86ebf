// The arguments of count_correct, for every backend. It is constexpr so that
// device code may call it.

#ifndef SPRUN_BACKEND_PREDICTIONS_H
#define SPRUN_BACKEND_PREDICTIONS_H

#include "backend/Tensor.h"
#include "schema/kernels/Loss.h"

namespace sprun {

struct Predictions {
  explicit Predictions(const kernels::CountCorrect<Tensor> &call)
      : best(call.best.at<float>()), weights(call.weights.at<float>()),
        labels(call.labels.at<int32_t>()), ranks(call.best.shape[0]),
        rows(call.best.shape[1]) {}

  /// The row's weight if its label is predicted, and otherwise 0.
  constexpr float weighIfCorrect(int64_t row) const {
    const float *winner = best + 2 * row;
    for (int64_t rank = 1; rank < ranks; ++rank)
      if (const float *other = best + 2 * (rank * rows + row);
          other[0] > winner[0])
        winner = other;
    return winner[1] == static_cast<float>(labels[row]) ? weights[row] : 0;
  }

  const float *best, *weights;
  const int32_t *labels;
  int64_t ranks, rows;
};

} // namespace sprun

#endif // SPRUN_BACKEND_PREDICTIONS_H
