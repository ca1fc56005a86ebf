// YAML as a JSON value.

#ifndef SPRUN_OPTIONS_YAML_H
#define SPRUN_OPTIONS_YAML_H

#include "support/Json.h"

namespace sprun {

/// Types are those of YAML 1.2, where 3e-4 is a number and `no` is a word.
Json readYamlObject(const Path &path);

} // namespace sprun

#endif // SPRUN_OPTIONS_YAML_H
