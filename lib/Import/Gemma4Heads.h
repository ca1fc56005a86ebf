// Gemma 4's sliding and full layers have heads of their own. A released config
// gives the latter in global_head_dim, and one that transformers has saved in
// per_layer_config.

#ifndef SPCC_LIB_IMPORT_GEMMA4HEADS_H
#define SPCC_LIB_IMPORT_GEMMA4HEADS_H

#include "Readers.h"

namespace spcc::import {

struct HeadShape {
  int64_t size, kvHeads;

  bool operator==(const HeadShape &) const = default;
};

struct HeadsByLayerType {
  HeadShape sliding, full;
};

/// `usual` is from head_dim and num_key_value_heads. A layer slides if it has a
/// window.
HeadsByLayerType readGemma4Heads(Config &config, int64_t queryHeads,
                                 HeadShape usual,
                                 llvm::ArrayRef<int64_t> windows,
                                 bool keysAreValues);

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_GEMMA4HEADS_H
