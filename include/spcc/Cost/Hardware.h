// A device and its links, as the cost model knows them.

#ifndef SPCC_COST_HARDWARE_H
#define SPCC_COST_HARDWARE_H

#include <map>
#include <string>

namespace spcc {

struct Hardware {
  /// A known device's name, or a file of JSON. What a file leaves out is that
  /// of the device that it is `like`, or else of the usual one for its target.
  /// Throws sprun::Error.
  static Hardware find(const std::string &name);
  static Hardware usualFor(std::string_view target);

  double getRate(std::string_view name, std::string_view fallback) const;

  std::string name, target;
  /// As --memory takes it, or empty.
  std::string memory;
  /// Work per second, by kernel or by link; and seconds, by what is started.
  std::map<std::string, double, std::less<>> rates, latencies;
  /// For each rate that was not measured on this device, "estimated" or
  /// "borrowed from" somewhere.
  std::map<std::string, std::string, std::less<>> doubts;
  /// By launch, the candidate that `sprun measure` found fastest.
  std::map<std::string, int64_t, std::less<>> winners;
  /// The maker's figure for dense bf16, in operations per second, or 0.
  double peak = 0;
  int64_t devicesPerNode = 8;
};

} // namespace spcc

#endif // SPCC_COST_HARDWARE_H
