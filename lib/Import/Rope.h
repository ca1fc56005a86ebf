#ifndef SPCC_LIB_IMPORT_ROPE_H
#define SPCC_LIB_IMPORT_ROPE_H

#include "Config.h"

namespace spcc::import {

/// The angle per position of each pair of a head's elements.
std::vector<float> readRopeFrequencies(Config &config, int64_t headSize);

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_ROPE_H
