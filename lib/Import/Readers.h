// Values of a config that several families have.

#ifndef SPCC_LIB_IMPORT_READERS_H
#define SPCC_LIB_IMPORT_READERS_H

#include "Config.h"
#include "ModelBuilder.h"

namespace spcc::import {

constexpr int64_t maxHeads = 4096, maxHeadSize = 4096, maxLayers = 4096;

/// The size of each of `heads` that share `embed` between them.
Dim divideIntoHeads(Config &config, const Key &headsKey, Dim embed, Dim heads);

/// The row of the embedding that gets no gradient from it.
std::optional<int64_t> readPaddingIndex(Config &config, Dim vocab,
                                        std::optional<int64_t> fallback = {});

/// Like the learning rate, it is the plan's own: weights need not agree on it.
double readDropout(Config &config, const Key &key, double fallback);

graph::Function readActivation(Config &config, const Key &key,
                               const std::string &fallback);

/// Each layer's window, or 0. Without `layer_types`, the layers from
/// `firstSliding` on have `window`.
std::vector<int64_t> readWindows(Config &config, int64_t layers, int64_t window,
                                 int64_t firstSliding);
/// 0 if it is null.
int64_t readWindowSize(Config &config);

/// From --label-names, --num-labels or the config. The export gets them too.
Dim readClasses(Config &config);
/// Gives the export these classes.
void exportClasses(Config &config, const std::vector<std::string> &names);

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_READERS_H
