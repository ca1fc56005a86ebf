// The frequencies are computed in f32, in the same order as in transformers. At
// position 100,000, even the last bit of a frequency changes the angle visibly.

#include "Rope.h"

#include "support/Json.h"

#include <cmath>
#include <numbers>

using sprun::Json;

namespace spcc::import {
namespace {

/// Divides the low frequencies by `factor`, keeps the high ones, and
/// interpolates for those in between.
void applyLlama3(const RopeSection &section, std::vector<float> &frequencies,
                 float factor, double trained) {
  double low = section.positive("low_freq_factor", std::nullopt);
  double high = section.positive("high_freq_factor", std::nullopt);
  if (high <= low)
    throw section.config.refuse(section.key("high_freq_factor"),
                                "it must be above low_freq_factor");
  for (float &frequency : frequencies) {
    float wavelength = 1 / frequency * (2 * std::numbers::pi_v<float>);
    float blend = (1 / wavelength * static_cast<float>(trained) -
                   static_cast<float>(low)) /
                  static_cast<float>(high - low);
    if (wavelength > trained / low)
      frequency /= factor;
    else if (wavelength >= trained / high)
      frequency = (1 - blend) * frequency / factor + blend * frequency;
  }
}

double computeYarnGain(double factor, double strength) {
  return factor <= 1 ? 1 : 0.1 * strength * std::log(factor) + 1;
}

double readYarnGain(const RopeSection &section, double factor) {
  auto gainAt = [&](double strength) {
    return computeYarnGain(factor, strength);
  };
  double own = section.real("mscale", 0);
  double overall = section.real("mscale_all_dim", 0);
  return section.positive("attention_factor",
                          own > 0 && overall > 0 ? gainAt(own) / gainAt(overall)
                                                 : gainAt(1));
}

/// Like llama3, but it interpolates by a frequency's index, not its wavelength.
/// `periods` are the inverses of the frequencies.
void applyYarn(const RopeSection &section, Rope &rope,
               llvm::ArrayRef<float> periods, double theta, double factor,
               double trained) {
  auto size = static_cast<double>(2 * periods.size());
  // The index of the pair that turns so many times over the trained length.
  auto indexAt = [&](const char *key, double fallback) {
    double turns = section.real(key, fallback);
    turns = turns == 0 ? fallback : turns;
    return size * std::log(trained / (turns * 2 * std::numbers::pi)) /
           (2 * std::log(theta));
  };
  double low = indexAt("beta_fast", 32), high = indexAt("beta_slow", 1);
  bool truncates = section.flag("truncate", true);
  if (!truncates && section.style.layerType)
    throw section.config.refuse(section.key("truncate"),
                                "transformers ignores that in this family");
  if (truncates) {
    low = std::floor(low);
    high = std::ceil(high);
  }
  low = std::max(low, 0.0);
  high = std::min(high, size - 1);
  auto width = static_cast<float>(high == low ? 0.001 : high - low);
  for (auto [index, frequency] : llvm::enumerate(rope.frequencies)) {
    float kept =
        1 - std::clamp((static_cast<float>(index) - static_cast<float>(low)) /
                           width,
                       0.0F, 1.0F);
    frequency = 1 / (static_cast<float>(factor) * periods[index]) * (1 - kept) +
                frequency * kept;
  }
  rope.gain = readYarnGain(section, factor);
}

/// The frequencies that one of LongRoPE's two lists of factors gives.
std::vector<float> readStretched(const RopeSection &section, const char *name,
                                 llvm::ArrayRef<float> periods) {
  Json factors = section.config.read(section.key(name), nullptr);
  auto isFactor = [](const Json &x) {
    return x.is_number() && x > 0 && x <= 1e30;
  };
  if (!factors.is_array() || factors.size() != periods.size() ||
      !std::all_of(factors.begin(), factors.end(), isFactor))
    throw section.config.refuse(
        section.key(name),
        fmt::format("it must list {} numbers above 0", periods.size()));
  std::vector<float> frequencies;
  for (auto [index, period] : llvm::enumerate(periods))
    frequencies.push_back(1 / (factors[index].get<float>() * period));
  return frequencies;
}

void applyLongRope(const RopeSection &section, Rope &rope,
                   llvm::ArrayRef<float> periods) {
  rope.frequencies = readStretched(section, "short_factor", periods);
  rope.longFrequencies = readStretched(section, "long_factor", periods);
  double original = section.originalLength();
  rope.shortLength = std::llround(original);
  auto positions = static_cast<double>(section.config.count(
      "max_position_embeddings", section.style.positions, INT32_MAX));
  double factor = section.positive("factor", positions / original);
  rope.gain = section.positive(
      "attention_factor",
      factor <= 1 ? 1 : std::sqrt(1 + std::log(factor) / std::log(original)));
}

/// The lower frequencies become zero.
void applyProportional(const RopeSection &section,
                       std::vector<float> &frequencies) {
  auto turning = static_cast<size_t>(section.share() *
                                     static_cast<double>(frequencies.size()));
  std::fill(frequencies.begin() + turning, frequencies.end(), 0);
}

/// The inverses of the frequencies before any scaling.
std::vector<float> computePeriods(double theta, int64_t rotatedSize) {
  std::vector<float> periods;
  for (int64_t index = 0; index < rotatedSize; index += 2) {
    double exponent =
        static_cast<float>(index) / static_cast<float>(rotatedSize);
    periods.push_back(
        static_cast<float>(std::pow(static_cast<float>(theta), exponent)));
  }
  return periods;
}

int64_t readRotatedSize(const RopeSection &section, int64_t headSize) {
  if (section.isProportional())
    return headSize;
  auto size =
      static_cast<int64_t>(static_cast<double>(headSize) * section.share());
  if (size < 2 || size % 2 != 0)
    throw section.config.refuse(
        {section.key("partial_rotary_factor").paths.front(),
         "partial_rotary_factor"},
        fmt::format(
            "RoPE rotates pairs, and that gives it {} of a head's {} elements",
            size, headSize));
  return size;
}

} // namespace

Rope readRope(Config &config, int64_t headSize, const RopeStyle &style) {
  RopeSection section(config, style);
  int64_t rotatedSize = readRotatedSize(section, headSize);
  section.applyOverrides();

  auto unless = [&](bool isOverridden) {
    return config.readAs(isOverridden ? Matters::Never : Matters::Always);
  };
  double theta = 0, reach = 0;
  {
    auto scope = unless(section.isThetaOverridden());
    theta = section.theta();
  }
  {
    auto scope = config.readAs(Matters::Never);
    reach = static_cast<double>(
        config.count("max_position_embeddings", style.positions, INT32_MAX));
  }
  Rope rope;
  std::vector<float> periods = computePeriods(theta, rotatedSize);
  for (float period : periods)
    rope.frequencies.push_back(1 / period);

  auto scope = unless(section.isScalingOverridden());
  std::string type = section.type();
  double factor = type == "default" || type == "longrope"
                      ? 1
                      : section.positive("factor", section.isProportional()
                                                       ? std::optional(1.0)
                                                       : std::nullopt);
  if (section.isProportional())
    applyProportional(section, rope.frequencies);
  if (type == "linear" || section.isProportional()) {
    for (float &frequency : rope.frequencies)
      frequency /= static_cast<float>(factor);
    reach *= factor;
  } else if (type == "llama3") {
    applyLlama3(section, rope.frequencies, static_cast<float>(factor),
                section.originalLength());
  } else if (type == "yarn") {
    double original = section.originalLength();
    applyYarn(section, rope, periods, theta, factor, original);
    reach = std::max(reach, original * factor);
  } else if (type == "longrope") {
    applyLongRope(section, rope, periods);
  }
  if (!llvm::all_of(llvm::concat<float>(rope.frequencies, rope.longFrequencies),
                    [](float x) { return std::isfinite(x); }))
    throw config.refuse(section.key(), "its frequencies do not fit in f32");
  config.trainedLength = std::llround(std::clamp<double>(reach, 1, INT32_MAX));
  return rope;
}

double readScoreGain(Config &config, const RopeStyle &style) {
  RopeSection section(config, style);
  auto scope = config.readAs(section.isScalingOverridden() ? Matters::Never
                                                           : Matters::Always);
  if (section.type() == "default")
    return 1;
  return std::pow(computeYarnGain(section.positive("factor", std::nullopt),
                                  section.real("mscale_all_dim", 0)),
                  2);
}

} // namespace spcc::import
