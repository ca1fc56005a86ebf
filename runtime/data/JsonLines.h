#ifndef SPRUN_DATA_JSONLINES_H
#define SPRUN_DATA_JSONLINES_H

#include "data/Dataset.h"

#include <string_view>

namespace sprun {

/// Reads a record from each line that is not blank. Token ids must be below
/// `vocabulary`. `name` names the text in messages.
Dataset parseJsonLines(std::string_view text, const std::string &name,
                       int64_t vocabulary);

} // namespace sprun

#endif // SPRUN_DATA_JSONLINES_H
