// The records of one call, read, checked and packed into rows.

#ifndef SPRUN_SERVE_CALLRECORDS_H
#define SPRUN_SERVE_CALLRECORDS_H

#include "data/JsonRecord.h"
#include "data/Loader.h"
#include "world/World.h"

namespace sprun {

/// Gives every rank the records in the root's `text`, which is JSON Lines. A
/// bad one is a SharedError, which names it as in "records[3]".
std::shared_ptr<const Dataset>
readCallRecords(World &world, std::string_view text, const RecordRules &rules);

struct PackedCall {
  /// A sequence's `record` is its record's index in the call.
  Batch batch;
  DataCounts counts;
};

/// Packs all the records as one window. `seed` decides dropout and masking.
PackedCall packCall(World &world, std::shared_ptr<const Dataset> records,
                    const PackingRules &rules, uint64_t seed);

} // namespace sprun

#endif // SPRUN_SERVE_CALLRECORDS_H
