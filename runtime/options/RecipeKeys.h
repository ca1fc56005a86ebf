// The keys of transformers', PEFT's, TRL's and axolotl's recipes, as a job file
// takes them. tools/options/recipe_keys.json lists them:
//
//   twins           keys with the meaning of one of ours
//   synonyms        other spellings of the keys below
//   values          for a key, what each accepted value sets. A null there is
//                   a key that the value overrides, and "*" is any other value
//                   of a twin
//   advice          what to write in place of a key or value that is refused
//   need_lora_rank  keys that turn LoRA on, and do not give its rank
//   inert, hints    keys that change nothing here, and what to do instead

#ifndef SPRUN_OPTIONS_RECIPEKEYS_H
#define SPRUN_OPTIONS_RECIPEKEYS_H

#include "support/Json.h"

#include <vector>

namespace sprun {

struct JobEntry {
  /// In lower case with `_`, and as the file spells it.
  std::string name, key;
  Json value;
};

struct JobEntries {
  /// Under our own names, or under a name that nobody knows.
  std::vector<JobEntry> entries;
  /// Names the keys that change nothing, if there are any.
  std::string notice;
};

/// Refuses all the keys that mean something else here at once. `path` names the
/// job in messages.
JobEntries translateRecipe(const Json &job, const std::string &path);

/// For suggestions.
std::vector<std::string> listRecipeKeys();

} // namespace sprun

#endif // SPRUN_OPTIONS_RECIPEKEYS_H
