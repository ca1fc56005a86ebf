// Values of a config that several families have.

#ifndef SPCC_LIB_IMPORT_READERS_H
#define SPCC_LIB_IMPORT_READERS_H

#include "Vocabulary.h"

namespace spcc::import {

constexpr int64_t maxHeads = 4096, maxHeadSize = 4096, maxLayers = 4096;

/// The head size, for a model whose heads divide the hidden size among them.
Dim divideIntoHeads(Config &config, const Key &headsKey, Dim embed, Dim heads);

/// torch.nn.Embedding's padding_idx: the row whose look-ups get no gradient.
std::optional<int64_t> readPaddingIndex(Config &config, Dim vocab,
                                        std::optional<int64_t> fallback = {});

/// Dropout is a hyperparameter, so the weights' config may have another value.
double readDropout(Config &config, const Key &key, double fallback);

graph::Function readActivation(Config &config, const Key &key,
                               const std::string &fallback);

/// 0 for none. A missing key takes the default, but null means no cap.
double readSoftCap(Config &config, const std::string &name,
                   std::optional<double> fallback);

/// Each layer's sliding window, or 0 for full attention. Without `layer_types`,
/// the layers that `slides` picks have `window`.
std::vector<int64_t>
readWindows(Config &config, int64_t layers, int64_t window,
            llvm::function_ref<bool(int64_t layer)> slides);
/// Whether each layer is a recurrent one, of the type `name`, rather than full
/// attention. Without `layer_types`, those are the layers that `recurs` picks.
std::vector<bool>
readRecurrentLayers(Config &config, int64_t layers, const std::string &name,
                    llvm::function_ref<bool(int64_t layer)> recurs);
/// The config's sliding_window, or 0 if that is null.
int64_t readWindowSize(Config &config, std::optional<int64_t> fallback);

/// The classes of --label-names, --num-labels or else the config. They are also
/// written to the exported config.
Dim readClasses(Config &config);
/// Sets id2label and label2id in the exported config.
void exportClasses(Config &config, const std::vector<std::string> &names);

} // namespace spcc::import

#endif // SPCC_LIB_IMPORT_READERS_H
