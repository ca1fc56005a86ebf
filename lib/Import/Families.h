// A family builds its forward graph from a config. It has no sharding code and
// no backward pass.

#ifndef SPCC_LIB_IMPORT_FAMILIES_H
#define SPCC_LIB_IMPORT_FAMILIES_H

#include "Config.h"
#include "ModelBuilder.h"

namespace spcc::import {

void buildLlama(Config &config, ModelBuilder &model);

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_FAMILIES_H
