// Checks an option's value and gives it one spelling.

#ifndef SPRUN_OPTIONS_OPTIONVALUE_H
#define SPRUN_OPTIONS_OPTIONVALUE_H

#include "options/Options.h"

#include <cstdint>
#include <string>

namespace sprun {

struct MeshDegrees {
  int64_t dp = 1;
  int64_t sp = 1;
  int64_t tp = 1;
};

/// In both, `origin` says where the text came from, for messages.
MeshDegrees parseMesh(std::string_view text, std::string_view origin);
Setting makeSetting(const OptionSpec &spec, std::span<const std::string> texts,
                    const std::string &origin);

} // namespace sprun

#endif // SPRUN_OPTIONS_OPTIONVALUE_H
