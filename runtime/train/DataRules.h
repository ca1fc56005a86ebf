// Turns a plan and the data options into the rules by which records are
// packed.

#ifndef SPRUN_TRAIN_DATARULES_H
#define SPRUN_TRAIN_DATARULES_H

#include "data/BatchShape.h"
#include "data/Packer.h"
#include "model/WeightSource.h"
#include "options/CommandOptions.h"

namespace sprun {

/// The result has no masking, and shares no prefixes yet. With `scoresRecords`,
/// each record keeps its own targets.
PackingRules makePackingRules(const BatchShape &shape,
                              const DataOptions &options, bool scoresRecords);

/// `tokenizer` has the files of the one that made the data.
Masking chooseMasking(const BatchShape &shape, const DataOptions &options,
                      const ModelFiles &tokenizer);

/// Follows --share-prefixes, or else `byDefault`, where the plan allows it.
bool chooseSharing(const BatchShape &shape, const DataOptions &options,
                   bool byDefault);

/// A warning if --share-prefixes was given and the plan does not allow it.
std::optional<std::string> findIgnoredSharing(const BatchShape &shape,
                                              const DataOptions &options);

} // namespace sprun

#endif // SPRUN_TRAIN_DATARULES_H
