// A barrier in shared memory that counts arrivals and bytes, phase by phase.

#ifndef SPCC_TEST_EMULATOR_PTX_MACHINE_MBARRIER_H
#define SPCC_TEST_EMULATOR_PTX_MACHINE_MBARRIER_H

#include "machine/Transfer.h"

namespace emulator::ptx {

class Mbarrier {
public:
  Mbarrier(uint32_t address, uint32_t arrivals, Agent agent);

  /// The agent of the bulk loads that report here.
  const Agent agent;
  /// What the arrivals so far knew, and what the completed phases did.
  Clock arriving, completed;

  uint32_t phase() const { return completedPhases; }
  void arrive(uint32_t count);
  void expectBytes(int64_t bytes);
  Epoch nextLoadEpoch() { return ++startedLoads; }
  void addLoad(Transfer load) { loads.push_back(std::move(load)); }
  bool hasLoads() const { return !loads.empty(); }
  /// Lands loads, if they are all that the phase waits for, and says if it did.
  bool tryToComplete(SharedMemory &memory);
  std::string describe() const;

private:
  void completeIfDone();

  uint32_t address, expectedArrivals, missingArrivals, completedPhases = 0;
  int64_t missingBytes = 0;
  Epoch startedLoads = 0;
  std::deque<Transfer> loads;
};

} // namespace emulator::ptx

#endif // SPCC_TEST_EMULATOR_PTX_MACHINE_MBARRIER_H
