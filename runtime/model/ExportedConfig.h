// How an exported model's config differs from its source's.

#ifndef SPRUN_MODEL_EXPORTEDCONFIG_H
#define SPRUN_MODEL_EXPORTEDCONFIG_H

#include "model/WeightSource.h"

#include <optional>
#include <set>

namespace sprun {

/// `edits` is a JSON object, or empty. Its keys replace the config's, and a
/// null removes one. "a.b" is the key b of the section a.
void editConfig(ModelFiles &files, const std::string &edits);

/// For a whole model, whose quantised weights have been widened if it had any.
void removeQuantisation(ModelFiles &files);

/// For a model that scores its last token. transformers takes the last token
/// that is not padding, so no answer may end with the pad token. If one does,
/// this removes the pad token from the config, and returns a note.
std::optional<std::string>
prepareScoring(ModelFiles &files, const std::set<int32_t> &answerEndings);

} // namespace sprun

#endif // SPRUN_MODEL_EXPORTEDCONFIG_H
