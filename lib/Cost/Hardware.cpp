#include "spcc/Cost/Hardware.h"

#include "plan/Candidates.h"
#include "schema/kernels/KernelTable.h"
#include "support/Error.h"
#include "support/Json.h"
#include "support/Text.h"

#include <fmt/ranges.h>

#include <ranges>

using sprun::badInput;
using sprun::Json;

namespace spcc {

static const std::map<std::string_view, std::string_view> &getKnownDevices() {
  static const std::map<std::string_view, std::string_view> devices = {
#include "Devices.inc"
  };
  return devices;
}

static std::string listKnownDevices() {
  return fmt::to_string(fmt::join(std::views::keys(getKnownDevices()), ", "));
}

static void readNumbers(const Json &section, const std::string &where,
                        bool areRates,
                        std::map<std::string, double, std::less<>> &numbers) {
  if (!section.is_null() && !section.is_object())
    throw badInput("{} must be an object", where);
  for (const auto &[key, value] : section.items()) {
    if (!value.is_number() || value < (areRates ? 1 : 0) || value > 1e30)
      throw badInput("{}.{} is {}, and must be a number of at least {:d}",
                     where, sprun::printable(key), sprun::excerpt(value),
                     areRates);
    numbers[key] = value;
  }
}

static sprun::Winners readWinners(const Json &section,
                                  const std::string &where) {
  if (!section.is_null() && !section.is_object())
    throw badInput("{} must be an object", where);
  sprun::Winners winners;
  for (const auto &[key, given] : section.items()) {
    int64_t limit = sprun::limitCandidates(sprun::kernelOfKey(key));
    if (limit == 0) {
      std::vector<std::string_view> names;
      for (const auto &kernel : sprun::kernels::allKernels())
        if (sprun::limitCandidates(kernel.name) > 0)
          names.push_back(kernel.name);
      throw badInput("{} has the key '{}', whose first word must be one of {}",
                     where, sprun::printable(key), fmt::join(names, ", "));
    }
    Json value = sprun::canonicalNumber(given);
    if (!sprun::isInt64(value) || value < 0 || value >= limit)
      throw badInput("{}: '{}' is {}, and must be a whole number from 0 to {}",
                     where, sprun::printable(key), sprun::excerpt(given),
                     limit - 1);
    winners[key] = value;
  }
  return winners;
}

static Hardware findKnown(const std::string &name);

/// Takes what a description may leave out from another device.
static void borrow(Hardware &hardware, const Hardware &lender) {
  hardware.rates = lender.rates;
  hardware.latencies = lender.latencies;
  for (const std::string &key : std::views::keys(lender.rates))
    hardware.doubts[key] = "borrowed from " + lender.name;
}

static Hardware read(Json description, Hardware hardware) {
  const std::string &name = hardware.name;
  hardware.target = description["target"];
  if (const Json &like = description["like"]; !like.is_null()) {
    if (!like.is_string() ||
        !getKnownDevices().contains(like.get<std::string>()))
      throw badInput("{}: like is {}, and must be one of {}", name,
                     sprun::excerpt(like), listKnownDevices());
    Hardware lender = findKnown(like);
    borrow(hardware, lender);
    hardware.peak = lender.peak;
  }
  if (const Json &memory = description["memory"]; !memory.is_null())
    hardware.memory =
        memory.is_string() ? memory.get<std::string>() : memory.dump();
  if (const Json &peak = description["peak"]; !peak.is_null()) {
    if (!peak.is_number() || peak < 1 || peak > 1e30)
      throw badInput("{}: peak is {}, and must be a number of at least 1", name,
                     sprun::excerpt(peak));
    hardware.peak = peak;
  }
  readNumbers(description["rates"], name + ": rates", /*areRates=*/true,
              hardware.rates);
  readNumbers(description["latencies"], name + ": latencies",
              /*areRates=*/false, hardware.latencies);
  hardware.winners = readWinners(description["winners"], name + ": winners");
  for (const auto &rate : description["rates"].items())
    hardware.doubts.erase(rate.key());
  for (const Json &key : description["estimated"]) {
    if (!key.is_string() || !description["rates"].contains(key))
      throw badInput("{}: estimated has {}, which is none of its rates", name,
                     sprun::excerpt(key));
    hardware.doubts[key] = "estimated";
  }
  return hardware;
}

static Hardware findKnown(const std::string &name) {
  return read(Json::parse(getKnownDevices().at(name)), {name});
}

/// A misspelt key would leave the usual value in force, unseen.
static void checkKeys(const Json &description, const Hardware &usual,
                      const std::string &path) {
  constexpr std::string_view keys[] = {"target",    "like",   "memory",
                                       "peak",      "rates",  "estimated",
                                       "latencies", "winners"};
  auto refuseUnless = [&](bool isKnown, const std::string &key) {
    if (!isKnown)
      throw badInput(
          "{}: unknown key '{}'. The manual's page on memory lists them.", path,
          sprun::printable(key));
  };
  for (const auto &[key, section] : description.items()) {
    refuseUnless(std::ranges::count(keys, key) > 0, key);
    if (key == "winners")
      continue;
    for (auto entry = section.begin();
         section.is_object() && entry != section.end(); ++entry) {
      const std::string &own = entry.key();
      bool isCollective = own.starts_with("all_") || own == "reduce_scatter";
      refuseUnless(key == "rates" ? usual.rates.contains(own) || isCollective ||
                                        sprun::kernels::findKernel(own)
                                  : usual.latencies.contains(own),
                   own);
    }
  }
}

Hardware Hardware::find(const std::string &name) {
  if (getKnownDevices().contains(sprun::lowerCase(name)))
    return findKnown(sprun::lowerCase(name));
  if (!sprun::lowerCase(name).ends_with(".json"))
    throw badInput("--device: '{}' is none of {}, and no *.json file",
                   sprun::printable(name), listKnownDevices());
  Json description = sprun::readJsonObject(name);
  const Json &target = description["target"];
  if (!target.is_string() || !sprun::findTarget(target.get<std::string>()))
    throw badInput("{}: target must be cpu, sm_80 or sm_90", name);
  Hardware usual = usualFor(target.get<std::string>());
  checkKeys(description, usual, name);
  Hardware hardware{name};
  borrow(hardware, usual);
  // Most GPUs that run sm_80's code have no NVLink.
  if (usual.target == "sm_80") {
    Hardware pcie = findKnown("l40s");
    hardware.rates["node"] = pcie.rates["node"];
    hardware.latencies["node"] = pcie.latencies["node"];
    hardware.doubts["node"] = "estimated for PCIe";
  }
  return read(description, hardware);
}

Hardware Hardware::usualFor(std::string_view target) {
  return find(std::string(traitsOf(*sprun::findTarget(target)).usualDevice));
}

double Hardware::getRate(std::string_view key,
                         std::string_view fallback) const {
  return rates.find(rates.contains(key) ? key : fallback)->second;
}

} // namespace spcc
