#include "train/LossOptions.h"

#include "support/Error.h"
#include "support/Json.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <ranges>

namespace sprun {
namespace {

struct GivenSetting {
  std::string name;
  double value;
  /// For messages.
  std::string origin;
};

/// --clip-low gives the setting clip_low.
std::vector<GivenSetting> listGivenSettings(const DataOptions &options) {
  std::vector<GivenSetting> given;
  for (const Option<double> *option :
       {&options.beta, &options.clipLow, &options.clipHigh, &options.kl,
        &options.temperature}) {
    std::string name(option->spec().name);
    std::ranges::replace(name, '-', '_');
    if (option->given())
      given.push_back({name, **option, option->origin()});
  }
  if (!options.lossSettings)
    return given;
  const std::string &origin = options.lossSettings.origin();
  const Json object = parseJsonObject(*options.lossSettings, origin);
  for (const auto &item : object.items()) {
    std::string place = fmt::format("{}: {}", origin, printable(item.key()));
    if (!item.value().is_number())
      throw badInput("{} must be a number, not {}", place,
                     excerpt(item.value()));
    if (auto twin = std::ranges::find(given, item.key(), &GivenSetting::name);
        twin != given.end())
      throw badInput("{} is also given as {}", place, twin->origin);
    given.push_back({item.key(), item.value().get<double>(), place});
  }
  return given;
}

} // namespace

LossSettings chooseLossSettings(const DataOptions &options) {
  constexpr double coldest = 1e-3;
  LossSettings loss{*options.beta};
  for (const auto &[name, value, origin] : listGivenSettings(options)) {
    if (std::abs(value) > std::numeric_limits<float>::max())
      throw badInput("{} is {}, which is too large for f32", origin, value);
    if (name == "temperature" && value < coldest)
      throw badInput("{} must be at least {}, since it divides the logits",
                     origin, coldest);
    loss.given[name] = value;
  }
  return loss;
}

void checkLossOptions(const DataOptions &options, const BatchShape &shape) {
  for (const auto &[name, value, origin] : listGivenSettings(options)) {
    // An unused --beta gets only a warning, unless it may be meant for --kl,
    // which TRL calls beta.
    if (shape.settings.contains(name) ||
        (name == "beta" && options.beta.given() &&
         (shape.task.traits.usesBeta || !shape.settings.contains("kl"))))
      continue;
    throw badInput(
        "{} is no setting of this plan, whose task is {}. {}", origin,
        shape.task.traits.name,
        shape.settings.empty()
            ? "Its loss has none."
            : fmt::format("Its loss has: {}",
                          printable(fmt::to_string(fmt::join(
                              std::views::keys(shape.settings), ", ")))));
  }
}

} // namespace sprun
