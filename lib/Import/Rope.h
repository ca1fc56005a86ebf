#ifndef SPCC_LIB_IMPORT_ROPE_H
#define SPCC_LIB_IMPORT_ROPE_H

#include "ModelBuilder.h"
#include "RopeSection.h"

namespace spcc::import {

/// Applies --rope-scaling and --rope-theta to the config, and sets its trained
/// length. With RoPE by layer type, read that of full attention last.
Rope readRope(Config &config, int64_t headSize, const RopeStyle &style);

/// What DeepSeek multiplies its attention scores by when RoPE is scaled. Read
/// it after `readRope`.
double readScoreGain(Config &config, const RopeStyle &style);

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_ROPE_H
