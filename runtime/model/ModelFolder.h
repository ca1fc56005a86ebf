// What a Hugging Face folder holds besides its weights.

#ifndef SPRUN_MODEL_MODELFOLDER_H
#define SPRUN_MODEL_MODELFOLDER_H

#include "model/WeightSource.h"

namespace sprun {

/// Whether a file of that name says how to prepare images, video or sound.
bool describesProcessor(std::string_view name);

/// The config, the tokenizer, the processor and the chat templates. They are
/// read at the start of a job, so that its end does not depend on the folder.
ModelFiles readModelFiles(const Path &folder);

/// Refuses a config that describes another model than the plan's.
void checkConfig(const Plan &plan, const Path &config,
                 bool needsGradients = true);

} // namespace sprun

#endif // SPRUN_MODEL_MODELFOLDER_H
