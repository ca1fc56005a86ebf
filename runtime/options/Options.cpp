#include "options/Options.h"

#include "support/Error.h"
#include "support/Text.h"

namespace sprun {

const Setting *Options::find(std::string_view name) const {
  for (const Settings *settings : {&lineSettings, &jobSettings})
    if (auto found = settings->find(name); found != settings->end())
      return &found->second;
  return nullptr;
}

const Setting &Options::require(std::string_view name) const {
  if (const Setting *setting = find(name))
    return *setting;
  throw badInput("--{} {} is required. Give it on the command line or in a "
                 "job file; see --help.",
                 name, findOption(name)->placeholder);
}

std::string Options::text(std::string_view name) const {
  std::string_view fallback = findOption(name)->fallback;
  return given(name) || fallback.empty() ? require(name).value
                                         : std::string(fallback);
}

int64_t Options::integer(std::string_view name) const {
  return parseInteger(text(name)).value_or(0);
}

double Options::real(std::string_view name) const {
  return parseReal(text(name)).value_or(0);
}

} // namespace sprun
