// Reads the fields that a plan asks for from a line of JSON.

#ifndef SPRUN_DATA_FIELDREADER_H
#define SPRUN_DATA_FIELDREADER_H

#include "data/JsonRecord.h"

namespace sprun {

/// The value of `record.fields`, which lasts until `line` parses another.
std::span<const int32_t> readFields(JsonRecord &line, const Record &record,
                                    const RecordRules &rules);

/// Why a record must have the field, as in "the plan's loss needs". Empty if it
/// need not.
std::string explainNeed(const FieldSpec &field, const RecordRules &rules);

} // namespace sprun

#endif // SPRUN_DATA_FIELDREADER_H
