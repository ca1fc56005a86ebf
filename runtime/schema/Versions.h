// Of what users store. The plan's is in plan.fbs. A new one needs a fixture in
// test/formats.

#ifndef SPRUN_SCHEMA_VERSIONS_H
#define SPRUN_SCHEMA_VERSIONS_H

namespace sprun {

constexpr int storeFormatVersion = 1;
constexpr int checkpointFormatVersion = 1;

} // namespace sprun

#endif // SPRUN_SCHEMA_VERSIONS_H
