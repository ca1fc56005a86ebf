// Compares a token store with what its manifest says that it was made from.

#ifndef SPRUN_DATA_STOREORIGIN_H
#define SPRUN_DATA_STOREORIGIN_H

#include "support/Files.h"

#include <optional>

namespace sprun {

struct JobFile {
  /// Empty if there is none.
  Path path;
  /// What it sets, as a JSON object with spdata's names.
  std::string values;
};

/// A warning with the command to run, if the store's input files have changed
/// since spdata read them, or the tokenizing options of `jobFile`. Nothing for
/// a path that is no store, or a store that records no origin. A missing input
/// is no change, since stores are copied to other hosts without theirs.
std::optional<std::string> findStaleness(const Path &store,
                                         const JobFile &jobFile);

} // namespace sprun

#endif // SPRUN_DATA_STOREORIGIN_H
