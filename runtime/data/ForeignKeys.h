// The keys by which other trainers say what is trained, weighted or separate.
// To ignore one would train on other tokens than the user meant.

#ifndef SPRUN_DATA_FOREIGNKEYS_H
#define SPRUN_DATA_FOREIGNKEYS_H

#include "data/JsonRecord.h"

namespace sprun {

/// Refuses such a key, unless it agrees with what sprun does with `record`.
/// Keys that mean nothing for training are let through.
void checkForeignKeys(const JsonRecord &line, const Record &record,
                      const RecordRules &rules);

/// Whether the field is `weights`, and the line's value weights nothing: it has
/// only ones, however many, or is text or an object that only shares the name.
bool isNeutralWeight(const JsonRecord &line, const FieldSpec &field);

} // namespace sprun

#endif // SPRUN_DATA_FOREIGNKEYS_H
