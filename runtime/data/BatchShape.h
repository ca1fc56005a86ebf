#ifndef SPRUN_DATA_BATCHSHAPE_H
#define SPRUN_DATA_BATCHSHAPE_H

#include "data/RecordFields.h"
#include "data/TrainingTask.h"
#include "plan/Plan.h"

namespace sprun {

/// What a plan asks of the data.
struct BatchShape {
  /// Refuses a plan whose task is unknown, or does not fill its inputs.
  explicit BatchShape(const Plan &plan);

  /// Why no prefix can be shared exactly under this plan, if none can.
  std::optional<std::string> findSharingObstacle() const;

  const TrainingTask &task;
  std::vector<FieldSpec> fields;
  /// The plan's settings, with their defaults.
  NamedSettings settings;
  /// Whether an evaluation gives each target's log-probability, and up to how
  /// many of the likeliest tokens.
  bool canScoreTokens = false;
  int64_t maxTopK = 0;
  /// The rows of one micro-batch, over all data-parallel ranks.
  int64_t rows;
  int64_t rowsPerRank;
  int64_t rowLength;
  /// The sizes of the model's tables, less the positions up to `padToken`.
  int64_t vocabulary, classes, positions, tokenTypes;
  /// The token that positions skip and start after, or -1.
  int64_t padToken = -1;
  /// The narrowest sliding window of any layer.
  int64_t attentionWindow = INT32_MAX;
  /// The model treats a document with more tokens than this differently, as
  /// LongRoPE does.
  int64_t shortLength = INT32_MAX;
  /// Some layers carry a state from each token to the next, and ignore masks.
  bool isRecurrent = false;
  /// The sliding windows of all layers.
  std::vector<int64_t> attentionWindows;
  bool hasDropout = false, hasRouterLoss = false;
  /// Whether the loss is known to be a weighted sum over targets. That of a
  /// written graph may be any function of a record's targets.
  bool sumsTargets = true;
};

} // namespace sprun

#endif // SPRUN_DATA_BATCHSHAPE_H
