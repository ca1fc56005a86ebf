// New tokens, and the tie between the embedding and the head.

#ifndef SPCC_LIB_IMPORT_VOCABULARY_H
#define SPCC_LIB_IMPORT_VOCABULARY_H

#include "Config.h"
#include "ModelBuilder.h"

namespace spcc::import {

/// The config's vocab_size, or more for --vocab-size and --add-tokens.
Dim readVocabulary(Config &config, int64_t fallback);

/// Gives the output layer a weight of its own, which starts as the embedding.
void untieHead(Config &config, graph::ProgramOp program);

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_VOCABULARY_H
