// The arithmetic is f32 and in the order that transformers uses: at position
// 100,000, the last bit of a frequency is a visible angle.

#include "Rope.h"

#include <cmath>
#include <numbers>

namespace spcc::import {
namespace {

/// transformers 4 writes rope_scaling and 5 writes rope_parameters. Where a
/// config has both, the first replaces the second.
const char *const section = "rope_scaling|rope_parameters";

std::string inSection(const char *key) {
  return fmt::format("{}.{}", section, key);
}

/// Slows the long wavelengths by `factor`, keeps the short ones, and blends
/// those between.
void applyLlama3(Config &config, std::vector<float> &frequencies,
                 float factor) {
  double low = config.positive({inSection("low_freq_factor")}, std::nullopt);
  double high = config.positive({inSection("high_freq_factor")}, std::nullopt);
  double trained =
      config.positive({"original_max_position_embeddings",
                       inSection("original_max_position_embeddings"),
                       "max_position_embeddings"},
                      2048);
  if (high <= low)
    throw config.refuse({inSection("high_freq_factor")},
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

} // namespace

std::vector<float> readRopeFrequencies(Config &config, int64_t headSize) {
  config.checkObject(section);
  std::string type = config.choice({inSection("rope_type"), inSection("type")},
                                   "default", {"default", "linear", "llama3"});
  Key share = {inSection("partial_rotary_factor"), "partial_rotary_factor"};
  if (config.real(share, 1) != 1)
    throw config.refuse(share, "rotating part of a head is not supported");

  auto theta = static_cast<float>(
      config.positive({inSection("rope_theta"), "rope_theta"}, 10000));
  std::vector<float> frequencies;
  for (int64_t index = 0; index < headSize; index += 2) {
    double exponent = static_cast<float>(index) / static_cast<float>(headSize);
    frequencies.push_back(1 / static_cast<float>(std::pow(theta, exponent)));
  }
  if (type == "default")
    return frequencies;

  auto factor =
      static_cast<float>(config.positive({inSection("factor")}, std::nullopt));
  if (type == "llama3")
    applyLlama3(config, frequencies, factor);
  else
    for (float &frequency : frequencies)
      frequency /= factor;
  return frequencies;
}

} // namespace spcc::import
