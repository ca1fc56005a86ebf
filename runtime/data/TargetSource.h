#ifndef SPRUN_DATA_TARGETSOURCE_H
#define SPRUN_DATA_TARGETSOURCE_H

#include "data/Dataset.h"

namespace sprun {

/// Where in its record a run of labels comes from.
struct TargetSource {
  /// The source of the label `count` places on.
  TargetSource after(int64_t count) const {
    TargetSource later = *this;
    later.entry += isByToken ? count : 0;
    return later;
  }

  /// The record's.
  std::span<const int32_t> fields;
  /// The first label's place in the record's lists: its token, or its answer.
  int64_t entry = 0;
  /// False if all the labels share that entry.
  bool isByToken = true;
  /// Where the record is. Null if its tokens cannot be scored.
  const Dataset *dataset = nullptr;
  int64_t index = 0;
  /// The record's place in the epoch.
  int64_t record = 0;
};

/// Labels that were placed in consecutive columns of a micro-batch.
struct TargetRun {
  std::span<const int32_t> labels;
  int64_t row, column;
  TargetSource source;
};

} // namespace sprun

#endif // SPRUN_DATA_TARGETSOURCE_H
