// What a warp or a barrier knows to have happened: a vector clock.

#ifndef SPCC_TEST_EMULATOR_PTX_MACHINE_CLOCK_H
#define SPCC_TEST_EMULATOR_PTX_MACHINE_CLOCK_H

#include "Lanes.h"

#include <algorithm>

namespace emulator::ptx {

/// Whatever touches shared memory in an order of its own. The warps come first;
/// then the wgmmas of each warp group, and each queue of bulk copies.
using Agent = uint16_t;

/// An agent counts its steps from 1.
using Epoch = uint32_t;

/// The epoch of a cp.async that nobody has waited for.
constexpr Epoch inFlight = ~Epoch{0};

class Clock {
public:
  Epoch operator[](Agent agent) const {
    return agent < epochs.size() ? epochs[agent] : 0;
  }

  void advance(Agent agent, Epoch epoch) {
    epochs.resize(std::max<size_t>(epochs.size(), agent + 1));
    epochs[agent] = std::max(epochs[agent], epoch);
  }

  void join(const Clock &other) {
    epochs.resize(std::max(epochs.size(), other.epochs.size()));
    for (size_t agent = 0; agent < other.epochs.size(); ++agent)
      epochs[agent] = std::max(epochs[agent], other.epochs[agent]);
    for (unsigned warp = 0; warp < maxWarps; ++warp)
      fenced[warp] = std::max(fenced[warp], other.fenced[warp]);
  }

  /// How much of each warp's work a fence.proxy.async has come after.
  std::array<Epoch, maxWarps> fenced{};

private:
  std::vector<Epoch> epochs;
};

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_MACHINE_CLOCK_H
